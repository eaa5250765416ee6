"""One voice in stereo is mono, and the sides of a call are not."""

import shutil
import subprocess

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import fftconvolve

from rkhs_dask.corpus.audio.reader import stream
from rkhs_dask.corpus.manifests.commands import as_plain_source
from rkhs_dask.errors import BadRecording
from tests.audio.sounds import noise, read, refusal
from tests.audio.sphere_writer import write_sphere

RNG = np.random.default_rng(0)


def hiss(like, below_db):
    return RNG.normal(size=len(like)) * like.std() * 10 ** (-below_db / 20)


def from_afar(voice):
    echoes = RNG.normal(size=3200) * 10 ** (-3 * np.arange(3200) / 3200)
    return 0.4 * fftconvolve(voice, np.r_[np.zeros(60), 1, echoes / np.linalg.norm(echoes)])[: len(voice)]


ONE_VOICE = {
    "dithered": lambda a: (a, a + hiss(a, 45)),
    "silent": lambda a: (a, 0 * a),
    "hissing": lambda a: (a, hiss(a, 20)),
    "inverted": lambda a: (a, -0.7 * a),
    "two microphones": lambda a: (a, from_afar(a) + hiss(a, 25)),
}
TWO_VOICES = {
    "in turn": lambda a, b: (np.r_[a, 0 * b], np.r_[0 * a, b]),
    "with echo": lambda a, b: (np.r_[a, 0.1 * b], np.r_[0.1 * a, b]),
    "one far quieter": lambda a, b: (np.r_[a, 0 * b], np.r_[0 * a, 0.03 * b]),
    "at once": lambda a, b: (a, b),
}


@pytest.fixture(params=["synthetic", "real"])
def talk(request):
    if request.param == "real":
        files = sorted((request.getfixturevalue("shared") / "speech" / "audio").iterdir())
    else:
        files = sorted((request.getfixturevalue("voices") / "audio").iterdir())
    first, second = (soundfile.read(path)[0] for path in (files[0], files[-1]))
    return [0.5 * one[: min(len(first), len(second))] for one in (first, second)]


@pytest.mark.parametrize("kind", ONE_VOICE)
def test_one_voice_gives_its_best_channel(tmp_path, talk, kind):
    path, sides = tmp_path / "a.wav", ONE_VOICE[kind](talk[0])
    for order in (1,) if kind == "dithered" else (1, -1):
        soundfile.write(path, np.column_stack(sides[::order]), 8000)
        assert_allclose(read(path) / 32768, talk[0], atol=1e-4)


@pytest.mark.parametrize("kind", TWO_VOICES)
def test_two_voices_need_a_choice_in_every_segment(tmp_path, talk, kind):
    soundfile.write(path := tmp_path / "a.wav", np.column_stack(TWO_VOICES[kind](*talk)), 8000)
    refusal(path, "channels differ")
    refusal(path, "channels differ", end=1)


def test_validate_says_how_stereo_is_read(project, caplog):
    files = list(project.audio("dev_test").items())
    a, b = (soundfile.read(path)[0] for _, path in (files[0], files[-1]))
    call = np.column_stack(TWO_VOICES["in turn"](a, b))
    for (_, path), samples in zip(files, [np.column_stack([0 * a, a]), call, call], strict=False):
        soundfile.write(path, samples, 8000)
    entries = {name: f"'{path}'" for name, path in files}
    commands = [
        (name, f"sox {path} -t wav {'-c 1' * (name == files[2][0])} - |") for name, path in entries.items()
    ]
    project.write("dev_test/wav.scp", commands)
    (problem,) = project.experiment().validate()
    assert files[1][0] in problem and "channels differ" in problem
    mono, mixed = caplog.messages
    assert "read as mono" in mono and files[0][1].name in mono
    assert "mixed to mono" in mixed and files[2][1].name in mixed


def converted(command):
    return np.concatenate(list(stream(as_plain_source(command), 8000))) * 32768


@pytest.mark.parametrize(
    "line",
    [
        "sox {} -t wav -c 1 -",
        "sox {} -t wav - remix 2 trim 0.25 100",
        "sox {} -t wav - channels 1 trim 0.1 =0.3",
        "sox {} -t wav - remix 1 | sox -t wav - -t wav - trim 0.125 9",
        "ffmpeg -v 8 -i {} -ac 1 -t 50 -f wav -",
    ],
)
def test_a_conversion_gives_what_its_program_does(tmp_path, line):
    if not shutil.which(program := line.split()[0]):
        pytest.skip(f"needs {program} on the PATH")
    soundfile.write(path := tmp_path / "a.wav", noise(channels=2), 8000)
    output = subprocess.run(line.format(path), shell=True, capture_output=True, check=True).stdout
    expected = np.frombuffer(output.partition(b"data")[2][4:], "<i2")
    assert_allclose(converted(line.format(path)), expected, atol=2)  # sox dithers


def test_what_sph2pipe_lets_pass(tmp_path):
    expected = write_sphere(path := tmp_path / "a.sph", noise())[:, 0]
    assert_array_equal(converted(f"sph2pipe -f wav -c 2 -t 0.25:60 {path}"), expected[2000:])
    with pytest.raises(BadRecording, match="outside"):
        converted(f"sph2pipe -f wav -t 1:60 {path}")
    path.write_bytes(path.read_bytes()[:-2000])
    assert_array_equal(converted(f"sph2pipe -f wav {path}"), expected[:3000])
    refusal(path, "truncated")
