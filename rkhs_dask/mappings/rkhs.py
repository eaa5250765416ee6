"""The map of the RKHS sequence kernel (Louradour and Daoudi, 2005)."""

from collections.abc import Iterable

import numpy as np

from rkhs_dask.mappings.base import Mapping
from rkhs_dask.mappings.blocks import Learner
from rkhs_dask.mappings.kernels import Kernel, KernelMean, gram
from rkhs_dask.mappings.representers import Representers, representer_learner
from rkhs_dask.settings import Arrays

SMALLEST_PIVOT = 1e-6
"""A representer whose kernel function the earlier ones explain but for this share makes K_C singular."""
SMALLEST_EIGENVALUE = 1e-8
"""Relative to the largest. Below it, φ̄_C holds only the rounding noise of float32."""


class Factorised:
    """φ̄_C as `mean`, and K_C⁻¹ as `solve`. Where K_C is singular, its pseudo-inverse stands in."""

    note: str | None = None

    def __init__(self, representers: np.ndarray, kernel: Kernel) -> None:
        from scipy.linalg import cho_solve, eigh, lapack

        self.mean, kernels = KernelMean(representers, kernel), gram(representers, representers, kernel)
        diagonal = kernels.diagonal().copy()
        factor, failed = lapack.dpotrf(kernels.T, lower=True, clean=False, overwrite_a=True)
        self.solve = lambda means: cho_solve((factor, True), means.T, check_finite=False).T
        if failed or (factor.diagonal() ** 2 < SMALLEST_PIVOT * diagonal).any():
            values, vectors = eigh(gram(representers, representers, kernel), overwrite_a=True, driver="evd")
            kept = values > SMALLEST_EIGENVALUE * values[-1]
            axes, values = vectors[:, kept], values[kept]
            self.solve = lambda means: means @ axes / values @ axes.T
            self.note = f"K_C is singular, of rank {kept.sum()} out of {len(kept)}: using its pseudo-inverse"


class Rkhs(Kernel, Representers, Mapping):
    """Φ_C(A) = K_C⁻¹ φ̄_C(A), with one value for each representer in C.

    φ̄_C(A) is the mean kernel between A's frames and each representer, and K_C the kernel among those.
    """

    def unread(self) -> set[str]:
        return Kernel.unread(self) | Representers.unread(self)

    def size(self, width: int) -> int:
        return self.representers

    def learner(self) -> Learner:
        return representer_learner(self, self)

    def prepare(self, state: Arrays) -> Factorised:
        return Factorised(state["representers"], self)

    def vectors(self, recordings: Iterable[Iterable[np.ndarray]], prepared: Factorised) -> np.ndarray:
        means = []
        for runs in recordings:
            each, counts = zip(*((prepared.mean(frames), len(frames)) for frames in runs), strict=True)
            means.append(np.average(each, axis=0, weights=counts) if each[1:] else each[0])
        return prepared.solve(np.stack(means))

    def memory(self) -> int:
        return 8 * self.representers**2
