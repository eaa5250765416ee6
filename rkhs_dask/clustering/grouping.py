"""Clustering embeddings by speaker, with no speaker count and no threshold given.

With many speakers, the distributions of target and nontarget cosines are estimated from the embeddings.
With few speakers they cannot be, and the threshold comes from a calibration.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rkhs_dask.clustering.agglomerative import agglomerate
from rkhs_dask.clustering.cosine_statistics import (
    compute_cohesion,
    estimate_nontarget_cosines,
    estimate_target_cosine,
    sample_pairs,
)
from rkhs_dask.clustering.neighbours import nearest
from rkhs_dask.vector_math import unit_length

MIN_SPEAKERS, MIN_RECORDINGS, MAX_SPEAKER_SHARE = 8, 30, 1 / 3
"""The limits within which the threshold can be estimated from the embeddings."""
SAMPLE_ROWS = 2000
SINGLE_SPEAKER_COSINE = 0.5
"""Without a calibration, vectors that form no clusters are one speaker's if their cosines exceed this."""
FALLBACK_THRESHOLD = 0.15
"""Otherwise they are cut at this centred cosine, provided that this leaves only a few clusters."""


class LlrLine(NamedTuple):
    """A linear approximation of the log-likelihood ratio (LLR) as a function of the cosine."""

    slope: float
    offset: float

    def to_cosine(self, llr: float | np.ndarray) -> np.ndarray:
        """Return the cosine at which the line reaches `llr`."""
        return (np.asarray(llr) - self.offset) / self.slope


def group_speakers(
    vectors: np.ndarray, line: LlrLine | None, whiten: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    """Return (rows,) cluster labels for (rows, size) `vectors`, from 0 for the largest cluster.

    `line` is None if there is no calibration. `whiten` takes `vectors` and the labels of a first pass,
    and returns the (rows, size) unit vectors for a second pass.
    """
    if len(vectors) < 2:
        return np.zeros(len(vectors), int)
    if line:
        sample = vectors[:: len(vectors) // SAMPLE_ROWS + 1]
        sample_labels = _cluster_by_llr(sample, line)
        counts = np.bincount(sample_labels)
        if (
            len(counts) < MIN_SPEAKERS
            or len(vectors) < MIN_RECORDINGS
            or counts.max() > MAX_SPEAKER_SHARE * len(sample)
        ):
            is_complete = len(sample) == len(vectors)
            return _renumber_by_size(sample_labels if is_complete else _cluster_by_llr(vectors, line))
    labels = _cluster_adaptively(unit_length(vectors - vectors.mean(0)), 0.55)
    if labels is None:
        return _renumber_by_size(_cluster_by_llr(vectors, line) if line else _cluster_by_cosine(vectors))
    if len(vectors) <= 10 * SAMPLE_ROWS or labels.max() < len(labels) // 2:
        # The fewer singletons there are, the lower the threshold.
        singleton_share = np.mean(np.bincount(labels)[labels] == 1)
        gap_fraction = float(np.interp(singleton_share, (0.1, 0.4), (0.42, 0.5)))
        refined_labels = _cluster_adaptively(whiten(vectors, labels), gap_fraction)
        labels = labels if refined_labels is None else refined_labels
    if line:  # split the small clusters that nontarget pairs form by chance
        cosines, counts = compute_cohesion(unit_length(vectors), labels)
        is_chance = cosines < line.to_cosine((math.log(len(counts)) - 1) / np.maximum(counts - 1, 1) ** 2)
        is_split = is_chance[labels] & (counts[labels] < 4)
        labels = np.where(is_split, len(counts) + np.arange(len(labels)), labels)
    return _renumber_by_size(labels)


def _cluster_by_cosine(vectors: np.ndarray) -> np.ndarray:
    """Cluster `vectors` with fixed thresholds. No cosine is an outlier, so many pairs are targets or none."""
    left, right = sample_pairs(len(vectors))
    cosines = np.vecdot(unit_length(vectors[left]), unit_length(vectors[right]))
    if np.quantile(cosines, 0.25) > SINGLE_SPEAKER_COSINE:
        return np.zeros(len(vectors), int)
    labels = agglomerate(unit_length(vectors - vectors.mean(0)), FALLBACK_THRESHOLD)
    return labels if labels.max() < min(MIN_SPEAKERS, len(labels) / 4) else np.arange(len(labels))


def _cluster_by_llr(vectors: np.ndarray, line: LlrLine) -> np.ndarray:
    """Merge clusters of `vectors` whose mean LLR outweighs a prior of one in the number of clusters."""
    units, labels, previous_count = unit_length(vectors), np.arange(len(vectors)), math.inf
    while (count := int(labels.max()) + 1) < 0.9 * previous_count:
        labels, previous_count = agglomerate(units, float(line.to_cosine(math.log(count))), labels), count
    return labels


def _cluster_adaptively(units: np.ndarray, gap_fraction: float) -> np.ndarray | None:
    """Cut where the Gaussians of nontarget and target cosines cross. None if no cosine exceeds chance.

    The threshold lies `gap_fraction` of the way from the nontarget mean to the target mean, plus a term for
    the prior.
    """
    centre, spread = estimate_nontarget_cosines(units)
    rows = np.arange(0, len(units), len(units) // SAMPLE_ROWS + 1)
    nearest_cosines = nearest(units, 2, units[rows])[0][:, 1]
    if np.quantile(nearest_cosines, 0.99) < centre + spread * (math.sqrt(2 * math.log(len(units))) + 0.7):
        return None
    target_cosine = float(np.quantile(nearest_cosines, 0.95))
    labels, previous_threshold = np.arange(len(units)), math.inf
    for _ in range(4):
        gap = max(target_cosine - centre, spread, 1e-3)
        threshold = min(centre + gap_fraction * gap + spread**2 * math.log(labels.max() + 1) / gap, 0.999)
        if threshold > previous_threshold - 0.005:
            break
        labels, previous_threshold = agglomerate(units, threshold, labels), threshold
        target_cosine = estimate_target_cosine(units, labels) or target_cosine
    return labels


def _renumber_by_size(labels: np.ndarray) -> np.ndarray:
    _, first, inverse, counts = np.unique(labels, return_index=True, return_inverse=True, return_counts=True)
    return np.argsort(np.lexsort([first, -counts]))[inverse]
