"""The stages `trials` and `scores`: cutting a trial list into tiles, scoring each, and gathering them."""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from rkhs_dask.backends.normalisation import normalised
from rkhs_dask.calibration.scored import REJECT
from rkhs_dask.engine.tasks import Ref, Stage
from rkhs_dask.engine.worker_state import Lazy
from rkhs_dask.errors import UserError
from rkhs_dask.inference.system import Scorer
from rkhs_dask.mappings.blocks import grouped
from rkhs_dask.pipeline.cache.joined_vectors import ItemSelection
from rkhs_dask.pipeline.experiment.system_graph import SystemGraph
from rkhs_dask.pipeline.experiment.trial_rows import TrialRows
from rkhs_dask.pipeline.sharding import find_parts
from rkhs_dask.pipeline.stages import models, norm
from rkhs_dask.settings import Arrays
from rkhs_dask.storage.keys import digest
from rkhs_dask.storage.store import Entry

TRIALS, SCORES = Stage("trials", 9, 3, runs="driver"), Stage("scores", 10, 2)
"""A tile's pairs go through the store, since a long list would make too large a graph."""
MAX_TEST_BLOCKS, TRIALS_PER_READ, TEST_BLOCK_BYTES = 16, 64, 400e6
"""Every block of tests may have to read all models. So a list gets only as many blocks as let a model serve
TRIALS_PER_READ trials each time that it is read, unless memory calls for more."""


class _Tile(NamedTuple):
    """The trials of one block of tests against the models of one pool."""

    trial_indices: np.ndarray
    scores: Ref


class _Statistics(NamedTuple):
    """The cohort statistics of one pool's models, or of its tests."""

    refs: list[Ref]
    rows: np.ndarray
    """By model or test, its row in the concatenated entries."""
    codes: np.ndarray
    """By trial, its model or test."""


class Scores:
    """The tasks that score `trials` with `system`. Systems that cut a list alike share `index_arrays`."""

    def __init__(self, system: SystemGraph, trials: TrialRows, index_arrays: dict[str, np.ndarray]) -> None:
        self._system, self._trials, self._index_arrays = system, trials, index_arrays
        self._enrollments = trials.enrollments.filter_rows(system.is_good)
        genders: dict[str, list[str]] = {}
        for gender, pool in system.background.pools.items():
            genders.setdefault(pool, []).append("" if gender == "all" else gender)
        members = {
            pool: np.flatnonzero(
                np.isin(trials.model_genders, pool_genders) & (self._enrollments.row_counts > 0)
            )
            for pool, pool_genders in genders.items()
        }
        self._pools = [self._add_pool(pool, codes) for pool, codes in members.items() if len(codes)]

    @property
    def refs(self) -> list[Ref]:
        """The entries that `load` reads."""
        scores = [tile.scores for tiles, _ in self._pools for tile in tiles]
        return scores + [ref for _, sides in self._pools for side in sides for ref in side.refs]

    def load(self) -> np.ndarray:
        """Return the normalised (trials,) scores, with REJECT for the trials of bad recordings."""
        scores = np.full(len(self._trials.model), REJECT, np.float32)
        load_statistics = cache(
            lambda *refs: np.concatenate([ref.load().arrays["statistics"] for ref in refs])
        )
        for tiles, sides in self._pools:
            by_code = [load_statistics(*side.refs).take(side.rows, axis=0, mode="clip") for side in sides]
            for indices, ref in tiles:
                statistics = [
                    values.take(side.codes[indices], axis=0)
                    for values, side in zip(by_code, sides, strict=True)
                ]
                values = normalised(ref.load().arrays["scores"], statistics)
                if not np.isfinite(values).all():
                    raise UserError(
                        "some scores overflowed; lower `degree`, or look for extreme precomputed values"
                    )
                scores[indices] = np.maximum(values, REJECT / 2)
        return scores

    def _add_pool(self, pool: str, model_codes: np.ndarray) -> tuple[list[_Tile], list[_Statistics]]:
        system, trials, enrollments = self._system, self._trials, self._enrollments
        blocks: list[Ref] = []
        block_ids, block_offsets = np.full((2, len(trials.model_genders)), -1, np.int32)
        for codes in self._split_models(model_codes):
            block_ids[codes], block_offsets[codes] = len(blocks), np.arange(len(codes))
            items = system.items.select(enrollments.get_rows(codes))
            blocks.append(
                models.add_models(
                    system.graph, system.get_scorer(pool, "enroll"), items, enrollments.row_counts[codes]
                )
            )

        is_scored = (block_ids >= 0)[trials.model] & system.is_good[trials.test_rows][trials.test]
        test_blocks, tiles = self._split_tests(np.count_nonzero(is_scored) / len(model_codes)), []
        trial_blocks = (test_blocks + 1).astype(np.min_scalar_type(test_blocks.max() + 1))[
            trials.test
        ] * is_scored
        tested_rows = []
        for block in np.unique(test_blocks) + 1:
            if not len(indices := np.flatnonzero(trial_blocks == block).astype(np.int32)):
                continue
            model_blocks = block_ids.astype(np.min_scalar_type(len(blocks)))[trials.model[indices]]
            by_block = np.argsort(model_blocks, kind="stable")
            indices, (used_blocks, block_column) = indices[by_block], _renumber(model_blocks[by_block])
            test_rows, test_column = _renumber(trials.test_rows[trials.test[indices]])
            tested_rows.append(test_rows)
            pairs = {
                "block_ends": np.bincount(block_column).cumsum(),
                "models": _narrow(block_offsets[trials.model[indices]]),
                "tests": _narrow(test_column),
            }
            tiles.append(
                self._add_tile(pool, indices, pairs, [blocks[index] for index in used_blocks], test_rows)
            )
        if not tiles or not (sides := system.spec.norm.sides):
            return tiles, []

        if (
            sides == "zt"
            and system.spec.backend.symmetric
            and (enrollments.row_counts[model_codes] == 1).all()
        ):
            # A recording then has the same statistics as a model and as a test.
            first_rows = enrollments.first_rows
            refs, positions = self._add_test_statistics(
                pool, np.concatenate([*tested_rows, first_rows[model_codes]])
            )
            row_sides = ((first_rows, trials.model), (trials.test_rows, trials.test))
            return tiles, [_Statistics(refs, positions[rows], codes) for rows, codes in row_sides]
        statistics = []
        if "z" in sides:
            sizes = np.bincount(block_ids[block_ids >= 0])
            refs = [
                norm.add_model_statistics(system.graph, system.get_scorer(pool, "z"), block)
                for block in blocks
            ]
            statistics.append(
                _Statistics(refs, (sizes.cumsum() - sizes)[block_ids] + block_offsets, trials.model)
            )
        if "t" in sides:
            refs, positions = self._add_test_statistics(pool, np.concatenate(tested_rows))
            statistics.append(_Statistics(refs, positions[trials.test_rows], trials.test))
        return tiles, statistics

    def _add_test_statistics(self, pool: str, rows: np.ndarray) -> tuple[list[Ref], np.ndarray]:
        """Add the tasks for `rows` as tests. Return their entries, and by row its position in those."""
        system, is_used = self._system, np.bincount(rows, minlength=len(self._system.is_good)) > 0
        rows, scorer = np.flatnonzero(is_used), system.get_scorer(pool, "t")
        runs = (system.items.select(rows[indices]) for indices in grouped(self._find_units(rows)))
        return [norm.add_test_statistics(system.graph, scorer, run) for run in runs], is_used.cumsum() - 1

    def _find_units(self, rows: np.ndarray) -> np.ndarray:
        """Return the group of each of `rows`; or where the back end takes frames, its shard."""
        shards = self._system.layout.shards
        return find_parts(shards.groups if self._system.spec.mapped_parts else shards.shards, rows)

    def _split_tests(self, trials_per_model: float) -> np.ndarray:
        """Return the (tests,) index of each test's block."""
        units, size = _renumber(self._find_units(self._trials.test_rows))[1], self._system.spec.size()
        if not size:
            return units
        useful_count = np.clip(trials_per_model // TRIALS_PER_READ, 2, MAX_TEST_BLOCKS)
        block_count = int(max(useful_count, np.ceil(4 * size * len(units) / TEST_BLOCK_BYTES)))
        return units.astype(np.int64) * block_count // (units.max() + 1)

    def _split_models(self, codes: np.ndarray) -> Iterator[np.ndarray]:
        """Yield blocks of the models `codes` whose rows lie together, so that a change touches few blocks."""
        block_size = models.get_block_size(len(codes), self._system.spec)
        first_rows = self._enrollments.first_rows[codes]
        order = np.argsort(first_rows.astype(np.int64) << 32 | codes)
        for indices in grouped(find_parts(self._system.layout.shards.groups, first_rows[order])):
            yield from np.array_split(codes[order[indices]], math.ceil(len(indices) / block_size))

    def _add_tile(
        self, pool: str, indices: np.ndarray, pairs: Arrays, blocks: list[Ref], test_rows: np.ndarray
    ) -> _Tile:
        """`pairs` has each trial's model in its block and its test, and where each block's trials end."""
        graph, scorer = self._system.graph, self._system.get_scorer(pool, "score")
        tests, trials = self._system.items.select(test_rows), graph.add_task(TRIALS, _store_pairs, pairs)
        indices = self._index_arrays.setdefault(digest(indices), indices)
        return _Tile(indices, graph.add_task(SCORES, score_tile, scorer, blocks, tests, trials))


def score_tile(scorer: Lazy[Scorer], blocks: list[Ref], tests: ItemSelection, trials: Ref) -> Entry:
    """Return the `scores` of one tile, with one of the `blocks` of models in memory at a time."""
    pairs, items = trials.load().arrays, tests.load()
    columns = (
        np.split(pairs[name].astype(np.intp), pairs["block_ends"][:-1]) for name in ("models", "tests")
    )
    scores = [
        scorer.get().score_pairs(block.load().arrays["models"], items, model_indices, test_indices)
        for block, model_indices, test_indices in zip(blocks, *columns, strict=True)
    ]
    return Entry({"scores": np.concatenate(scores, dtype=np.float32)})


def _store_pairs(pairs: Arrays) -> Entry:
    return Entry(pairs)


def _narrow(indices: np.ndarray) -> np.ndarray:
    return indices.astype(np.min_scalar_type(indices.max()))


def _renumber(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `np.unique(numbers, return_inverse=True)`, without a sort."""
    offsets = numbers - (lowest := numbers.min())
    is_used = np.bincount(offsets) > 0
    return np.flatnonzero(is_used) + lowest, (np.cumsum(is_used, dtype=np.int32) - 1)[offsets]
