import io
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
from numpy.testing import assert_allclose, assert_array_equal

from rkhs_dask.corpus.audio import command
from rkhs_dask.corpus.audio.files import fingerprints, source_fingerprints
from rkhs_dask.corpus.audio.formats import sndfile
from rkhs_dask.corpus.audio.reader import (
    Header,
    from_samples,
    probe,
    stream,
)
from rkhs_dask.corpus.records import Source
from rkhs_dask.errors import BadRecording
from tests.audio.sounds import noise, read, refusal, tones


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "two words.wav"
    soundfile.write(path, noise(8000), 8000)
    return path


def joined(samples, rate_in=8000):
    return np.concatenate(list(from_samples(samples, rate_in, 8000)))


@pytest.mark.parametrize("rate", [6000, 16000, 44100, 48000, 96000])
def test_any_rate_gives_the_same_signal(path, rate):
    soundfile.write(path, tones(rate), rate, "FLOAT")
    assert_allclose(read(path)[200:-200] / 32768, tones(8000)[200:-200], atol=1e-3)
    assert_array_equal(joined(tones(rate), rate) * 32768, read(path))


def test_blocks_join_as_if_resampled_at_once(path):
    samples = noise(2_500_000)
    soundfile.write(path, samples, 11025)
    assert len(list(stream(Source(str(path)), 8000))) > 1
    assert_allclose(read(path), soxr.resample(samples.astype(np.float32), 11025, 8000), atol=0.05)


def test_memory_does_not_grow_with_length(path):
    soundfile.write(path, np.zeros((1, 2)), 48000)
    with path.open("r+b") as file:
        file.seek(40)
        file.write(b"\xff" * 4)
        file.truncate(44 + 4 * 48000 * 600)
    tracemalloc.start()
    count = sum(map(len, stream(Source(str(path)), 8000)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 8000 * 600 and peak < 40e6


def test_different_channels_need_a_choice(path):
    soundfile.write(path, noise(channels=2), 8000)
    for way in ("fifth column", "sph2pipe -c", "`channel=`"):
        refusal(path, way)
    refusal(path, "no such channel", channel=2)
    assert_array_equal(read(path, channel=1), noise(channels=2)[:, 1])


@pytest.mark.parametrize("end", [None, -1, 1, 1.01, 1.5])
def test_a_segment_may_end_just_past_the_audio(path, end):
    assert probe(Source(str(path), start=0.25, end=end)) == Header(0.75, 8000)
    assert_array_equal(read(path, start=0.25, end=end), noise(8000)[2000:])


@pytest.mark.parametrize(("start", "end"), [(0, 1.6), (1, 1.2), (2, None), (-1, 1), (0.5, 0.5), (0, np.nan)])
def test_a_segment_outside_the_audio(path, start, end):
    refusal(path, "outside its 1 s of audio", start=start, end=end)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_samples_must_be_finite(path, value):
    samples = np.append(tones(8000), value)
    soundfile.write(path, samples, 8000, "FLOAT")
    refusal(path, "NaN or infinite")
    with pytest.raises(BadRecording, match="NaN or infinite"):
        joined(samples)


def test_floats_past_full_scale_are_turned_down_not_clipped(path):
    soundfile.write(path, noise().astype(np.float32), 8000, "FLOAT")
    assert_allclose(read(path) / 32768, noise() / abs(noise()).max(), rtol=1e-6)


def test_arrays_in_their_usual_shapes():
    mono = noise()
    for samples in (mono, mono / 32768, mono[None], np.column_stack([mono, mono]), mono.tolist()):
        assert_array_equal(joined(samples) * 32768, mono)


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (noise(channels=2), "channels differ"),
        ([], "empty"),
        (["a"], "expected"),
        (np.ones((2, 2, 2)), "expected"),
    ],
)
def test_unusable_arrays(samples, cause):
    with pytest.raises(BadRecording, match=cause):
        joined(samples)


def test_what_is_not_a_file(tmp_path):
    refusal(tmp_path / "gone.wav", "no such file")
    refusal(tmp_path, "not a file")
    os.mkfifo(tmp_path / "pipe")
    refusal(tmp_path / "pipe", "not a file")


def test_a_read_error_inside_libsndfile_is_not_taken_for_the_end(path):
    class Failing(io.BytesIO):
        def read(self, size):
            if self.tell() > 20000:
                raise OSError("connection lost")
            return super().read(size)

    soundfile.write(path, noise(40000), 8000, format="FLAC")
    layout = sndfile.layout(io.BytesIO(path.read_bytes()), path.stat().st_size)
    with pytest.raises(OSError, match="connection lost"):
        list(layout.read(Failing(path.read_bytes()), 0, 40000))


def test_a_changed_file_is_noticed(path):
    sources = [Source(str(path)), Source(f"cat '{path}'|cat", "command"), Source(f"{path}x")]
    before = source_fingerprints(sources)
    assert probe(sources[0]).seconds == 1 and source_fingerprints(sources) == before
    soundfile.write(path, noise(4000), 8000)
    after = source_fingerprints(sources)
    assert [old == new for old, new in zip(before, after, strict=True)] == [False, False, True]
    assert fingerprints([f"{path}x", str(path), "a\0b"]) == ["missing", after[0], "missing"]
    assert probe(sources[0]).seconds == 0.5


@pytest.mark.parametrize(
    "line",
    [
        "bash -c 'cat sub/a.wav'",
        """bash -c "sh -c 'cat <sub/a.wav|cat'" """,
        "tool --in=sub/a.wav",
        "tool in=sub/a.wav,rate=8000",
        "tool -isub/a.wav",
        "ffmpeg -i 'concat:sub/a.wav|b.wav' -f wav -",
        """python -c "copy(open('sub/a.wav', 'rb'))" """,
        """sh -c 'cat "sub/it #1.wav"'""",
        "bash -c 'cd sub && cat a.wav'",
        'cat "$CORPUS/a.wav"',
        "sox sub/*.wav -t wav -",
        "echo `cat sub/a.wav`",
    ],
)
def test_a_file_that_a_command_names_in_any_way_is_watched(tmp_path, monkeypatch, line):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CORPUS", "sub")
    (tmp_path / "sub").mkdir()
    named = tmp_path / "sub" / ("it #1.wav" if "#" in line else "a.wav")
    named.write_text("old")
    before = source_fingerprints([Source(line, "command")])
    (tmp_path / "other.wav").write_text("unrelated")
    assert source_fingerprints([Source(line, "command")]) == before
    named.write_text("newer")
    assert source_fingerprints([Source(line, "command")]) != before


def test_a_command_runs_once_for_its_segments_and_never_for_a_probe(path, tmp_path):
    line = f"cd '{tmp_path}'; echo >> runs; cat '{path}'"
    assert probe(Source(line, "command", start=1, end=3)) == Header(2, 0)
    assert not (tmp_path / "runs").exists()
    assert_array_equal(read(line, kind="command", end=0.5), noise(8000)[:4000])
    assert_array_equal(read(line, kind="command", start=0.5), noise(8000)[4000:])
    assert (tmp_path / "runs").read_text() == "\n"
    soundfile.write(path, noise(100), 8000, format="FLAC")
    assert_array_equal(read(line, kind="command"), noise(100))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("echo disc not mounted >&2; exit 3", "status 3: disc not mounted"),
        ("no-such-tool a.wav | cat", "not found"),
        ("true", "wrote nothing"),
    ],
)
def test_a_failed_command_gives_its_own_message(line, cause):
    assert refusal(line, cause, kind="command").transient


def test_endless_output_is_stopped(monkeypatch):
    monkeypatch.setattr(command, "MAX_OUTPUT_BYTES", 1 << 20)
    refusal("yes | cat", "past the limit", kind="command")


def test_workers_import_nothing_heavy():
    script = "import sys, rkhs_dask.corpus.audio.reader, rkhs_dask.corpus.synthetic; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.split()
    assert not {b"polars", b"pandas", b"scipy", b"numba", b"fsspec", b"kaldiio"} & set(modules)
