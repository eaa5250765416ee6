"""Every audio or video file under a directory is listed, or named in a warning."""

import numpy as np
import pytest
import soundfile

from rkhs_dask.corpus.archive import list_archive
from rkhs_dask.corpus.audio.reader import probe
from rkhs_dask.corpus.recipes.files import find_audio
from rkhs_dask.corpus.records import Source
from rkhs_dask.corpus.synthetic import utterances
from tests.audio.sounds import read
from tests.audio.test_media import RATE, SECONDS, encode
from tests.manifests.listing import write

FIRST_VOICE, SECOND_VOICE = (np.asarray(samples, "f4") for samples in utterances(2, SECONDS, RATE))


def list_names(directory, **options):
    return [path.name for path in find_audio(directory, **options)]


@pytest.mark.parametrize("other", [SECOND_VOICE, FIRST_VOICE[: 2 * RATE]], ids=["same length", "excerpt"])
def test_different_recordings_with_one_stem_are_both_listed(tmp_path, caplog, other):
    encode(tmp_path / "memo.m4a", "mp4 aac", [FIRST_VOICE])
    soundfile.write(tmp_path / "memo.mp3", other, RATE)
    assert list(list_archive(tmp_path)) == [f"{tmp_path}/memo.m4a", f"{tmp_path}/memo.mp3"]
    assert caplog.text == ""


@pytest.mark.parametrize("name", ["memo.wav", "MEMO.mp3"])
def test_an_original_gives_way_to_its_conversion_with_a_warning(tmp_path, caplog, name):
    original = encode(tmp_path / "memo.m4a", "mp4 aac", [FIRST_VOICE, FIRST_VOICE])
    soundfile.write(tmp_path / name, read(original, 8000) / 32768, 8000)
    assert list_names(tmp_path) == [name] and str(original) in caplog.text


def test_a_damaged_file_is_listed_unless_stems_are_ids(tmp_path, caplog):
    write(tmp_path / "00001.m4a", "damaged")
    soundfile.write(tmp_path / "00001.wav", FIRST_VOICE, RATE)
    assert list_names(tmp_path) == ["00001.m4a", "00001.wav"]
    assert list_names(tmp_path, stems_are_ids=True) == ["00001.wav"] and "00001.m4a" in caplog.text


@pytest.mark.parametrize(
    ("name", "kind"),
    [("a.ts", "mpegts aac"), ("a.MTS", "mpegts aac"), ("a.flv", "flv aac"), ("a.m4b", "mp4 aac")],
)
def test_transport_streams_are_recordings_and_typescript_is_not(tmp_path, caplog, name, kind):
    path = encode(tmp_path / name, kind)
    write(tmp_path / "index.ts", "Greeting: string = 'é';\n" * 99)
    write(tmp_path / "empty.mts", "")
    assert list_names(tmp_path) == [name] and caplog.text == ""
    assert probe(Source(str(path))).seconds == pytest.approx(SECONDS, abs=0.2)


def test_audio_with_another_suffix_is_named_in_a_warning(tmp_path, caplog):
    for name in ("a.wav", "b", "c.wav.bak"):
        soundfile.write(tmp_path / name, FIRST_VOICE, RATE, format="WAV")
    encode(tmp_path / "d.rec", "mpegts aac")
    write(tmp_path / "e.pcm", b"\1\2")
    write(tmp_path / "photo.heic", b"\0\0\0\x18ftypheic")
    write(tmp_path / "notes.md", "Good\n")
    np.save(tmp_path / "vectors.npy", FIRST_VOICE)
    assert list_names(tmp_path) == ["a.wav"]
    assert "left out 4 audio or video file(s)" in caplog.text
    assert f"(.bak, .pcm, .rec, none), first {tmp_path / 'b'}" in caplog.text
