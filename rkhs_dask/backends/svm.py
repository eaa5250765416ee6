"""The paper's back end: one linear SVM for each speaker."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from rkhs_dask.backends.base import Items, LinearBackEnd
from rkhs_dask.backends.membership import outstanding_speakers
from rkhs_dask.errors import UserError
from rkhs_dask.mappings.svm_solver import Impostors
from rkhs_dask.precision import kept_vectors
from rkhs_dask.settings import Arrays, Positive
from rkhs_dask.vector_math import unit_length

SHARED_GRAM_LIMIT = 4096
"""With more impostors than this, only the Gram matrix of each working set is formed."""
SAME_RECORDING = 0.9995
"""The cosine from which two vectors are of one recording, even if one is rounded to 8 bits."""
_MODELS_AT_ONCE = 32


class Svm(LinearBackEnd):
    """A linear SVM of a speaker's vectors against the background's, less any of that speaker's own."""

    background_limit: ClassVar[int] = 40_000
    exact_limit: ClassVar[int] = 10_000
    keeps_background: ClassVar[bool] = True
    opposes_background: ClassVar[bool] = True
    svm_c: Positive = 100.0

    def fit(self, vectors: np.ndarray, speakers: np.ndarray) -> Arrays:
        return {"gram": vectors @ vectors.T} if len(vectors) <= SHARED_GRAM_LIMIT else {}

    def enrol(
        self, state: Arrays, models: Sequence[Items], speakers: Sequence[int] | None = None
    ) -> np.ndarray:
        impostors = Impostors(kept_vectors(state), state.get("gram"), self.svm_c)
        cosines, shared = _cosines(impostors, models, len(state["speakers"]))
        if speakers is None:
            own = _own_impostors(cosines, shared, state["speakers"])
        else:
            own = np.c_[speakers] == state["speakers"]
        if own.all(axis=1).any():
            raise UserError("a cohort model has no impostors: the background needs more than one speaker")
        return impostors.train([np.array(vectors) for vectors in models], ~own, cosines)


def _cosines(impostors: Impostors, models: Sequence[Items], count: int) -> tuple[np.ndarray, np.ndarray]:
    """(models, impostors): the mean cosine with a model's recordings, and whether it is one of them."""
    sizes = np.array([len(own) for own in models])
    means, shared = np.empty((len(models), count), np.float32), np.empty((len(models), count), bool)
    for run, cosines in impostors.cosines(unit_length(np.concatenate(models))):
        means[:, run] = np.add.reduceat(cosines, sizes.cumsum() - sizes) / sizes[:, None]
        shared[:, run] = np.logical_or.reduceat(cosines > SAME_RECORDING, sizes.cumsum() - sizes)
    return means, shared


def _own_impostors(cosines: np.ndarray, shared: np.ndarray, speakers: np.ndarray) -> np.ndarray:
    """(models, impostors): the speaker who has an enrolment recording, or is by far the closest."""
    own = np.array([np.isin(speakers, speakers[row]) for row in shared])
    for start in range(0, len(own), _MODELS_AT_ONCE):
        own[start : start + _MODELS_AT_ONCE] |= outstanding_speakers(
            cosines[start : start + _MODELS_AT_ONCE], speakers
        )
    return own & ~own.all(1, keepdims=True)
