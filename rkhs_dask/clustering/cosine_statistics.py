"""Statistics of the cosines within and between clusters.

`units` are (rows, size) vectors of unit length. `labels` has shape (rows,) and counts from 0 without gaps.
"""

import numpy as np

from rkhs_dask.vector_math import cluster_means


def sample_pairs(row_count: int, pair_count: int = 20_000) -> tuple[np.ndarray, np.ndarray]:
    """Return two (pair_count,) arrays of row indices that differ in each pair. `row_count` is at least 2."""
    rng = np.random.default_rng(0)
    left = rng.integers(row_count, size=pair_count)
    return left, (left + rng.integers(1, row_count, size=pair_count)) % row_count


def estimate_nontarget_cosines(units: np.ndarray) -> tuple[float, float]:
    """Return the median and the robust deviation of the cosines of random pairs of `units`."""
    left, right = sample_pairs(len(units))
    low, median, high = np.quantile(np.vecdot(units[left], units[right]), [0.16, 0.5, 0.84])
    return float(median), float(high - low) / 2


def compute_cohesion(units: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (clusters,) mean cosines between members (1 for a singleton), and the member counts."""
    means, counts = cluster_means(units, labels)
    return np.where(counts > 1, (np.vecdot(means, means) * counts - 1) / np.maximum(counts - 1, 1), 1), counts


def estimate_target_cosine(units: np.ndarray, labels: np.ndarray) -> float | None:
    """Return the mean cosine between two `units` with equal `labels`, or None if all labels differ."""
    cosines, counts = compute_cohesion(units, labels)
    return float(np.average(cosines, weights=counts - 1)) if counts.max() > 1 else None
