import os
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_array_equal

from tests.audio.sounds import noise, read


def write_packets(path, data):
    soundfile.write(path, noise(640), 8000, "GSM610")
    body = path.read_bytes()[8:56] + struct.pack("<I", len(data)) + data
    path.write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    return soundfile.read(path, dtype="int16")[0]


@pytest.mark.parametrize(("ones", "packets"), [(0.5, 3400), (0.1, 400), (0.3, 400), (0.9, 400), (1, 20)])
def test_random_bits_equal_libsndfile(tmp_path, ones, packets):
    """They saturate every stage, and hold lags that no encoder writes. The longest spans two blocks."""
    data = np.packbits(np.random.default_rng(0).random(520 * packets) < ones).tobytes()
    expected = write_packets(tmp_path / "a.wav", data)
    assert_array_equal(read(tmp_path / "a.wav"), expected)


def test_real_speech_equals_libsndfile(shared):
    for path in sorted((shared / "speech" / "audio").iterdir())[::200]:
        samples = read(path)
        assert_array_equal(samples, soundfile.read(path, dtype="int16")[0][: len(samples)])


def test_the_padding_after_an_odd_packet_is_not_decoded(tmp_path):
    """libsndfile turns that one byte into 320 samples of noise."""
    soundfile.write(tmp_path / "a.wav", noise(960), 8000, "GSM610")
    assert_array_equal(read(tmp_path / "a.wav"), soundfile.read(tmp_path / "a.wav", dtype="int16")[0][:960])


def test_processors_without_the_x86_product_decode_the_same(tmp_path):
    np.save(tmp_path / "a.npy", write_packets(tmp_path / "a.wav", np.random.default_rng(1).bytes(65 * 200)))
    script = (
        "import sys, numpy; from tests.audio.sounds import read;"
        "sys.exit(not numpy.array_equal(read(sys.argv[1]), numpy.load(sys.argv[2])))"
    )
    generic = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    command = [sys.executable, "-c", script, tmp_path / "a.wav", tmp_path / "a.npy"]
    assert subprocess.run(command, env=generic, cwd=Path(__file__).parents[2]).returncode == 0
