"""What follows the audio that a header states: tags are passed over, and more audio never is."""

import io
import struct

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_array_equal

from tests.audio.sounds import noise, read, refusal
from tests.audio.sphere_writer import write_sphere

KINDS = [
    *(f"WAV {subtype}" for subtype in ("PCM_16", "PCM_U8", "ULAW", "GSM610", "IMA_ADPCM")),
    *(f"{kind} PCM_16" for kind in ("RF64", "FLAC", "AIFF", "AU", "W64", "CAF", "NIST")),
    *("OGG VORBIS", "OGG OPUS", "MP3 MPEG_LAYER_III"),
]
PICTURE = np.random.default_rng(0).bytes(20_000)
APE = b"APETAGEX" + struct.pack("<II16x", 2000, len(PICTURE) + 32)
TAGS = {
    "ID3v1": b"TAG" + b"x" * 125,
    "ID3v2": b"ID3\3\0\0\0\1\x1c\x20" + PICTURE,
    "APE and ID3v1": APE + PICTURE + APE + b"TAG" + b"x" * 125,
    "padding": bytes(3000),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "recording"


def encoded(kind, frames=16000, seed=0, rate=8000):
    file = io.BytesIO()
    soundfile.write(file, noise(frames, seed=seed), rate, kind.split()[1], format=kind.split()[0])
    return file.getvalue()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("second", ["itself", 2000, 16000, 40000, "another format"])
def test_joined_files_are_refused(path, kind, second):
    first = encoded(kind)
    others = {"itself": first, "another format": encoded("WAV ALAW")}
    path.write_bytes(first + (others.get(second) or encoded(kind, second, seed=1)))
    refusal(path, "damaged" if kind[:4] == "AIFF" and second != "another format" else "joined")


def test_joined_flac_files_that_fit_one_buffer_are_refused(path):
    path.write_bytes(2 * encoded("FLAC PCM_16", 800))
    refusal(path, "joined")


def test_a_tiny_flac_file_after_a_tag_is_read(path):
    path.write_bytes(TAGS["ID3v2"] + encoded("FLAC PCM_16", 20))
    assert_array_equal(read(path), noise(20))


def test_a_segment_is_not_taken_from_the_second_of_two_flac_files(path):
    path.write_bytes(encoded("FLAC PCM_16") + encoded("FLAC PCM_16", seed=1))
    refusal(path, "joined", start=1.2, end=1.5)


def test_flac_frames_past_the_stated_length_are_refused(path):
    data = encoded("FLAC PCM_16", 4096 * 4)
    path.write_bytes(data[:22] + (4096 * 3).to_bytes(4) + data[26:])
    refusal(path, "more bytes follow")


def test_joined_mp3_files_that_state_no_length_are_read_whole(path):
    data = encoded("MP3 MPEG_LAYER_III")
    bare = data[data.index(data[:2], 200) :]
    path.write_bytes(bare + TAGS["ID3v1"] + TAGS["ID3v2"] + bare)
    assert 32000 <= len(read(path)) <= 37000


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_U8", "FLOAT", "GSM610", "MS_ADPCM"])
@pytest.mark.parametrize("riff_is_stale", [False, True])
def test_a_stale_wav_header_is_refused(path, subtype, riff_is_stale):
    data = bytearray(encoded(f"WAV {subtype}"))
    start = data.index(b"data") + 8
    struct.pack_into("<I", data, start - 4, 1300)
    if riff_is_stale:
        struct.pack_into("<I", data, 4, start + 1300 - 8)
    path.write_bytes(data)
    refusal(path, "more bytes follow")


def test_samples_after_silence_are_not_taken_for_padding(path):
    path.write_bytes(encoded("WAV PCM_16") + bytes(3 << 20) + noise().tobytes())
    refusal(path, "more bytes follow")


@pytest.mark.parametrize("coding", ["pcm", "ulaw"])
def test_a_sphere_file_is_read_past_its_sample_count(path, coding):
    expected = write_sphere(path, noise(), coding=coding, sample_count=1000, sample_checksum=1)
    assert_array_equal(read(path), expected[:, 0])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("tag", TAGS)
def test_tags_and_padding_change_nothing(path, kind, tag):
    path.write_bytes(encoded(kind))
    expected = read(path)
    path.write_bytes(encoded(kind) + TAGS[tag])
    assert_array_equal(read(path), expected)


@pytest.mark.parametrize(("kind", "order"), [("WAV PCM_16", "<"), ("AIFF PCM_16", ">")])
@pytest.mark.parametrize("pad", [b"", b"\0", b"\xff"])
def test_chunks_after_the_samples_change_nothing(path, kind, order, pad):
    chunks = [struct.pack(f"{order}4sI", name, 999) + PICTURE[:999] + pad for name in (b"iXML", b"id3 ")]
    path.write_bytes(encoded(kind) + b"".join(chunks) + TAGS["ID3v2"])
    assert_array_equal(read(path), noise(16000))
