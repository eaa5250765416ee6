"""The stages `transform`, `representers`, `gmm` and `moments`: learning from a sample of background frames.

A large sample stays on the workers in blocks, and the driver iterates over them. A small one is one task.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from rkhs_dask.config.system_spec import Part
from rkhs_dask.engine.tasks import Graph, Ref, Stage, load_arrays
from rkhs_dask.mappings.blocks import Block, Blocks, Learner
from rkhs_dask.mappings.transform import transformed_sample
from rkhs_dask.pipeline.cache.selection import Selection
from rkhs_dask.pipeline.experiment.background import check_background
from rkhs_dask.pipeline.sharding import Layout, find_parts
from rkhs_dask.pipeline.stages.frames import Frames
from rkhs_dask.storage.store import Entry

if TYPE_CHECKING:
    from rkhs_dask.engine.iteration import Iteration

VERSION = 1
BLOCK_FRAMES, MAX_BLOCKS = 131_072, 32
"""A block of fewer frames is not worth a task at every step."""
OVERSAMPLING = 32
"""Shards are fair samples, so only the first are read: those with this many times the frames of a sample."""


@dataclass(frozen=True)
class _Sample:
    """The share `shares` of the frames of each row of `selection`."""

    selection: Selection
    shares: np.ndarray
    transform: Ref | None
    context: int
    seed: int

    def draw_block(self) -> Block:
        sequences = self.selection.iter_frames()
        return transformed_sample(
            sequences, self.shares, self.seed, self.context, load_arrays(self.transform)
        )


def add_learning(
    graph: Graph, part: Part, frames: Frames, layout: Layout, rows: np.ndarray, version: int
) -> list[Ref]:
    """Add the tasks that learn the state of `part` from `rows`, and return the entries that make it up.

    The transform always learns from the whole background. `version` is that of the learner's component.
    """
    if part.learner is None:
        return []
    check_background(part, frames.counts[rows])

    def add_learner(
        learner: Learner, position: int, rows: np.ndarray, transform: Ref | None, version: int
    ) -> Ref:
        speakers = layout.speakers[rows] if part.transform.balance_speakers else None
        samples, frame_count = _plan_samples(frames, learner, rows, speakers, transform)
        stage = Stage(learner.name, position, VERSION)
        if len(samples) == 1:
            return graph.add_task(stage, learn_in_task, learner, samples[0], version)
        return graph.add_task(
            stage._replace(runs="iteration"), learn_on_workers, learner, samples, frame_count, version
        )

    background = layout.background[frames.counts[layout.background] > 0]
    transform = (
        add_learner(part.transform_learner, 1, background, None, 0) if part.transform_learner else None
    )
    return [*filter(None, [transform]), add_learner(part.learner, 2, rows, transform, version)]


def _plan_samples(
    frames: Frames, learner: Learner, rows: np.ndarray, speakers: np.ndarray | None, transform: Ref | None
) -> tuple[list[_Sample], int]:
    """Return a sample for each block, and their total frames. With `speakers` (rows,), those are balanced."""
    counts = frames.counts[rows]
    weights = counts if speakers is None else np.bincount(speakers)[speakers] ** -0.5
    shards = np.unique(
        find_parts(frames.shards.get_starts(frames.extractor.costly), rows), return_inverse=True
    )[1]
    shard_count = shards[np.cumsum(counts) - counts < OVERSAMPLING * learner.wanted].max() + 1
    rows, counts, weights, shards = (
        values[shards < shard_count] for values in (rows, counts, weights, shards)
    )
    frame_count = min(int(counts.sum()), learner.wanted)
    shares = _compute_shares(counts, weights, frame_count)
    block_count = int(np.clip(round(frame_count / BLOCK_FRAMES), 1, min(MAX_BLOCKS, shard_count)))
    samples = [
        _Sample(frames.table.select(rows[mask]), shares[mask], transform, learner.context, seed)
        for seed, mask in enumerate(shards % block_count == np.arange(block_count)[:, None])
    ]
    return samples, frame_count


def _compute_shares(counts: np.ndarray, weights: np.ndarray, frame_count: int) -> np.ndarray:
    """Return the share of its `counts` frames that each row gives. What a short one lacks, the others add."""
    is_full = np.zeros(len(counts), bool)
    while not is_full.all():
        shares = weights / counts * (frame_count - counts[is_full].sum()) / weights[~is_full].sum()
        if not (shares[~is_full] >= 1).any():
            return np.where(is_full, 1.0, shares)
        is_full |= shares >= 1
    return np.ones(len(counts))


def learn_in_task(learner: Learner, sample: _Sample, _version: int) -> Entry:
    """Learn from one block, on one worker."""
    return Entry(learner.learn(Blocks.of(sample.draw_block())))


def learn_on_workers(
    iteration: Iteration, learner: Learner, samples: list[_Sample], frame_count: int, _version: int
) -> Entry:
    """Learn in the driver, from blocks that the workers draw and keep."""
    blocks = iteration.persist([partial(_Sample.draw_block, sample) for sample in samples])
    return Entry(learner.learn(_RemoteBlocks(blocks, frame_count, iteration)))


class _RemoteBlocks(Blocks):
    def __init__(self, blocks: list[Any], frame_count: int, iteration: Iteration) -> None:
        super().__init__(blocks, frame_count)
        self._iteration = iteration

    def map(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        return self._iteration.map(function, self.blocks, *args)

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        return self._iteration.gather(self._iteration.persist([partial(function, *args)]))[0]
