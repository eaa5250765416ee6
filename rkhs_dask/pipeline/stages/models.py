"""The stages `models` and `cohort`: enrolling the trials' speakers, and the background's for T-norm."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from rkhs_dask.config.system_spec import SystemSpec
from rkhs_dask.engine.tasks import Graph, Ref, Stage
from rkhs_dask.engine.worker_state import Lazy
from rkhs_dask.inference.system import Scorer
from rkhs_dask.pipeline.cache.joined_vectors import ItemSelection, ItemTable
from rkhs_dask.pipeline.sharding import GROUP_EMBEDDINGS
from rkhs_dask.settings import Arrays
from rkhs_dask.storage.store import Entry

COHORT, MODELS = Stage("cohort", 7), Stage("models", 8, 2)
MAX_CHEAP_SIZE = 1024


def get_block_size(model_count: int, spec: SystemSpec) -> int:
    """Return how many of `model_count` models one task enrolls."""
    is_cheap = 0 < spec.size() <= MAX_CHEAP_SIZE and not spec.backend.keeps_background
    return GROUP_EMBEDDINGS if is_cheap else 64 if model_count <= 2048 else 256


def add_models(graph: Graph, scorer: Lazy[Scorer], items: ItemSelection, row_counts: np.ndarray) -> Ref:
    """Add the task that enrolls one block of models. Each takes the next of `row_counts` rows of `items`."""
    return graph.add_task(MODELS, enroll_models, scorer, items, row_counts, None)


def add_cohort(
    graph: Graph,
    scorer: Lazy[Scorer],
    items: ItemTable,
    rows: np.ndarray,
    speakers: np.ndarray,
    block_size: int,
) -> Lazy[Arrays]:
    """Add the tasks that enroll each of `rows` alone, `block_size` in a task. `speakers` is by row."""
    refs = [
        graph.add_task(
            COHORT,
            enroll_models,
            scorer,
            items.select(block),
            np.ones(len(block), int),
            speakers[block].tolist(),
        )
        for block in np.array_split(rows, math.ceil(len(rows) / block_size))
    ]
    return Lazy(_load_models, refs)


def enroll_models(
    scorer: Lazy[Scorer], items: ItemSelection, row_counts: np.ndarray, speakers: list[int] | None
) -> Entry:
    """Return a row of `models` for each of `row_counts`."""
    loaded = items.load()
    if isinstance(loaded, np.ndarray) and (row_counts == row_counts[0]).all():
        models: Any = loaded.reshape(len(row_counts), row_counts[0], -1)
    else:
        models = [loaded[start:stop] for start, stop in pairwise([0, *row_counts.cumsum().tolist()])]
    return Entry({"models": scorer.get().enrol(models, speakers)})


def _load_models(blocks: list[Ref]) -> Arrays:
    return {"models": np.concatenate([block.load().arrays["models"] for block in blocks])}
