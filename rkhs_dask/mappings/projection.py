"""What happens to sequence vectors between the mapping and the back end."""

from collections.abc import Iterable

import numpy as np

from rkhs_dask.component import Component
from rkhs_dask.settings import Arrays, Positive, Rank
from rkhs_dask.vector_math import unit_length


class Projection(Component):
    """Centring, standardisation, length normalisation, NAP, and length normalisation again, in this order."""

    centre: bool = True
    standardise: bool = True
    nap: Rank = 0
    length_norm: bool = False
    weight: Positive = 1.0

    @property
    def learns(self) -> bool:
        """Whether it needs a background."""
        return bool(self.centre or self.standardise or self.nap)

    def apply(self, vectors: np.ndarray, state: Arrays) -> np.ndarray:
        """Return the projected (recordings, size) vectors."""
        if "gain" in state:
            vectors = (vectors - state["mean"] * self.centre) * state["gain"]
        if self.length_norm:
            vectors = unit_length(vectors)
        if "nuisance" in state:
            vectors -= (vectors @ state["nuisance"].T) @ state["nuisance"]
            if self.length_norm:
                vectors = unit_length(vectors)
        return vectors


def fit_standardisation(batches: Iterable[np.ndarray], standardise: bool = True) -> Arrays:
    """Return each column's `mean`, and its `gain`: 1 / deviation, or 0 for one that never varies."""
    count, origin, total, squares = 0, np.zeros(()), np.zeros(()), np.zeros(())
    for batch in batches:
        origin = origin if count else batch[0].astype(np.float64)
        offsets = batch - origin
        count, total = count + len(batch), total + offsets.sum(0)
        squares = squares + np.einsum("ij,ij->j", offsets, offsets)
    mean, deviation = origin + total / count, np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
    varies = deviation > 1e-6 * np.abs(mean)
    gain = varies / np.where(varies, deviation, 1) if standardise else np.ones_like(mean)
    return {"mean": mean.astype(np.float32), "gain": gain.astype(np.float32)}


def fit_nuisance(vectors: np.ndarray, speakers: np.ndarray, rank: int) -> Arrays:
    """NAP: as orthonormal rows, the `rank` directions in which one speaker's vectors vary most."""
    from scipy.linalg import eigh

    same = speakers[:, None] == speakers
    offsets = vectors - (same / same.sum(1)).astype(np.float32) @ vectors
    count, rank = len(offsets), min(rank, len(offsets), offsets.shape[1] - 1)
    if rank < 1:
        return {}
    values, axes = eigh((offsets @ offsets.T).astype(np.float64), subset_by_index=[count - rank, count - 1])
    real = values > 1e-8 * np.vdot(vectors, vectors)
    return {"nuisance": ((axes[:, real] / np.sqrt(values[real])).T @ offsets).astype(np.float32)}
