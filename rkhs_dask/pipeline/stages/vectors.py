"""The stage `vectors`: gathering a group's vectors into one entry, where they are spread over many packs."""

from dataclasses import replace
from functools import cache

import numpy as np

from rkhs_dask.engine.tasks import Graph, Ref, Stage
from rkhs_dask.pipeline.cache.selection import PackedTable, Selection
from rkhs_dask.pipeline.sharding import find_parts
from rkhs_dask.storage.store import Entry

STAGE = Stage("vectors", 4, 3, runs="bag")
MAX_PACKS_PER_GROUP = 8
"""With more on average, reading a group's vectors pack by pack would take too many requests."""


def add_gathering(
    graph: Graph, vectors: PackedTable, group_starts: np.ndarray, is_good: np.ndarray, dtype: type
) -> PackedTable:
    """Return the rows of `vectors` that the mask `is_good` selects, in entries of a useful size."""
    rows = np.flatnonzero(is_good)
    groups, pack_ids = find_parts(group_starts, rows), vectors.pack_ids[rows]
    pairs = (groups << 32) + pack_ids
    if len(np.unique(pairs[np.diff(pairs, prepend=-1) != 0])) <= MAX_PACKS_PER_GROUP * len(group_starts):
        return vectors
    bounds = np.searchsorted(groups, np.arange(len(group_starts) + 1))
    group_ids, offsets = np.full((2, len(is_good)), -1, np.int32)
    group_ids[rows], offsets[rows] = groups, np.arange(len(rows)) - bounds[groups]

    @cache
    def get_group(group: int) -> Ref:
        return graph.add_task(
            STAGE, gather_group, vectors.select(rows[bounds[group] : bounds[group + 1]]), dtype
        )

    return replace(vectors, pack_ids=group_ids, offsets=offsets, get_pack=get_group)


def gather_group(vectors: Selection, dtype: type) -> Entry:
    """Return the (rows, size) `vectors` of a selection, in `dtype`."""
    return Entry({"vectors": vectors.load_into(np.empty((len(vectors), vectors.vector_size), dtype))})
