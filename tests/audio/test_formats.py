import struct

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from rkhs_dask.corpus.audio.reader import Header, probe
from rkhs_dask.corpus.records import Source
from rkhs_dask.errors import BadRecording
from tests.audio.sounds import noise, read, refusal, tones

WAV = ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"]
FORMATS = [
    *((kind, subtype, "FILE") for kind in ("WAV", "WAVEX") for subtype in WAV),
    *(("WAV", subtype, "FILE") for subtype in ("GSM610", "IMA_ADPCM", "MS_ADPCM")),
    ("WAV", "PCM_24", "BIG"),
    *((kind, "PCM_16", "FILE") for kind in ("RF64", "FLAC", "AIFF", "AU", "W64")),
    ("FLAC", "PCM_24", "FILE"),
    ("OGG", "VORBIS", "FILE"),
    ("OGG", "OPUS", "FILE"),
    ("MP3", "MPEG_LAYER_III", "FILE"),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a recording.sph"


@pytest.fixture(params=FORMATS, ids="-".join)
def written(request, path):
    kind, subtype, endian = request.param
    soundfile.write(path, tones(8000, 2) + noise(16000) / 1e5, 8000, subtype, endian, kind)
    return path


def wav(samples, *, riff=None, length=None, rate=8000, before=b"", after=b""):
    data = samples.tobytes()
    fmt = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 1, rate, 2 * rate, 2, 16)
    body = fmt + before + struct.pack("<4sI", b"data", len(data) if length is None else length) + data + after
    return struct.pack("<4sI4s", b"RIFF", len(body) + 4 if riff is None else riff, b"WAVE") + body


def test_content_decides_the_format(written):
    expected = soundfile.read(written)[0] * 32768
    assert probe(Source(str(written))) == Header(len(expected) / 8000, 8000)
    whole = read(written)
    assert_allclose(whole, expected, atol=0.01)
    assert_array_equal(read(written, start=1.3, end=1.7), whole[10400:13600])
    assert_array_equal(read(written, end=0.5), whole[:4000])


@pytest.mark.parametrize("kept", [0.8, 0.999])
def test_the_header_shows_truncation(written, kept):
    data = written.read_bytes()
    written.write_bytes(data[: int(len(data) * kept)])
    cause = refusal(written, "truncated")
    with pytest.raises(BadRecording) as caught:
        probe(Source(str(written)))
    assert str(caught.value) == str(cause) and not cause.transient


@pytest.mark.parametrize(
    ("riff", "length"), [(0, 0), (36, 0), (2**32 - 1, 2**32 - 1), (None, 2**32 - 1), (0x7FFFF024, 0x7FFFF000)]
)
def test_a_wav_from_a_pipe_is_read_whole(path, riff, length):
    path.write_bytes(wav(noise(), riff=riff, length=length))
    assert_array_equal(read(path), noise())


def test_extra_chunks_are_not_samples(path):
    odd = b"LIST\3\0\0\0abc\0"
    path.write_bytes(wav(noise(), before=odd, after=odd))
    assert_array_equal(read(path), noise())
    path.write_bytes(wav(noise(0), after=odd))
    refusal(path, "empty")


def padded_wav(data, channels, word, bits, byte_rate=None):
    stride = channels * word
    fmt = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, channels, 8000, byte_rate or 8000 * stride, stride, bits)
    return b"RIFF\0\0\0\0WAVE" + fmt + struct.pack("<4sI", b"data", len(data)) + data


@pytest.mark.parametrize(("word", "bits"), [(4, 24), (4, 16), (3, 16)])
@pytest.mark.parametrize("padding", ["low zeros", "high sign", "high zeros"])
def test_samples_in_wider_words(path, word, bits, padding):
    values = (noise(channels=2).astype("<i4") << 8 | noise(channels=2, seed=1) & 255) >> 24 - bits
    stored = {"low zeros": values << 8 * word - bits, "high sign": values, "high zeros": values % (1 << bits)}
    data = stored[padding].view(np.uint8).reshape(-1, 4)[:, :word].tobytes()
    path.write_bytes(padded_wav(data, 2, word, bits))
    assert probe(Source(str(path))) == Header(0.5, 8000, 2)
    assert_array_equal(read(path, channel=1, start=0.25), values[2000:, 1] / 2 ** (bits - 16))


def test_a_wrong_block_align_over_packed_samples_is_not_believed(path):
    path.write_bytes(padded_wav(noise().tobytes(), 1, 4, 16))
    assert_array_equal(read(path), noise())
    packed = (noise().astype("<i4") << 8).view(np.uint8).reshape(-1, 4)[:, :3]
    path.write_bytes(padded_wav(packed.tobytes(), 1, 4, 24, byte_rate=24000))
    assert_array_equal(read(path), noise())


def test_a_flac_from_a_pipe_is_read_whole(path):
    soundfile.write(path, noise(9000), 8000, format="FLAC")
    data = path.read_bytes()
    path.write_bytes(data[:22] + bytes(4) + data[26:])
    assert_array_equal(read(path), noise(9000))
    assert_array_equal(read(path, start=1), noise(9000)[8000:])


def test_an_mp3_that_states_no_length_is_read_whole(path):
    loud_then_quiet = np.concatenate([noise(8000), np.zeros(80000, np.int16)])
    soundfile.write(path, loud_then_quiet, 8000, format="MP3")
    data = path.read_bytes()
    path.write_bytes(data[data.index(data[:2], 200) :])
    assert soundfile.info(path).frames < 50000
    assert 88000 <= len(read(path)) <= 90000


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "OGG", "MP3"])
def test_copied_channels_are_mono(path, kind):
    soundfile.write(path, np.column_stack([tones(8000)] * 2), 8000, format=kind)
    assert_allclose(read(path), soundfile.read(path)[0][:, 0] * 32768, atol=0.01)


def test_chained_ogg_streams_are_not_cut_to_the_first(path):
    streams = []
    for _ in range(2):
        soundfile.write(path, noise(), 8000, format="OGG")
        streams.append(path.read_bytes())
    path.write_bytes(b"".join(streams))
    refusal(path, "several streams")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<html>Not Found</html>", "unsupported"),
        (b"RIFF\0\0\0\0AVI LIST", "unsupported"),
        (wav(noise())[:30], "truncated"),
        (wav(noise(), rate=0), "rate of 0 Hz"),
        (wav(noise(), rate=10**9), "rate of 1000000000 Hz"),
        (wav(noise(), before=b"JUNK\0\0\0\0" * 2000), "past the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_files_are_named_with_their_cause(path, content, cause):
    path.write_bytes(content)
    refusal(path, cause)


def test_the_limit_on_length(path):
    with path.open("wb") as file:
        file.write(wav(noise(0), rate=1000, riff=0))
        file.truncate(13 * 3600 * 2000)
    refusal(path, "13.0 hours long, past the limit of 12")


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.lists(st.tuples(st.integers(0, 43), st.integers(0, 255)), max_size=4), st.integers(1, 500))
def test_a_damaged_wav_header_gives_samples_or_a_cause(tmp_path_factory, changes, length):
    path = tmp_path_factory.getbasetemp() / "damaged.wav"
    data = bytearray(wav(noise(100)))
    for position, value in changes:
        data[position] = value
    path.write_bytes(data[:length])
    try:
        assert len(read(path))
    except BadRecording as error:
        assert str(path) in str(error)
