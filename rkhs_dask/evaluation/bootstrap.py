"""Confidence intervals and paired tests from resampled speakers.

Trials are counted once, per pair of speakers and band of scores. Every replicate is then a weighted sum of
those counts, so all of them together are one matrix product.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import scipy

from rkhs_dask.calibration.blocks import split_blocks, sum_by_code
from rkhs_dask.evaluation.speakers import SpeakerPairs

LEVEL = 0.95
MIN_SPEAKERS = 5
"""With fewer speakers that have target trials, resampling says nothing worth reporting."""


class Resampler:
    """Computes bootstrap replicates over one class of trials. One that draws none of them is NaN."""

    def __init__(self, pairs: SpeakerPairs, mask: np.ndarray, weights: np.ndarray | None = None) -> None:
        """`mask` (trials,) selects the class. `weights` (selected trials,) are equal in all replicates."""
        self._pair, self._trial_weights = pairs.pair[mask], weights
        counts = sum_by_code(self._pair, len(pairs.first), weights)
        self._is_present = counts > 0
        self.pairs = int(self._is_present.sum())
        self._pair_weights = pairs.weights if self._is_present.all() else pairs.weights[self._is_present]
        total = counts[self._is_present].astype(np.float32) @ self._pair_weights
        self._total = np.where(total > 0, total, np.nan).astype(np.float64)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Return the mean of `values` (selected trials,) in each replicate: (replicates,)."""
        pair, weights = self._pair, self._trial_weights
        if values.dtype == bool:  # errors are rare, so selecting them is faster than adding zeros
            pair, weights = pair[values], None if weights is None else weights[values]
        else:
            weights = values if weights is None else values * weights
        sums = sum_by_code(pair, len(self._is_present), weights)[self._is_present].astype(np.float64)
        rows = np.flatnonzero(sums) if 2 * np.count_nonzero(sums) < len(sums) else slice(None)
        return np.einsum("p,pr->r", sums[rows], self._pair_weights[rows]) / self._total

    def share_below(self, scores: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """Return the share of scores below each edge: (replicates, edges). The edges span all scores."""
        offsets = (np.cumsum(self._is_present) - 1) * len(edges)
        counts = np.zeros(self.pairs * len(edges), np.int32 if self._trial_weights is None else np.float64)
        for block in split_blocks(len(scores)):
            bins = edges.searchsorted(scores[block], "right") + offsets.take(self._pair[block])
            np.add.at(
                counts, bins, np.int32(1) if self._trial_weights is None else self._trial_weights[block]
            )
        by_band = self._pair_weights.T @ counts.reshape(self.pairs, -1).astype(np.float32)
        below = np.cumsum(by_band, axis=1, dtype=np.float64)
        return below / np.where(np.isnan(self._total), np.nan, below[:, -1])[:, None]


def interval(value: float, replicates: np.ndarray, speakers: int, ceiling: float) -> list[float]:
    """Return Student's 95% interval for a positive metric, formed on its logarithm, up to `ceiling`.

    A few speakers cause most errors, so a sample that misses them has both a low value and a small spread.
    Percentiles of the replicates then miss the truth more often than this interval does.
    """
    factor = math.exp(_error_and_margin(replicates, speakers)[1] / value)
    return [value / factor, max(value, min(value * factor, ceiling))]


def _error_and_margin(replicates: np.ndarray, speakers: int) -> tuple[float, float]:
    """Return the standard error, and half the width of Student's interval."""
    error = float(np.nanstd(replicates)) * math.sqrt(speakers / (speakers - 1))
    return error, error * float(scipy.special.stdtrit(speakers - 1, (1 + LEVEL) / 2))


@dataclass(frozen=True)
class Difference:
    """One system's metric minus another's, on the same resampled speakers. Negative is better."""

    difference: float
    interval: list[float]
    p_value: float
    """Two-sided, and not corrected for the number of comparisons."""

    @property
    def significant(self) -> bool:
        """Whether the difference is significant at the 5% level."""
        return self.p_value < 1 - LEVEL


def paired_test(difference: float, replicates: np.ndarray, speakers: int) -> Difference:
    """Test a difference with Student's t, given its bootstrap replicates (replicates,)."""
    error, margin = _error_and_margin(replicates, speakers)
    p_value = 2 * scipy.special.stdtr(speakers - 1, -abs(difference) / error) if error else difference == 0
    return Difference(difference, [difference - margin, difference + margin], float(p_value))


@dataclass(frozen=True)
class Comparison:
    """The paired tests of one system against another on the same trials."""

    system: str
    against: str
    figures: Mapping[str, Difference]
    """By metric; empty where there are too few speakers to resample."""
