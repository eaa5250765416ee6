"""Reading many embeddings from one local file at once.

Only what is plainly in order is taken here. `precomputed` reads the rest one by one, and names each error.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rkhs_dask.corpus.audio.files import is_url
from rkhs_dask.corpus.precomputed import plain_vector
from rkhs_dask.corpus.records import Source
from rkhs_dask.corpus.source_columns import KINDS, SourceBatch
from rkhs_dask.errors import BadRecording, UserError

MIN_BULK_COUNT = 8
"""For fewer in one file, reading them one by one is as quick."""


class _FileRows(NamedTuple):
    """The embeddings at `indices` among the sources are `table[rows]`, viewed as `dtype`."""

    indices: np.ndarray
    table: np.ndarray
    rows: np.ndarray
    dtype: np.dtype


def find_embeddings(sources: SourceBatch) -> np.ndarray:
    """Return a (sources,) mask of the `sources` that are known to hold one row."""
    mask = np.zeros(len(sources), bool)
    for file_rows in _locate_rows(sources):
        mask[file_rows.indices] = True
    return mask


def read_embeddings(sources: SourceBatch) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield, for each file, the indices of some `sources` and their finite (indices, size) vectors."""
    for indices, table, rows, dtype in _locate_rows(sources):
        with np.errstate(over="ignore"):
            vectors = np.asarray(np.ascontiguousarray(table[rows]).view(dtype), np.float32)
        is_finite = np.isfinite(vectors).all(1)
        yield (indices, vectors) if is_finite.all() else (indices[is_finite], vectors[is_finite])


def _locate_rows(sources: SourceBatch) -> Iterator[_FileRows]:
    has_options = np.array([options is not None for options in sources.options])[sources.option_indices]
    is_plain = np.isnan(sources.ends) & ~has_options
    for kind, locate in (("ark", _locate_in_archive), ("row", _locate_in_table)):
        candidates = np.flatnonzero(is_plain & (sources.kinds == KINDS.index(kind)))
        candidates = candidates[np.argsort(sources.location_indices[candidates], kind="stable")]
        for indices in np.split(
            candidates, np.flatnonzero(np.diff(sources.location_indices[candidates])) + 1
        ):
            if len(indices) >= MIN_BULK_COUNT and not is_url(location := sources[indices[0]].location):
                with suppress(BadRecording, UserError, OSError):
                    yield from locate(location, indices, sources.offsets[indices])


def _locate_in_table(location: str, indices: np.ndarray, offsets: np.ndarray) -> Iterator[_FileRows]:
    from rkhs_dask.corpus.vector_files import read_rows  # polars is slow to import

    is_inside = offsets < len(table := read_rows(Path(location)))
    yield _FileRows(indices[is_inside], table, offsets[is_inside], table.dtype)


def _locate_in_archive(location: str, indices: np.ndarray, offsets: np.ndarray) -> Iterator[_FileRows]:
    """Take the entries whose header is the same as the first one's."""
    if not (layout := plain_vector(Source(location, "ark", offset=int(offsets[0])))):
        return
    (header_size, vector_size, dtype), content = layout, np.memmap(location, np.uint8, "r")
    is_inside = offsets <= len(content) - header_size - vector_size
    indices, offsets = indices[is_inside], offsets[is_inside]
    headers = sliding_window_view(content, header_size)[offsets]
    is_same = (headers == headers[:1]).all(1)
    table = sliding_window_view(content, vector_size)
    yield _FileRows(indices[is_same], table, offsets[is_same] + header_size, dtype)
