"""An inner product that discounts what varies within a speaker, and what all recordings have in common."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from rkhs_dask.backends.base import Items, LinearBackEnd
from rkhs_dask.backends.membership import LeaveOut, closest_speakers
from rkhs_dask.settings import Arrays, Positive


class Whitened(LeaveOut, LinearBackEnd):
    """The score is eᵀ M t, where M whitens first the within-speaker scatter (WCCN) and then the total one.

    Both have low rank, so M = I − VᵀBV for the background's vectors V, and is never formed. A model is
    M e; tests need no projection at all. With `leave_out`, each model's M is that of the background without
    its closest speakers, whose B is a Schur complement of the whole one.
    """

    background_limit: ClassVar[int] = 3000
    keeps_background: ClassVar[bool] = True
    compact: ClassVar[bool] = True
    within_ridge: Positive = 0.3
    total_ridge: Positive = 25.0

    def fit(self, vectors: np.ndarray, speakers: np.ndarray) -> Arrays:
        """Return B as `inner`, by Woodbury's identity applied twice, and V Vᵀ as `gram`."""
        gram, identity = (vectors @ vectors.T).astype(np.float64), np.eye(len(vectors))
        same = speakers[:, None] == speakers
        counts, inner = same.sum(1), np.zeros_like(gram)
        if spare := len(speakers) - len(set(speakers.tolist())):
            centring, rank = identity - same / counts, min(spare, vectors.shape[1])
            inner = centring @ _ridged_inverse(centring @ gram @ centring, self.within_ridge, rank)
        # Weighted so that a speaker with many recordings does not dominate.
        rest = (identity - gram @ inner) / np.sqrt(counts)[:, None]
        total = _ridged_inverse(rest @ gram / np.sqrt(counts), self.total_ridge, min(vectors.shape))
        return {"inner": (inner + rest.T @ total @ rest).astype(np.float32), "gram": gram.astype(np.float32)}

    def prepare(self, state: Arrays) -> Arrays:
        """Widen B and the Gram matrix, whose products nearly cancel."""
        return state | {name: np.asarray(state[name], np.float64) for name in ("inner", "gram")}

    def enrol(
        self, state: Arrays, models: Sequence[Items], speakers: Sequence[int] | None = None
    ) -> np.ndarray:
        means, inner = np.array([np.mean(vectors, axis=0) for vectors in models]), state["inner"]
        products = means @ state["vectors"].T
        factors = products @ inner
        if speakers is None and self.leave_out:
            closest = closest_speakers(products - factors @ state["gram"], state["speakers"], self.leave_out)
            for row, own in zip(factors, map(np.flatnonzero, closest), strict=True):
                row -= np.linalg.solve(inner[np.ix_(own, own)], row[own]) @ inner[own]
        return np.pad(means - factors.astype(np.float32) @ state["vectors"], ((0, 0), (0, 1)))

    def score_background(self, state: Arrays, count: int, tests: Items) -> np.ndarray:
        """V M t = V t − (V Vᵀ) B V t, so the cohort needs no models of its own."""
        products = self.features(state, tests) @ state["vectors"].T
        taken = products @ state["inner"] @ state["gram"][:count].T
        return (products[:, :count] - taken).T

    def whitened(self, state: Arrays, vectors: np.ndarray) -> np.ndarray:
        """Multiply by the square root of M, which differs from I only in the span of the background."""
        values, axes = np.linalg.eigh(state["gram"].astype(np.float64))
        axes, roots = axes[:, (real := values > 1e-6 * values[-1])], np.sqrt(values[real])
        taken, turns = np.linalg.eigh((axes * roots).T @ state["inner"] @ (axes * roots))
        basis = (axes / roots @ turns).T.astype(np.float32) @ state["vectors"]
        return vectors - (vectors @ basis.T * (1 - np.sqrt(1 - taken.clip(0, 1))).astype(np.float32)) @ basis


def _ridged_inverse(scatter: np.ndarray, ridge: float, rank: int) -> np.ndarray:
    """The ridge is a multiple of the mean eigenvalue."""
    return np.linalg.inv(scatter + np.eye(len(scatter)) * max(ridge * np.trace(scatter) / rank, 1e-9))
