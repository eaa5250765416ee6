from pathlib import Path

import kaldiio
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rkhs_dask.corpus.audio.reader import Header, probe
from rkhs_dask.corpus.precomputed import read_matrix
from rkhs_dask.corpus.records import Source
from rkhs_dask.corpus.vector_output import write_vectors
from rkhs_dask.errors import BadRecording, UserError

FRAMES = np.random.default_rng(0).normal(size=(50, 7)).astype(np.float32)


def archive(folder, array, **options):
    ark, scp = str(folder / "a.ark"), folder / "a.scp"
    kaldiio.save_ark(ark, {"first": FRAMES, "second": array}, scp=str(scp), **options)
    return Source(ark, "ark", offset=int(scp.read_text().rpartition(":")[2]))


def saved(folder, array):
    np.save(folder / "a.npy", array)
    return Source(str(folder / "a.npy"), "npy")


@pytest.mark.parametrize("options", [{}, {"text": True}, *({"compression_method": m} for m in (2, 3, 5))])
def test_kaldi_matrices(tmp_path, options):
    source = archive(tmp_path, 2 * FRAMES, **options)
    assert probe(source) == Header(0.5, 0)
    assert_allclose(read_matrix(source), 2 * FRAMES, atol=0.05 if "compression_method" in options else 0)
    data = (tmp_path / "a.ark").read_bytes()
    for length in (len(data) - 3, source.offset + 7, source.offset):
        (tmp_path / "a.ark").write_bytes(data[:length])
        with pytest.raises(BadRecording, match="truncated"):
            probe(source)


@pytest.mark.parametrize("write", [archive, saved])
@pytest.mark.parametrize("array", [FRAMES.astype(float), FRAMES.T, FRAMES[0], FRAMES[0].astype(float)])
def test_every_shape_becomes_float32_rows(tmp_path, write, array):
    assert_array_equal(read_matrix(write(tmp_path, array)), np.atleast_2d(array).astype("f4"), strict=True)


def test_a_text_vector_that_opens_with_a_whole_number(tmp_path):
    (tmp_path / "a.ark").write_bytes(b"x  [ 0 0.5 1e-2 ]\r\n")
    assert_allclose(read_matrix(Source(str(tmp_path / "a.ark"), "ark", offset=2)), [[0, 0.5, 0.01]])


@pytest.mark.parametrize("write", [archive, saved])
@pytest.mark.parametrize(
    ("array", "cause"), [(FRAMES * np.nan, "NaN"), (np.array([1e300]), "infinite"), (FRAMES[:0], "shape")]
)
def test_unusable_values(tmp_path, write, array, cause):
    with pytest.raises(BadRecording, match=cause):
        read_matrix(write(tmp_path, array))


@pytest.mark.parametrize(("lost", "cause"), [(FRAMES[-1].tobytes(), "truncated"), (b"}", "not a readable")])
def test_a_damaged_npy(tmp_path, lost, cause):
    source = saved(tmp_path, FRAMES)
    (tmp_path / "a.npy").write_bytes((tmp_path / "a.npy").read_bytes().replace(lost, b" ", 1))
    with pytest.raises(BadRecording, match=cause):
        read_matrix(source)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("array", [FRAMES[0], FRAMES[:4], FRAMES[:4].astype(float)])
@pytest.mark.parametrize(
    "options", [None, {}, {"text": True}, *({"compression_method": m} for m in (2, 3, 5))]
)
def test_any_damaged_byte_gives_a_matrix_or_a_cause(tmp_path, array, options):
    if array.ndim == 1 and "compression_method" in (options or {}):
        array = array[None]
    source = saved(tmp_path, array) if options is None else archive(tmp_path, array, **options)
    whole, rng, refused = Path(source.location).read_bytes(), np.random.default_rng(0), 0
    for position in range(source.offset, min(len(whole), source.offset + (80 if options is None else 24))):
        for value in [*(whole[position] ^ 1 << np.arange(8)), *rng.integers(256, size=2), *b"\0(,L'"]:
            Path(source.location).write_bytes(whole[:position] + bytes([value]) + whole[position + 1 :])
            try:
                assert read_matrix(source).ndim == 2
            except BadRecording as error:
                assert source.location in str(error)
                refused += 1
    assert refused


@pytest.mark.parametrize(("array", "place"), [(FRAMES[0], 5), (FRAMES, 5), (FRAMES, 10)])
def test_a_wrong_size_byte_shows_in_the_header(tmp_path, array, place):
    source = archive(tmp_path, array)
    data = bytearray((tmp_path / "a.ark").read_bytes())
    data[source.offset + place] = 8
    (tmp_path / "a.ark").write_bytes(data)
    with pytest.raises(BadRecording, match="damaged"):
        probe(source)


@pytest.mark.parametrize(("old", "new"), [(b"(50, 7)", b"(50, 6)"), (b"<f4", b"<f2"), (b"v\0{", b"r\0{")])
def test_an_npy_header_that_does_not_account_for_the_file_is_refused(tmp_path, old, new):
    source = saved(tmp_path, FRAMES)
    (tmp_path / "a.npy").write_bytes((tmp_path / "a.npy").read_bytes().replace(old, new, 1))
    with pytest.raises(BadRecording, match="damaged"):
        probe(source)


def test_nothing_is_unpickled_or_run(tmp_path):
    for source, cause in [
        (archive(tmp_path, FRAMES, write_function="pickle"), "no Kaldi matrix"),
        (saved(tmp_path, FRAMES.astype(object)), "expected numbers"),
        (Source(f"cat {tmp_path}/a.ark |", "ark"), "no such file"),
    ]:
        with pytest.raises(BadRecording, match=cause):
            read_matrix(source)


def test_written_vectors_are_read_by_kaldiio_and_numpy(tmp_path):
    ids = ["007", "José", "../x"]
    for name in ("v.ark", "v.npy"):
        write_vectors(tmp_path / name, ids, iter([FRAMES[:2], FRAMES[2:3].astype(float)]))
    vectors = kaldiio.load_scp(str(tmp_path / "v.scp"))
    assert list(vectors) == ids == (tmp_path / "v.ids").read_text("utf-8").splitlines()
    assert_array_equal([vectors[name] for name in ids], FRAMES[:3])
    assert_array_equal(np.load(tmp_path / "v.npy"), FRAMES[:3], strict=True)


@pytest.mark.parametrize(
    ("name", "ids", "error"),
    [
        ("v.npy", ["a"], ValueError),
        ("v.npy", ["a", "b", "c"], ValueError),
        ("v.ark", ["a", "b", "c"], ValueError),
        ("v.ark", ["a", ""], UserError),
        ("v.npy", ["", "b"], UserError),
        ("v.txt", ["a", "b"], UserError),
    ],
)
def test_a_failed_write_changes_nothing(tmp_path, name, ids, error):
    (tmp_path / name).write_text("old")
    with pytest.raises(error):
        write_vectors(tmp_path / name, ids, [FRAMES[:2]])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
