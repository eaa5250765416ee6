"""The stage `mapping`: a Dask bag that turns the frames of each uncached row into one vector."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from rkhs_dask.config.system_spec import Part
from rkhs_dask.engine.tasks import Graph, Ref, Stage, Task, load_arrays
from rkhs_dask.engine.worker_state import Lazy
from rkhs_dask.extractors.precomputed import Precomputed
from rkhs_dask.inference.system import Mapper
from rkhs_dask.mappings.base import Mapping
from rkhs_dask.mappings.mean import FrameMean
from rkhs_dask.pipeline.cache.packs import PackIndex, describe_pack, split_packs
from rkhs_dask.pipeline.cache.selection import PackedTable, Selection
from rkhs_dask.pipeline.sharding import find_parts
from rkhs_dask.pipeline.stages.frames import Frames, estimate_costs
from rkhs_dask.storage.keys import digest
from rkhs_dask.storage.permissions import intersect_access
from rkhs_dask.storage.store import Entry

STAGE = Stage("mapping", 3, 3, runs="bag")


def add_mapping(graph: Graph, part: Part, state: Sequence[Ref], frames: Frames) -> PackedTable:
    """Return the vectors of `part`, whose learned arrays are `state`, for the rows that have `frames`."""
    is_embedding = isinstance(part.extractor, Precomputed) and part.extractor.input_embeddings
    if is_embedding and type(part.mapping) is FrameMean:  # the mean of one frame is that frame
        return replace(frames.table, vector_size=part.size)
    mapper = Lazy(_create_mapper, part.mapping, list(state))
    producer_key = digest([STAGE.version, mapper.key, frames.index.producer_key])
    access = intersect_access(ref.store.folder.access for ref in state)
    index = PackIndex(graph, STAGE, producer_key, frames.index.row_keys, frames.rows.access_codes, access)

    missing = index.find_missing(frames.counts > 0)
    _, first_indices, pack_numbers = np.unique(
        frames.table.pack_ids[missing], return_index=True, return_inverse=True
    )
    pools, pack_starts = find_parts(frames.shards.pools, missing), first_indices[pack_numbers]
    order = np.lexsort([pack_starts, pools])  # so that each pack of frames is read once
    costs, limit = estimate_costs(frames.rows.seconds[missing[order]], frames.shards, is_expensive=False)
    packs = split_packs(missing[order], costs, pack_starts[order], pools[order], limit)
    planned_rows = {index.add_pack(rows): rows for rows in packs}

    @cache
    def get_pack(pack_id: int) -> Ref:
        ref = index.get_ref(pack_id)
        if (rows := planned_rows.get(pack_id)) is not None:
            selection, seconds = frames.table.select(rows), float(frames.rows.seconds[rows].sum())
            args = (mapper, selection, index.row_keys.keys[rows])
            task = Task(STAGE, ref.store, [ref.key], map_pack, args, [*mapper.refs, *selection.refs], seconds)
            ref = replace(ref, producer=task)
        return graph.add_entry(STAGE, ref)

    return PackedTable(producer_key, index.row_keys.keys, *index.locate_rows(), get_pack, part.size)


def map_pack(mapper: Lazy[Mapper], frames: Selection, keys: np.ndarray) -> Entry:
    """Return a pack of (rows, size) `vectors` for the rows `frames`, whose content keys are `keys`."""
    vectors = mapper.get()(list(frames.iter_frames()))
    return Entry({"vectors": vectors}, describe_pack(keys) | {"note": mapper.get().note})


def _create_mapper(mapping: Mapping, state: list[Ref]) -> Mapper:
    return Mapper(mapping, load_arrays(*state))
