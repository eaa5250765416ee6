"""Embeddings with extra axes of length 1, as SpeechBrain returns them."""

import numpy as np
import polars as pl
import pytest

import rkhs_dask
from rkhs_dask import Archive, UserError
from rkhs_dask.corpus.precomputed import as_matrix, count_rows, read_matrix
from rkhs_dask.corpus.records import Source

VECTORS = np.random.default_rng(0).normal(size=(12, 8)).astype(np.float32)
IDS = [f"u{row}" for row in range(12)]


@pytest.mark.parametrize("shape", [(12, 1, 8), (12, 1, 1, 8), (12, 8, 1)])
@pytest.mark.parametrize("form", ["npy", "fortran", "lists", "arrays"])
def test_a_vector_file(tmp_path, shape, form):
    array = VECTORS.reshape(shape)
    if form in ("npy", "fortran"):
        np.save(path := tmp_path / "x.npy", array if form == "npy" else np.asfortranarray(array))
        path.with_suffix(".ids").write_text("\n".join(IDS))
    else:
        table = pl.DataFrame({"id": IDS, "vector": array.tolist() if form == "lists" else pl.Series(array)})
        table.write_parquet(path := tmp_path / "x.parquet")
    archive = Archive(path, work=tmp_path / "work")
    np.testing.assert_array_equal(archive.vectors, VECTORS)
    assert archive.search(VECTORS[5][None, None])[0].recording == "u5"
    np.testing.assert_array_equal(read_matrix(Source(str(path), "row", offset=3)), VECTORS[3:4])


def test_several_vectors_in_a_row_are_refused(tmp_path):
    np.save(path := tmp_path / "x.npy", VECTORS.reshape(6, 2, 8))
    path.with_suffix(".ids").write_text("\n".join(IDS[:6]))
    with pytest.raises(UserError, match=r"shape \(6, 2, 8\)"):
        Archive(path).vectors  # noqa: B018


@pytest.mark.parametrize("expected", [VECTORS[:1], VECTORS])
def test_one_recording(tmp_path, expected):
    np.save(path := tmp_path / "x.npy", expected[None])
    assert count_rows(Source(str(path), "npy")) == len(expected)
    np.testing.assert_array_equal(read_matrix(Source(str(path), "npy")), expected)
    np.testing.assert_array_equal(as_matrix(expected[None]), expected)


def test_a_back_end():
    expected = rkhs_dask.fit_backend(VECTORS, scorer="cosine").score(VECTORS[:3], VECTORS[3:])
    backend, nested = rkhs_dask.fit_backend(VECTORS[:, None], scorer="cosine"), list(VECTORS[:, None, None])
    np.testing.assert_array_equal(backend.score(nested[:3], nested[3:]), expected)
