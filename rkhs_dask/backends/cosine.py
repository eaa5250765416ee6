"""Cosine scoring."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from rkhs_dask.backends.base import Items, LinearBackEnd, stack_models
from rkhs_dask.settings import Arrays
from rkhs_dask.vector_math import unit_length


class Cosine(LinearBackEnd):
    """The cosine between the test and the mean direction of the enrolment vectors."""

    symmetric: ClassVar[bool] = True

    def enrol(
        self, state: Arrays, models: Sequence[Items], speakers: Sequence[int] | None = None
    ) -> np.ndarray:
        vectors, counts = stack_models(models)
        units = self.features(state, vectors)
        if counts.max() > 1:
            units = unit_length(np.add.reduceat(units, counts.cumsum() - counts))
        return np.pad(units, ((0, 0), (0, 1)))

    def features(self, state: Arrays, tests: Items) -> np.ndarray:
        return unit_length(super().features(state, tests))

    def multiply_pairs(self, state: Arrays, weights: np.ndarray, tests: Items) -> np.ndarray:
        vectors = super().features(state, tests)  # dividing the products is quicker than scaling these
        return np.vecdot(weights, vectors) / np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1e-30)
