"""Reading some rows' frames or vectors from the packs that hold them, wherever those are."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from rkhs_dask.backends.base import Items
from rkhs_dask.engine.tasks import Keyed, Ref
from rkhs_dask.mappings.blocks import grouped
from rkhs_dask.precision import ByteFrames, StoredFrames
from rkhs_dask.storage.inline import decode_array
from rkhs_dask.storage.keys import digest
from rkhs_dask.storage.store import Entry

BLOCK_VALUES, MIN_BLOCK_ROWS = 1 << 23, 512
"""The size of a block of vectors, for work that does not need all at once."""


@dataclass(frozen=True, eq=False)
class Selection(Keyed):
    """Some rows of a `PackedTable`. Its `key` depends on their content, and not on the packs."""

    key: str
    refs: list[Ref]
    ref_indices: np.ndarray
    """For each row, its pack among `refs`."""
    offsets: np.ndarray
    """For each row, its index in that pack."""
    vector_size: int
    """0 if the rows are frames."""

    def __len__(self) -> int:
        return len(self.offsets)

    def load(self) -> Items:
        """Return the rows in order, as float32: a (rows, vector_size) matrix, or a list of frames."""
        if not self.vector_size:
            return list(map(np.asarray, self.iter_frames()))
        return self.load_into(np.empty((len(self), self.vector_size), np.float32))

    def load_into(self, output: np.ndarray) -> np.ndarray:
        """Write the vectors into `output` (rows, vector_size), and return it."""
        for indices in grouped(self.ref_indices):
            entry, offsets = self.refs[self.ref_indices[indices[0]]].load(), self.offsets[indices]
            if (vectors := entry.arrays.get("vectors")) is None:  # precomputed embeddings are single frames
                vectors, offsets = entry.arrays["frames"], _get_bounds(entry, "counts")[offsets]
            output[_as_slice(indices)] = vectors[_as_slice(offsets)]
        return output

    def iter_frames(self) -> Iterator[StoredFrames]:
        """Yield each row's frames in order, leaving those in bytes as they are. Each pack is read once."""
        return self._iter_rows(_take_frames)

    def iter_spans(self) -> Iterator[np.ndarray]:
        """Yield each row's `Speech.spans` in order. They are empty where the extractor gives no times."""
        return self._iter_rows(_take_spans)

    def split_blocks(self, row_count: int = 0) -> list[Selection]:
        """Split into consecutive blocks of `row_count` rows, by default of about BLOCK_VALUES values."""
        row_count = row_count or count_block_rows(self.vector_size)
        blocks = (slice(start, start + row_count) for start in range(0, len(self), row_count))
        return [
            replace(self, ref_indices=self.ref_indices[block], offsets=self.offsets[block])
            for block in blocks
        ]

    def _iter_rows[Row](self, take_rows: Callable[[Entry, np.ndarray], list[Row]]) -> Iterator[Row]:
        loaded: dict[int, Row] = {}
        for index, ref_index in enumerate(self.ref_indices.tolist()):
            if index not in loaded:
                indices = np.flatnonzero(self.ref_indices == ref_index)
                rows = take_rows(self.refs[ref_index].load(), self.offsets[indices])
                loaded |= zip(indices.tolist(), rows, strict=True)
            yield loaded.pop(index)


def count_block_rows(vector_size: int) -> int:
    """Return the number of rows in a block of vectors of `vector_size` values."""
    return max(MIN_BLOCK_ROWS, BLOCK_VALUES // vector_size)


def _as_slice(indices: np.ndarray) -> np.ndarray | slice:
    """Return a slice if `indices` are consecutive, since that spares a copy."""
    return slice(indices[0], indices[-1] + 1) if (np.diff(indices) == 1).all() else indices


def _get_bounds(entry: Entry, counts_name: str) -> np.ndarray:
    return np.r_[0, decode_array(entry.attributes[counts_name]).cumsum()]


def _take_frames(entry: Entry, offsets: np.ndarray) -> list[StoredFrames]:
    bounds = _get_bounds(entry, "counts")
    # A view would keep the whole pack alive, which is a waste when little of it is selected.
    take = np.copy if 2 * len(offsets) < len(bounds) else np.asarray
    limits = zip(bounds[offsets].tolist(), bounds[offsets + 1].tolist(), strict=True)
    rows = [take(entry.arrays["frames"][start:stop]) for start, stop in limits]
    if "ranges" in entry.arrays:
        ranges = entry.arrays["ranges"][np.cumsum(np.diff(bounds) > 0)[offsets] - 1]
        return list(map(ByteFrames, rows, ranges, strict=True))
    return [frames if frames.dtype == np.int8 else frames.astype(np.float32, copy=False) for frames in rows]


def _take_spans(entry: Entry, offsets: np.ndarray) -> list[np.ndarray]:
    bounds, spans = _get_bounds(entry, "span_counts"), entry.arrays.get("spans", np.zeros((0, 3), np.float32))
    return [spans[bounds[offset] : bounds[offset + 1]] for offset in offsets.tolist()]


@dataclass(frozen=True)
class PackedTable:
    """One producer's frames or vectors by row. Only the packs that are selected from become tasks."""

    producer_key: str
    row_keys: np.ndarray
    pack_ids: np.ndarray
    offsets: np.ndarray
    get_pack: Callable[[int], Ref]
    vector_size: int = 0

    def select(self, rows: np.ndarray) -> Selection:
        """Return where `rows`, which must all have frames, are stored, in a form that a worker can read."""
        pack_ids = self.pack_ids[rows]
        is_used = np.bincount(pack_ids) > 0
        refs = list(map(self.get_pack, np.flatnonzero(is_used).tolist()))
        ref_indices = (is_used.cumsum() - 1).astype(np.min_scalar_type(len(refs)))[pack_ids]
        key = digest([self.producer_key, self.row_keys.take(rows, axis=0)])
        return Selection(key, refs, ref_indices, self.offsets[rows], self.vector_size)
