"""The stages of one system, joined in the order of the data, up to a scorer for each pool."""

from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from rkhs_dask.config.system_spec import Part, SystemSpec
from rkhs_dask.engine.tasks import Graph, Ref, load_arrays
from rkhs_dask.engine.worker_state import Lazy
from rkhs_dask.inference.system import Scorer
from rkhs_dask.pipeline.cache.joined_vectors import ItemTable, JoinedTable
from rkhs_dask.pipeline.cache.selection import PackedTable
from rkhs_dask.pipeline.experiment.background import Background, check_background
from rkhs_dask.pipeline.sharding import Layout
from rkhs_dask.pipeline.stages import backend, learning, mapping, models, norm, projection, vectors
from rkhs_dask.pipeline.stages.frames import Frames
from rkhs_dask.settings import Arrays


class SystemGraph:
    """Adds the tasks of the system `spec` to `graph` as they are needed. `frames` is by part."""

    def __init__(self, graph: Graph, spec: SystemSpec, layout: Layout, frames: Sequence[Frames]) -> None:
        self.graph, self.spec, self.layout = graph, spec, layout
        self._parts = list(zip(spec.parts.values(), frames, strict=True))
        self.is_good = np.logical_and.reduce([part_frames.counts > 0 for part_frames in frames])
        """By row, whether every part has frames."""
        self.background = Background(layout, spec, self.is_good)
        for part, part_frames in self._parts if spec.needs_background else ():
            check_background(part, part_frames.counts[self.background.get_rows("all")])
        self.get_scorer, self._get_group = cache(self._describe_scorer), cache(self._describe_group)

    @cached_property
    def items(self) -> ItemTable:
        """What the back end takes, by row: joined vectors, or frames."""
        if not self.spec.mapped_parts:
            return self._parts[0][1].table
        parts = zip(self.spec.mapped_parts, self._mappings, strict=True)
        return JoinedTable([(table, part.projection, state) for part, (_, table, state) in parts])

    def describe_state(self) -> dict[str, Lazy[Arrays]]:
        """Return every group of arrays of the fitted `System`, by name."""
        groups = {
            f"{index}/extractor": Lazy(load_arrays, frames.state)
            for index, (_, frames) in enumerate(self._parts)
            if frames.state
        }
        for index, (mapping_state, _, projection_state) in enumerate(self._mappings):
            groups[f"{index}/mapping"] = Lazy(load_arrays, *mapping_state)
            groups[f"{index}/projection"] = Lazy(load_arrays, projection_state)
        pools, sides = set(self.background.pools.values()), self.spec.norm.sides
        names = [
            "scorer",
            "speakers",
            *["recordings"] * ("z" in sides or len(pools) > 1),
            *["models"] * ("t" in sides),
        ]
        return groups | {f"{pool}/{name}": self._get_group(pool, name) for pool in pools for name in names}

    @cached_property
    def _mappings(self) -> list[tuple[list[Ref], PackedTable, Ref | None]]:
        """For each part: the state of its mapping, its vectors, and the state of its projection."""
        return [self._add_part(*pair) for pair in self._parts if self.spec.mapped_parts]

    def _add_part(self, part: Part, frames: Frames) -> tuple[list[Ref], PackedTable, Ref | None]:
        graph, layout, has_frames = self.graph, self.layout, frames.counts > 0
        rows = layout.background[has_frames[layout.background]]
        state = learning.add_learning(graph, part, frames, layout, rows, part.mapping.version)
        table = mapping.add_mapping(graph, part, state, frames)
        table = vectors.add_gathering(
            graph, table, layout.shards.groups, has_frames, part.mapping.vector_type
        )
        rows = layout.get_background_rows(self.spec.background.augment)
        return (
            state,
            table,
            projection.add_projection(graph, part.projection, table, rows[has_frames[rows]], layout.speakers),
        )

    def _describe_scorer(self, pool: str, operation: str) -> Lazy[Scorer]:
        """`operation` is `enroll`, `score`, or the side `z` or `t` of the cohort statistics."""
        names = {"z": ["recordings", "speakers"], "t": ["models", "speakers"]}.get(operation, [])
        normalises = bool(names)
        if (
            operation == "enroll"
            or self.spec.backend.scores_with_state
            or (normalises and self.background.has_implicit_cohort)
        ):
            names.append("scorer")
        return backend.describe_scorer(
            self.spec, {name: self._get_group(pool, name) for name in names}, normalises
        )

    def _describe_group(self, pool: str, name: str) -> Lazy[Arrays]:
        spec, speakers, get_cohort_rows = self.spec, self.layout.speakers, self.background.get_cohort_rows
        if name == "speakers":
            return Lazy(dict, {side: speakers[get_cohort_rows(pool, side)] for side in spec.norm.sides})
        if name in ("recordings", "models") and self.background.has_implicit_cohort:
            return Lazy(load_arrays)
        if name == "recordings":
            return Lazy(norm.load_cohort, self.items.select(get_cohort_rows(pool, "z")))
        if name == "models":
            block_size = models.get_block_size(len(rows := get_cohort_rows(pool, "t")), spec)
            return models.add_cohort(
                self.graph, self.get_scorer(pool, "enroll"), self.items, rows, speakers, block_size
            )
        if spec.backend.background_limit:
            rows = self.background.get_training_rows(pool)
            return backend.add_backend(
                self.graph, spec, self.items.select(rows), speakers[rows], self.layout.is_labelled[rows]
            )
        if spec.backend.takes_frames:
            rows = self.background.get_rows(pool)
            return Lazy(
                load_arrays,
                *learning.add_learning(self.graph, *self._parts[0], self.layout, rows, spec.backend.version),
            )
        return Lazy(load_arrays)
