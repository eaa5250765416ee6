import pytest

from rkhs_dask.corpus.manifests.commands import as_plain_source
from rkhs_dask.corpus.records import Source


@pytest.mark.parametrize(
    ("command", "source"),
    [
        ("/kaldi/tools/sph2pipe -f wav -p -c 2 a.sph", Source("a.sph", channel=1, sph2pipe=True)),
        ("sph2pipe -fWAV -pc1 -t 0:0 a.sph", Source("a.sph", channel=0, sph2pipe=True)),
        (
            "sph2pipe -t 1.5:4 -f rif 'my (1).sph'",
            Source("my (1).sph", start=1.5, end=4, open_end=True, sph2pipe=True),
        ),
        ("flac -c -d -s a.flac", Source("a.flac")),
        ("flac -cds my\\ a.flac", Source("my a.flac")),
        ("cat a.wav", Source("a.wav")),
        ("sox a.flac -t wav -r 16k -b 16 -", Source("a.flac", rate=16000)),
        ("sox a.wav -t wav - rate -v 22.05k trim 1 remix 2", Source("a.wav", channel=1, start=1, rate=22050)),
        ("sox a.wav -r 8000 -t wav - rate 8k", Source("a.wav", rate=8000)),
        ("sox -t sph a -t wav - remix 2 trim 1 2", Source("a", channel=1, start=1, end=3, open_end=True)),
        ("sox a.wav -t wav - trim 1 =2", Source("a.wav", start=1, end=2, open_end=True)),
        (
            "ffmpeg -v 8 -i a.mp3 -f wav -acodec pcm_s16le -ar 16000 -ac 1 -",
            Source("a.mp3", rate=16000, mix=True),
        ),
        ("ffmpeg -v 8 -i a.m4a -f wav -acodec pcm_s16le -", Source("a.m4a")),
        ("sox a.wav -t wav -c 1 -", Source("a.wav", mix=True)),
        ("sox a.wav -t wav - remix -", Source("a.wav", mix=True)),
        ("sox a.wav -t wav -c 1 - remix 2", Source("a.wav", channel=1)),
        ("cat 'a|b.wav' | sox -t wav - -t wav - channels 1", Source("a|b.wav", mix=True)),
        (
            "sph2pipe -f wav -p -c 2 -t 1:9 a.sph | sox -t wav - -t wav -r 16k - trim 2 3",
            Source("a.sph", channel=1, start=3, end=6, rate=16000, open_end=True, sph2pipe=True),
        ),
        ("ffmpeg -i a.mp3 -f wav - -v error", Source("a.mp3")),
        (
            "ffmpeg -ss 2 -i a.wav -t 3 -af 'pan=mono|c0=c1' -f wav pipe:1",
            Source("a.wav", "audio", 1, 2, 5, open_end=True),
        ),
    ],
)
def test_conversions_are_read_without_running_them(command, source):
    assert as_plain_source(command) == source


@pytest.mark.parametrize(
    "command",
    [
        "sox a.wav -t wav - speed 0.9",
        "sox -v 0.5 a.wav -t wav -",
        "sox -r 16000 a.wav -t wav -",
        "sox a.wav b.wav -t wav -",
        "sox a.wav -r 4000 -t wav -",
        "sox a.wav -b 8 -t wav -",
        "sox a.wav -t wav - remix 1,2",
        "sox a.wav -t wav - trim 0 1 2 3",
        "sox a.wav -r 16k -t wav - rate 8k",
        "sox a.wav -t wav - rate 8k rate 16k",
        "sox a.wav -t wav - rate -q 8k",
        "sox a.wav -t wav - trim 1 trim 1",
        "ffmpeg -i a.wav -f wav - -ar 8000",
        "ffmpeg -i a.wav -f wav - -t 1",
        "sox a.raw -t wav -",
        "sph2pipe -f wav -u a.sph",
        "sph2pipe -f wav -c 1 a.sph | sox - -t wav - reverb",
        "sph2pipe -f wav $ROOT/a.sph",
        'sph2pipe -f wav "$ROOT/a.sph"',
        "flac -c -d --skip=100 a.flac",
        "ffmpeg -i a.m3u8 -f wav -",
        "cat a.wav | cat b.wav",
        "cat a.wav || cat b.wav",
        "sox -t wav - -t wav -",
        "sox a.wav -r 8k -t wav - | sox - -r 16k -t wav -",
        "ffmpeg -i a.wav -af volume=2 -f wav -",
        "ffmpeg -i",
        "cat a.wav; true",
        "cat 'a.wav",
        "",
    ],
)
def test_anything_else_is_a_command(command):
    assert as_plain_source(command) is None


def test_sox_without_an_input_is_no_conversion():
    assert as_plain_source("sox -t wav -") is None
