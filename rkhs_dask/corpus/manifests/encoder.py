"""Dictionary encoding of text columns that arrive in blocks."""

import numpy as np
import polars as pl

from rkhs_dask.corpus.records import Column


class ColumnEncoder:
    """Builds a `Column` from blocks of strings, and holds each distinct string once.

    Strings are identified by their 64-bit hashes: two of a million collide with a probability of 3e-8.
    Sorting and merging hashes reads memory in order, so it is several times faster than a hash table.
    """

    def __init__(self) -> None:
        self._hashes = np.empty(0, np.uint64)
        """Of the distinct strings, ascending."""
        self._ids = np.empty(0, np.int32)
        """For each of `_hashes`, a number that later blocks do not change."""
        self._name_blocks = [pl.Series(dtype=pl.String)]
        self._id_blocks: list[np.ndarray] = []
        self._pending: list[pl.Series] = []

    def append(self, values: pl.Series) -> None:
        """Add a row for each of the non-null strings `values`."""
        self._pending.append(values)
        # A merge copies `_hashes`, so the rows per merge grow with its length.
        if 2 * sum(map(len, self._pending)) > len(self._hashes):
            self._merge_pending()

    def _merge_pending(self) -> None:
        if not any(map(len, self._pending)):
            return
        values, self._pending = pl.concat(self._pending, rechunk=False), []
        # Models and labels mostly come in runs, of which only the first row is looked up.
        hashes = values.hash().to_numpy()
        starts = np.flatnonzero(np.r_[True, hashes[1:] != hashes[:-1]])
        distinct, inverse = np.unique(hashes[starts], return_inverse=True)
        rows = np.empty(len(distinct), np.int64)
        rows[inverse] = starts

        indices = self._hashes.searchsorted(distinct)
        ids, is_new = np.empty(len(distinct), np.int32), np.ones(len(distinct), bool)
        if known_count := len(self._hashes):
            ids, is_new = (
                self._ids.take(indices, mode="clip"),
                self._hashes.take(indices, mode="clip") != distinct,
            )
        if len(new := np.flatnonzero(is_new)):
            ids[new] = np.arange(known_count, known_count + len(new))
            self._hashes = np.insert(self._hashes, indices[new], distinct[new])
            self._ids = np.insert(self._ids, indices[new], ids[new])
            self._name_blocks.append(values.gather(rows[new]) + "")  # a copy, which frees the block's buffers
        ids = ids.astype(np.min_scalar_type(len(self._hashes)))
        self._id_blocks.append(ids[inverse].repeat(np.diff(starts, append=len(values))))

    def to_column(self) -> Column:
        """Return all rows. Names are sorted, so files with the same ids get the same codes."""
        self._merge_pending()
        names = pl.concat([block.alias("name") for block in self._name_blocks], rechunk=True).sort()
        code_by_id = np.empty(len(names), np.int32)
        code_by_id[self._ids] = names.hash().to_numpy().argsort()
        codes, start = np.empty(sum(map(len, self._id_blocks)), np.int32), 0
        for ids in self._id_blocks:
            code_by_id.take(ids, out=codes[start : start + len(ids)], mode="clip")
            start += len(ids)
        return Column(names, codes)
