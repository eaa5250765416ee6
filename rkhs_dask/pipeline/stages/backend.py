"""The stage `backend`: fitting the back end to the background's vectors, once for each pool."""

from collections.abc import Mapping

import numpy as np

from rkhs_dask.backends.base import BackEnd
from rkhs_dask.backends.normalisation import Normalisation
from rkhs_dask.config.system_spec import SystemSpec
from rkhs_dask.engine.tasks import Graph, Ref, Stage, load_arrays
from rkhs_dask.engine.worker_state import Lazy
from rkhs_dask.inference.system import Scorer
from rkhs_dask.pipeline.cache.joined_vectors import ItemSelection, JoinedSelection
from rkhs_dask.precision import in_bytes, widened
from rkhs_dask.settings import Arrays
from rkhs_dask.storage.store import Entry

STAGE = Stage("backend", 6, 2)


def add_backend(
    graph: Graph, spec: SystemSpec, background: ItemSelection, speakers: np.ndarray, is_labelled: np.ndarray
) -> Lazy[Arrays]:
    """Add the task that fits the back end, and return its state. The last two are by row of `background`."""
    backend, labels = spec.backend, np.where(is_labelled, speakers, -1 - speakers)
    is_rounded = spec.rounds(len(labels))
    state = graph.add_task(STAGE, fit_rounded if is_rounded else fit_backend, backend, background, labels)
    if not backend.keeps_background:
        return Lazy(load_arrays, state)
    return Lazy(_load_with_background, state, None if is_rounded else background, speakers)


def fit_backend(backend: BackEnd, background: ItemSelection, speakers: np.ndarray) -> Entry:
    """Return what `backend` learns from the vectors `background`."""
    return Entry(backend.fit(np.asarray(background.load()), speakers))


def fit_rounded(backend: BackEnd, background: JoinedSelection, speakers: np.ndarray) -> Entry:
    """Return the vectors `background` in 8 bits, with what a `compact` back end learns from them."""
    rounded: Arrays = {}
    start = 0
    for block in background.iter_blocks():
        for name, values in in_bytes(block).items():
            if name not in rounded:
                rounded[name] = np.empty((len(speakers), values.shape[1]), values.dtype)
            rounded[name][start : start + len(block)] = values
        start += len(block)
    return Entry(rounded | (backend.fit(widened(rounded)["vectors"], speakers) if backend.compact else {}))


def describe_scorer(spec: SystemSpec, groups: Mapping[str, Lazy[Arrays]], normalises: bool) -> Lazy[Scorer]:
    """Describe a `Scorer` with only `groups` of arrays, and with the norm only if it `normalises`."""
    groups = {name: Lazy(_load_widened, group) if spec.compact else group for name, group in groups.items()}
    return Lazy(_create_scorer, spec.backend, spec.norm if normalises else Normalisation(), groups)


def _create_scorer(backend: BackEnd, norm: Normalisation, groups: Mapping[str, Lazy[Arrays]]) -> Scorer:
    """Enrollment and normalisation share one copy of the back end's state."""
    return Scorer(
        backend, norm, lambda name: groups[name].get() if name == "scorer" else groups[name].build()
    )


def _load_widened(group: Lazy[Arrays]) -> Arrays:
    return widened(group.build())


def _load_with_background(state: Ref, background: ItemSelection | None, speakers: np.ndarray) -> Arrays:
    vectors = {} if background is None else {"vectors": np.asarray(background.load())}
    return load_arrays(state) | vectors | {"speakers": speakers}
