"""One linear SVM per model against shared impostors, each collapsed to a weight vector and a bias."""

import itertools
import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from rkhs_dask.precision import ByteVectors

WORKING_SET = 160
"""Impostors that a model starts with, and the most that are added at a time."""
NEAR = 0.003
"""Impostors within this of the margin are kept in a working set, which usually saves a round."""
TOLERANCE = 1e-6
_ROWS_AT_ONCE = 512


def solve(kernels: np.ndarray, positives: int, c: float, tolerance: float) -> tuple[np.ndarray, float]:
    """Signed multipliers and bias, for a Gram matrix whose first `positives` rows are the target."""
    from sklearn import config_context
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import SVC

    # Classes that overlap, as with degenerate representers, would take ages to meet the tolerance.
    svc = SVC(C=c, kernel="precomputed", tol=tolerance, max_iter=200_000, random_state=0)
    with config_context(assume_finite=True, skip_parameter_validation=True), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        svc.fit(kernels, np.arange(len(kernels)) < positives)
    multipliers = np.zeros(len(kernels))
    multipliers[svc.support_] = svc.dual_coef_[0]
    return multipliers, float(svc.intercept_[0])


class Impostors:
    """Background vectors and, unless it is too large, their Gram matrix; in float32, as in libsvm.

    Products are divided by the impostors' mean squared length, so that `c` means the same at any scale.
    """

    def __init__(self, vectors: np.ndarray | ByteVectors, gram: np.ndarray | None, c: float) -> None:
        self._vectors, self._gram, self._c = vectors, gram, c
        self._runs = [slice(at, at + _ROWS_AT_ONCE) for at in range(0, len(vectors), _ROWS_AT_ONCE)]
        self._squares = np.concatenate([np.vecdot(own := vectors[run], own) for run in self._runs])
        self._scale = float(self._squares.mean(dtype=np.float64)) or 1.0

    def cosines(self, units: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield runs of impostors, with the (units, impostors) cosines between them and unit vectors."""
        for run in self._runs:
            yield run, units @ self._vectors[run].T / (np.sqrt(self._squares[run]) + 1e-30)

    def train(self, models: Sequence[np.ndarray], allowed: np.ndarray, closeness: np.ndarray) -> np.ndarray:
        """Return (models, dimensions + 1): weights, then the bias. The last two are (models, impostors).

        A model is solved on some of its `allowed` impostors, mostly the closest. Others that violate the
        margin are then added, until none does. The result is that of solving on all of them.
        `closeness` is overwritten.
        """
        result, working = np.zeros((len(models), models[0].shape[1] + 1)), np.zeros_like(allowed)
        for m, own in enumerate(closeness):
            working[m, _spread(own, allowed[m])] = True

        pending = list(range(len(models)))
        for attempt in itertools.count():
            for m in pending:
                result[m] = self._solve(models[m], np.flatnonzero(working[m]))
            solved, pending = pending, []
            weights, products = result[solved, :-1].astype(np.float32), closeness[: len(solved)]
            for run in self._runs:
                products[:, run] = weights @ self._vectors[run].T
            for m, own in zip(solved, products, strict=True):
                output, others = own + result[m, -1], allowed[m] & ~working[m]
                if (others & (output > TOLERANCE - 1)).any():
                    pending.append(m)
                    # Those far from the margin leave, but only at first, which rules out going in circles.
                    working[m] &= (output > -1 - NEAR) | (attempt >= 8)
                    working[m, _spread(output, others & (output > -1 - NEAR))] = True
            if not pending:
                break
        return result

    def _solve(self, own: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        count, both = len(own), np.concatenate([own, self._vectors[chosen]])
        if self._gram is None:
            kernels = (both @ both.T).astype(np.float64)
        else:
            kernels = np.empty((len(both), len(both)))
            kernels[count:, count:] = self._gram.take(chosen[:, None] * len(self._gram) + chosen)
            kernels[:count] = own @ both.T
            kernels[:, :count] = kernels[:count].T.copy()
        multipliers, bias = solve(np.divide(kernels, self._scale, out=kernels), count, self._c, TOLERANCE)
        return np.append((multipliers / self._scale).astype(np.float32) @ both, bias)


def _spread(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Pick WORKING_SET of those marked: the highest value, and then others ever more thinly by rank.

    The highest alone resemble each other, so that a model would need more rounds.
    """
    ranked = (candidates := np.flatnonzero(among))[np.argsort(-values[candidates])]
    ranks = np.arange(min(WORKING_SET, len(ranked)))
    return ranked[ranks + (len(ranked) - len(ranks)) * ranks**2 // WORKING_SET**2]
