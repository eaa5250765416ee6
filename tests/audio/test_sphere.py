import io

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from rkhs_dask.corpus.audio.formats import shorten, sphere
from rkhs_dask.corpus.audio.reader import Header, probe
from rkhs_dask.corpus.records import Source
from rkhs_dask.errors import BadRecording
from tests.audio.sounds import noise, read, refusal
from tests.audio.sphere_writer import header, shorten_zeros, write_sphere

CODINGS = pytest.mark.parametrize("coding", ["pcm", "ulaw", "alaw"])
SHORTEN = pytest.mark.parametrize("shortened", [False, True])
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a call.WAV"


@pytest.mark.parametrize("name", ["1pcbe_shn", "1ulaw_shn", "2alaw", "2pcle_shn", "2ulaw_shn"])
def test_real_files_equal_their_references(shared, name):
    reference = shared / "sphere" / f"123_{name.removesuffix('_shn')}.wav"
    expected, rate = soundfile.read(reference, dtype="int16", always_2d=True)
    for channel, samples in enumerate(expected.T):
        assert_array_equal(read(shared / "sphere" / f"123_{name}.sph", rate, channel=channel), samples)


@CODINGS
def test_plain_files_equal_libsndfile(path, coding):
    write_sphere(path, noise(), coding=coding, order=">")
    assert_array_equal(read(path), soundfile.read(path, dtype="int16")[0])


@CODINGS
@SHORTEN
@pytest.mark.parametrize(("order", "size"), [("<", 1024), (">", 2048), ("<", 777)])
def test_channels_and_segments(path, coding, shortened, order, size):
    lines = [b"; sample_rate -i 1", "speaker -s5 José".encode(), b"place -s4 K\xf6ln", b""]
    samples = np.vstack([noise(channels=2), [[0, -1], [32767, -32767]]])
    expected = write_sphere(
        path, samples, coding=coding, shorten=shortened, order=order, header_bytes=size, lines=lines
    )
    assert probe(Source(str(path))) == Header(4002 / 8000, 8000, 2)
    assert_array_equal(read(path, channel=0), expected[:, 0])
    assert_array_equal(read(path, channel=1, start=0.1, end=0.3), expected[800:2400, 1])


@CODINGS
@SHORTEN
def test_a_cut_file_and_a_wrong_checksum(path, coding, shortened):
    write_sphere(path, noise(), coding=coding, shorten=shortened, sample_checksum=1)
    refusal(path, "sample_checksum")
    write_sphere(path, noise(), coding=coding, shorten=shortened, sample_count=4001)
    refusal(path, "truncated")
    write_sphere(path, noise(), coding=coding, shorten=shortened)
    whole = path.read_bytes()
    for length in (500, 1026, len(whole) - 100):
        path.write_bytes(whole[:length])
        refusal(path, "truncated")


@pytest.mark.parametrize(("block", "blocks"), [(1 << 24, 60), (256, 100_000), (1000, 5)])
def test_shorten_past_its_sample_count_is_refused_before_it_is_decoded(path, monkeypatch, block, blocks):
    write_sphere(path, noise(4000), shorten=True, sample_checksum=0)
    head = path.read_bytes()[:1024]
    path.write_bytes(head + shorten_zeros(1000, 4))
    assert_array_equal(read(path), np.zeros(4000))
    path.write_bytes(head + shorten_zeros(block, blocks))
    monkeypatch.setattr(shorten, "shorten_to_pcm", lambda _: pytest.fail("it was decoded"))
    refusal(path, "more than its sample_count of 4,000")


def test_joined_shorten_files_are_refused(path):
    write_sphere(path, noise(), shorten=True)
    path.write_bytes(2 * path.read_bytes())
    refusal(path, "joined")


def test_optional_fields_may_be_missing(path):
    absent = dict.fromkeys(["sample_coding", "sample_checksum", "sample_count", "channel_count"])
    write_sphere(path, noise(), sample_rate=None, lines=[b"sample_rate -r 8000.0 ; Hz\r"], **absent)
    assert_array_equal(read(path), noise())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sample_rate": None}, "no sample_rate"),
        ({"sample_rate": "fast"}, "sample_rate is 'fast'"),
        ({"sample_rate": 3}, "rate of 3 Hz"),
        ({"channel_count": 0}, "0 channels"),
        ({"sample_count": 0}, "empty"),
        ({"sample_byte_format": None}, "byte order"),
        ({"sample_coding": "pcm,embedded-wavpack"}, "unsupported SPHERE coding"),
        ({"sample_coding": "pcm,embedded-shorten-v2.00"}, "no shorten stream"),
        ({"header_bytes": 2 << 20}, "past the limit"),
        ({"shorten": True, "sample_count": 1 << 28}, "past the limit"),
    ],
)
def test_the_header_alone_shows(path, options, cause):
    write_sphere(path, noise(), **options)
    with pytest.raises(BadRecording, match=cause):
        probe(Source(str(path)))


def test_a_call_is_decoded_once_until_it_changes(path, monkeypatch):
    calls = []
    decode = shorten.shorten_to_pcm
    monkeypatch.setattr(shorten, "shorten_to_pcm", lambda data: calls.append(1) or decode(data))
    for version in (1, 2):
        expected = write_sphere(path, noise(4000 * version, 2), coding="ulaw", shorten=True)
        for channel in (0, 1):
            assert_array_equal(read(path, channel=channel), expected[:, channel])
            assert_array_equal(read(path, channel=channel, start=0.25), expected[2000:, channel])
        assert len(calls) == version


words = st.text("abcxyz_019", min_size=1, max_size=12)
comments = st.binary(max_size=30).map(lambda text: b";" + text.replace(b"\n", b" "))


@seeded
@given(
    st.dictionaries(words, words | st.integers(-(10**9), 10**9), max_size=8),
    st.integers(600, 5000),
    st.lists(comments, max_size=4),
)
def test_any_header_is_read_back(fields, size, lines):
    found = sphere.read_header(io.BytesIO(header(fields, size, lines) + b"late -i 1\n"))
    assert found == (size, {name: str(value) for name, value in fields.items()})


@seeded
@given(st.booleans(), st.lists(st.tuples(st.integers(0, 500), st.integers(0, 255)), min_size=1, max_size=3))
def test_damage_gives_samples_or_a_cause(tmp_path_factory, shortened, changes):
    path = tmp_path_factory.getbasetemp() / "damaged.sph"
    write_sphere(path, noise(200), shorten=shortened, header_bytes=256)
    data = bytearray(path.read_bytes())
    for position, value in changes:
        data[position] = value
    path.write_bytes(data)
    try:
        assert len(read(path))
    except BadRecording as error:
        assert str(path) in str(error)


@pytest.mark.parametrize("fields", [{}, {"sample_coding": "pcm", "sample_byte_format": "1"}])
def test_8_bit_pcm_is_signed_as_in_libsndfile(path, fields):
    content = np.random.default_rng(0).integers(0, 256, (4000, 2), np.uint8)
    fields |= {"channel_count": 2, "sample_count": 4000, "sample_rate": 8000, "sample_n_bytes": 1}
    path.write_bytes(header(fields | {"sample_checksum": int(content.sum()) % 65536}) + content.tobytes())
    assert_array_equal(read(path, channel=1), soundfile.read(path, dtype="int16")[0][:, 1])
