"""Finding clipped samples by the accumulation of amplitudes at one level, wherever that level is.

Clipping that was only rescaled leaves samples at exactly the peak of one or both polarities.
Resampling or a codec spreads them into a mode of the histogram, below the peak.
"""

import math

import numpy as np

from rkhs_dask.compiled.jit import jit

EXACT_TOLERANCE = 1e-4
"""Samples within this fraction of the peak count as equal to it."""
MIN_EXACT_EVIDENCE = 7.0
"""The log-likelihood ratio from which samples at the peak are clipped."""
SPREAD_CRITERIA = ((4.0, 0.44), (10.0, 0.36))
"""A mode is clipping if it reaches one of these pairs: a log-likelihood ratio, and a flatness. That is the
share of a half-wave above 0.5 of the mode that is also above 0.9 of it. A sinusoid has 0.43."""
MAX_PLATEAU_SECONDS = 0.001
"""A longer plateau, such as that of a breath on the microphone, adds no evidence."""
SINUSOID_TOLERANCE = 0.06
MIN_PEAK = 2.0**-10
"""Below this, 16-bit samples have too few levels for a histogram."""
_BIN_COUNT, _LOWEST_MODE = 128, 70
_HALF_WIDTHS = (1, 2, 4, 7)
"""In bins: the sizes of a mode that are tested."""


def find_clipped_samples(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """Return the indices of the clipped ones among the float32 `samples`, which are at `sample_rate`."""
    highest, lowest = float(samples.max()), float(samples.min())
    if not MIN_PEAK <= (peak := max(highest, -lowest)) < np.inf:
        return np.zeros(0, np.intp)
    indices = np.flatnonzero(np.abs(samples) > peak / 4)
    values = samples[indices].astype(float)
    is_clipped = np.zeros(len(values), bool)
    for side_peak in (highest, lowest):
        if abs(side_peak) > peak / 3:
            scaled = values / side_peak
            is_excessive = _compute_exact_evidence(scaled) >= MIN_EXACT_EVIDENCE
            if is_excessive and not _is_sinusoid(samples, indices, scaled, 1.0):
                is_clipped |= scaled >= 1 - EXACT_TOLERANCE
    if is_clipped.any():  # the other polarity may reach the same level too rarely for its own evidence
        magnitudes = np.abs(values)
        return indices[
            is_clipped | (np.abs(magnitudes / magnitudes[is_clipped].max() - 1) <= EXACT_TOLERANCE)
        ]
    for scaled, strictness in ((np.abs(values) / peak, 1.0), (values / peak, 2.0), (values / -peak, 2.0)):
        if (level := _find_spread_level(samples, indices, scaled, sample_rate, strictness)) <= 1:
            return indices[scaled >= level]
    return indices[:0]


@jit
def _find_spread_level(
    samples: np.ndarray, indices: np.ndarray, values: np.ndarray, sample_rate: int, strictness: float
) -> float:
    """Return the level from which `values` are clipped, or infinity.

    `values` are `samples[indices]`, scaled to at most 1. `strictness` multiplies the evidence required.
    """
    evidence, mode, level = _find_mode(values)
    evidence *= min(1.0, 8000 / sample_rate) / strictness  # faster sampling adds no independent values
    if evidence < SPREAD_CRITERIA[0][0]:
        return np.inf
    run_count, top_count, sample_count = _count_runs(values, indices, mode)
    evidence *= min(1.0, MAX_PLATEAU_SECONDS * sample_rate * run_count / max(top_count, 1))
    for min_evidence, min_flatness in SPREAD_CRITERIA:
        if evidence >= min_evidence and top_count >= min_flatness * sample_count:
            return np.inf if _is_sinusoid(samples, indices, values, mode) else level
    return np.inf


@jit
def _compute_exact_evidence(values: np.ndarray) -> float:
    """Return the evidence that more `values` equal 1 than in a sinusoid with the same quantisation."""
    peak_count, step = 0, 0.75
    for value in values:
        if value >= 1 - EXACT_TOLERANCE:
            peak_count += 1
        else:
            step = min(step, 1 - value)
    width, near_count = max(0.15, 4 * step), 0
    for value in values:
        near_count += value >= 1 - width
    return _compute_excess_evidence(peak_count, near_count, math.sqrt(step / width)) if width < 0.75 else 0.0


@jit
def _find_mode(values: np.ndarray) -> tuple[float, float, float]:
    """Return the evidence for the best mode near the top of `values`, its centre, and its lower edge."""
    counts = np.zeros(_BIN_COUNT + 16, np.int64)  # cumulative: the values from each bin upwards
    for value in values:
        counts[min(max(int(value * _BIN_COUNT), 0), _BIN_COUNT - 1)] += 1
    for index in range(_BIN_COUNT - 1, -1, -1):
        counts[index] += counts[index + 1]
    best = 0.0, 1.0, 1.0
    for half_width in _HALF_WIDTHS:
        for centre in range(_LOWEST_MODE, _BIN_COUNT - half_width + 1):
            above = counts[centre + half_width]
            inside = counts[centre - half_width] - above
            below = (counts[centre - 5 * half_width] - counts[centre - half_width]) // 2
            if above <= inside:
                evidence = _compute_excess_evidence(inside, inside + below, 0.5)
                if evidence > best[0]:
                    best = evidence, centre / _BIN_COUNT, (centre - half_width) / _BIN_COUNT
    return best


@jit
def _count_runs(values: np.ndarray, indices: np.ndarray, level: float) -> tuple[int, int, int]:
    """Count the runs of `values` above 0.5 `level` that reach 0.9 `level`. `indices` are their positions.

    Return the number of runs, of their values above 0.9 `level`, and of all their values.
    """
    run_count = top_total = sample_total = top_count = sample_count = 0
    for n, value in enumerate(values):
        sample_count += value > 0.5 * level
        top_count += value > 0.9 * level
        if value <= 0.5 * level or n + 1 == len(values) or indices[n + 1] > indices[n] + 1:
            if top_count:
                run_count += 1
                top_total, sample_total = top_total + top_count, sample_total + sample_count
            top_count = sample_count = 0
    return run_count, top_total, sample_total


@jit
def _is_sinusoid(samples: np.ndarray, indices: np.ndarray, values: np.ndarray, level: float) -> bool:
    """Return whether the `values` above 0.5 `level` are mostly a sinusoid, which has a mode without clipping.

    `values` are `samples[indices]`, scaled. In a sinusoid, the sum of two neighbours at any lag is a fixed
    multiple of the sample between them. The multiples 0 and ±2 are those of plateaus too, and do not count.
    """
    run_count, _, sample_count = _count_runs(values, indices, level)
    indices, lag = indices[values > 0.5 * level], max(sample_count // (2 * run_count), 1)
    count = min(len(indices), 256)
    ratios = np.empty(count)
    for n in range(count):
        index = indices[n * len(indices) // count]
        neighbours = samples[max(index - lag, 0)] + samples[min(index + lag, len(samples) - 1)]
        ratios[n] = neighbours / samples[index]
    for ratio in ratios[::8]:
        near_count = 0
        for other in ratios:
            near_count += abs(other - ratio) < SINUSOID_TOLERANCE
        if 2 * near_count >= count and 0.3 < abs(ratio) < 1.7:
            return True
    return False


@jit
def _compute_excess_evidence(count: int, total: int, probability: float) -> float:
    """Return the binomial log-likelihood ratio for `count` of `total` against `probability`; 0 if fewer."""
    if count <= probability * total:
        return 0.0
    rest = total - count
    return count * math.log(count / total / probability) + rest * math.log(
        max(rest, 1) / total / (1 - probability)
    )
