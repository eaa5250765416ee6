"""The stage `norm`: the mean and deviation of each model's and each test's scores on the cohort."""

import numpy as np

from rkhs_dask.engine.tasks import Graph, Ref, Stage
from rkhs_dask.engine.worker_state import Lazy
from rkhs_dask.inference.system import Scorer
from rkhs_dask.pipeline.cache.joined_vectors import ItemSelection
from rkhs_dask.settings import Arrays
from rkhs_dask.storage.store import Entry

STAGE = Stage("norm", 11, 2)


def add_model_statistics(graph: Graph, scorer: Lazy[Scorer], models: Ref) -> Ref:
    """Add the task for one block of `models`."""
    return graph.add_task(STAGE, compute_model_statistics, scorer, models)


def add_test_statistics(graph: Graph, scorer: Lazy[Scorer], tests: ItemSelection) -> Ref:
    """Add the task for one block of `tests`."""
    return graph.add_task(STAGE, compute_test_statistics, scorer, tests)


def compute_model_statistics(scorer: Lazy[Scorer], models: Ref) -> Entry:
    """Return (models, 2) `statistics`."""
    return Entry({"statistics": scorer.get().model_statistics(models.load().arrays["models"])})


def compute_test_statistics(scorer: Lazy[Scorer], tests: ItemSelection) -> Entry:
    """Return (tests, 2) `statistics`."""
    return Entry({"statistics": scorer.get().test_statistics(tests.load())})


def load_cohort(cohort: ItemSelection) -> Arrays:
    """Read the vectors of `cohort`, or its frames with each recording's start."""
    items = cohort.load()
    if items[0].ndim == 1:
        return {"vectors": np.asarray(items)}
    return {"frames": np.concatenate(items), "starts": np.cumsum([len(frames) for frames in items])[:-1]}
