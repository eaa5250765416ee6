"""A weighted sum of several systems' scores, trained on dev."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rkhs_dask.calibration import logistic
from rkhs_dask.calibration.folds import Folds, by_cell, may_train
from rkhs_dask.calibration.scored import REJECT


@dataclass(frozen=True)
class Fusion:
    """A linear fusion: `score = sum(weights[system] * score[system]) + offset`."""

    weights: dict[str, float]
    offset: float

    def __call__(self, scores: Sequence[np.ndarray]) -> np.ndarray:
        """Fuse one (trials,) array for each system. A trial that any left unscored stays unscored."""
        total = np.full(len(scores[0]), self.offset)
        for weight, column in zip(self.weights.values(), scores, strict=True):
            total += weight * column
        return np.where(all_scored(scores), total, REJECT).astype(np.float32)


def all_scored(scores: Sequence[np.ndarray]) -> np.ndarray:
    """Return which trials have a score in every one of the (trials,) arrays."""
    return np.logical_and.reduce([column != REJECT for column in scores])


def fit_fusion(
    folds: Folds, systems: Sequence[str], scores: Sequence[np.ndarray]
) -> tuple[Fusion, np.ndarray]:
    """Fit a fusion by logistic regression. Return it and its scores, cross-validated if possible."""
    samples = []
    for trials in by_cell(folds.cell * folds.target) + by_cell(folds.cell * ~folds.target):
        rows = np.column_stack([column[trials] for column in scores]).astype(np.float64)
        chosen, sizes = logistic.sample_by_rank((rows / logistic.standardisation(rows)[1]).sum(1), 10_000)
        samples.append((trials[chosen], rows[chosen], sizes))
    sampled, rows, sizes = map(np.concatenate, zip(*samples, strict=True))

    def fitted(held_out: int = 0) -> Fusion:
        kept = may_train(folds.cell[sampled], held_out)
        target = folds.target[sampled[kept]]
        nontargets, targets = np.bincount(target, sizes[kept])
        shares = sizes[kept] / np.where(target, targets, nontargets) / 2
        centre, spread = logistic.standardisation(rows[kept], shares)
        design = np.column_stack([(rows[kept] - centre) / spread, np.ones(len(target))])
        *weights, offset = logistic.fit(design, logistic.soft_labels(target, targets, nontargets), shares)
        scales = weights / spread
        return Fusion(dict(zip(systems, scales.tolist(), strict=True)), float(offset - scales @ centre))

    fusion = fitted()
    fused = fusion(scores)
    for cell, trials in folds.held_out() if folds.separable else ():
        fused[trials] = fitted(cell)([column[trials] for column in scores])
    return fusion, fused
