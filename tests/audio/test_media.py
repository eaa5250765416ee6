"""The formats of phones, browsers and videos, which FFmpeg decodes."""

import av
import numpy as np
import pytest
import soundfile
from numpy.testing import assert_array_equal
from scipy.signal import correlate

from rkhs_dask.corpus.audio.reader import probe, stream
from rkhs_dask.corpus.recipes.files import find_audio
from rkhs_dask.corpus.records import Source
from tests.audio.sounds import read, refusal

RATE, SECONDS = 16000, 4
TIME = np.arange(RATE * SECONDS) / RATE
SWEEP = (0.3 * np.sin(2 * np.pi * (200 + 200 * TIME) * TIME)).astype(np.float32)
KINDS = ["mp4 aac", "adts aac", "webm libopus", "asf wmav2", "wav mp3", "matroska aac", "avi mp3"]


def encode(path, kind, channels=(SWEEP,), video=False, options=None, bit_rate=48000):
    container, codec = kind.split()
    layout = ("mono", "stereo")[len(channels) - 1] if channels else None
    with av.open(str(path), "w", format=container, options=options or {}) as file:
        streams = []
        if video:
            streams.append((file.add_stream("mpeg4", 1, width=16, height=16), []))
            for _ in range(3 * SECONDS):  # it goes on after the sound
                streams[0][1].append(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8)))
        if channels:
            frame = av.AudioFrame.from_ndarray(np.stack(channels), "fltp", layout)
            frame.sample_rate, frame.pts = RATE, 0
            streams.append((file.add_stream(codec, RATE, layout=layout, bit_rate=bit_rate), [frame]))
        for track, frames in streams:
            for frame in [*frames, None]:
                file.mux(track.encode(frame))
    return path


@pytest.mark.parametrize(
    ("kind", "video"), [*((kind, False) for kind in KINDS), ("mp4 aac", True), ("matroska aac", True)]
)
def test_the_sound_comes_back(tmp_path, kind, video):
    path = encode(tmp_path / "named.sph", kind, video=video)
    samples = read(path, RATE) / 32768
    assert probe(Source(str(path))).seconds == pytest.approx(SECONDS, abs=0.2)
    assert len(samples) / RATE == pytest.approx(SECONDS, abs=0.2)
    assert correlate(samples, SWEEP).max() > 0.95 * np.linalg.norm(samples) * np.linalg.norm(SWEEP)
    np.testing.assert_allclose(
        read(path, RATE, start=1, end=2)[200:-200] / 32768, samples[RATE + 200 : 2 * RATE - 200], atol=1e-3
    )


@pytest.mark.parametrize("container", ["webm", "matroska", "mp4"])
def test_opus_decodes_to_the_same_samples_in_every_container(tmp_path, container):
    """At 6 kbit/s it is narrowband, where decoders differ most."""
    reference = encode(tmp_path / "a.ogg", "ogg libopus", bit_rate=6000)
    expected = soundfile.read(reference, dtype="float32")[0]
    path = encode(tmp_path / "b", f"{container} libopus", bit_rate=6000)
    samples = np.concatenate(list(stream(Source(str(path)), RATE)))
    assert_array_equal(samples[: len(expected)], expected)
    assert len(samples) - len(expected) < RATE // 50


def test_a_browsers_webm_states_no_length(tmp_path):
    path = encode(tmp_path / "a.webm", "webm libopus", options={"live": "1"})
    assert probe(Source(str(path))).seconds == pytest.approx(SECONDS, abs=0.05)
    assert len(read(path)) == pytest.approx(8000 * SECONDS, abs=400)


def test_amr_keeps_its_pauses(tmp_path):
    speech, no_data = b"\x3c" + np.random.default_rng(0).bytes(31), b"\x7c"
    (path := tmp_path / "a.amr").write_bytes(b"#!AMR\n" + speech * 50 + no_data * 100 + speech * 50)
    assert len(read(path)) == 200 * 160


def test_channels_of_a_video(tmp_path):
    other = (0.3 * np.sin(2 * np.pi * 3000 * TIME) * (TIME > 2)).astype(np.float32)
    path = encode(tmp_path / "a.mp4", "mp4 aac", (SWEEP * (TIME < 2), other), video=True)
    refusal(path, "channels differ")
    assert abs(read(path, channel=1)[:8000]).max() < 300 < abs(read(path, channel=0)[:8000]).max()
    assert_array_equal(read(encode(path, "mp4 aac", (SWEEP, SWEEP))), read(path, channel=0))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("mp4 aac", {}),
        ("mp4 aac", {"movflags": "faststart"}),
        ("webm libopus", {}),
        ("wav mp3", {}),
    ],
)
def test_a_file_that_is_cut_short_is_refused(tmp_path, kind, options):
    data = (path := encode(tmp_path / "a", kind, options=options)).read_bytes()
    path.write_bytes(data[: len(data) * 3 // 4])
    refusal(path, "truncated")


@pytest.mark.parametrize("kind", KINDS[:5])
def test_joined_files_are_read_whole_or_refused(tmp_path, kind):
    path = encode(tmp_path / "a", kind)
    path.write_bytes(2 * path.read_bytes())
    if kind in ("adts aac", "webm libopus"):
        assert len(read(path)) >= 2 * 8000 * SECONDS
    else:
        refusal(path, "joined")


def test_a_video_without_sound_and_a_playlist_are_refused(tmp_path):
    refusal(encode(tmp_path / "mute.mp4", "mp4 aac", (), video=True), "no sound track")
    encode(tmp_path / "a.aac", "adts aac")
    (tmp_path / "list.m4a").write_text("ffconcat version 1.0\nfile a.aac\n")
    refusal(tmp_path / "list.m4a", "unsupported")


def test_an_original_beside_its_conversion_is_not_a_second_recording(tmp_path):
    for name in ("a.m4a", "a.WAV", "b.M4A", "c.webm", "c.txt"):
        (tmp_path / name).touch()
    assert [path.name for path in find_audio(tmp_path)] == ["a.WAV", "b.M4A", "c.webm"]


@pytest.mark.parametrize(
    "name",
    [
        *("vox2.m4a", "browser.webm", "t.amr", "v.mp4", "mp3-in.wav", "s24in32.wav"),
        *("dithered.wav", "left-only.wav", "two-mics.wav", "stereo.opus"),
    ],
)
def test_files_from_other_encoders(shared, name):
    samples = read(path := shared / "failing" / "audio" / name)
    assert len(samples) / 8000 == pytest.approx(probe(Source(str(path))).seconds, abs=0.05)
    assert np.corrcoef(samples[1:], samples[:-1])[0, 1] > 0.3  # speech, and not noise
