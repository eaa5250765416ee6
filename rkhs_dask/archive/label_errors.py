"""Finding errors in the speaker labels of an archive.

A similarity is a mean cosine divided by the target cosine, the mean between two recordings of one speaker.
"""

import logging
from typing import NamedTuple

import numpy as np

from rkhs_dask.archive.whitening import whiten_vectors
from rkhs_dask.clustering.cosine_statistics import estimate_nontarget_cosines, estimate_target_cosine
from rkhs_dask.clustering.grouping import MIN_SPEAKERS, LlrLine
from rkhs_dask.clustering.neighbours import nearest
from rkhs_dask.diarization.clusters import compute_reliability
from rkhs_dask.vector_math import cluster_means, unit_length

SUSPECT_SIMILARITY, OUTLIER_SIMILARITY = 0.6, 0.33
"""Below the first, other labels are searched. Below the second, a recording is flagged even if none fits.
That is lower for one with less speech than most, whose embedding is noisier."""
SUGGESTION_SIMILARITY, SUGGESTION_MARGIN = 0.45, 0.2
"""A suggested label has at least this similarity, and exceeds the given label's by this margin."""
MERGE_SIMILARITY, SINGLETON_MARGIN = 0.62, 0.85 - 0.62
"""Two labels are one speaker from this similarity, plus the margin divided by their recording count."""
COHESION_PRIOR, MIN_COHESION = 2, 0.6
"""A speaker who varies is also less similar to their own alias. So two labels' similarity is relative to that
within each, which is shrunk towards 1 by the first number of recordings, and is at least the second."""
MERGE_LLR = 2.3
"""With few labels and a calibration, two labels are one speaker from this log-likelihood ratio instead."""
MIN_CHANCE_LABELS, MAX_CHANCE_SPREAD = 30, 0.4
"""From so many labels, two must also be more similar than a label and its nearest are by chance. If the
similarities of random pairs have a larger deviation than the second, nothing can be judged."""
WHITENING_ROWS = 2
"""With fewer degrees of freedom for each dimension, whitening would fit the wrong labels and hide them."""
RELATED_MARGIN = -0.25
"""Labels that come this near to being one speaker are reported too, so that they can share a split."""

log = logging.getLogger("rkhs_dask")


class Outlier(NamedTuple):
    """A row that does not fit its label, with the label that does and their `similarity`, if there is one."""

    row: int
    suggested: int | None
    similarity: float


class LabelPair(NamedTuple):
    """Two similar labels, the lower id first. They are one speaker if `margin` is 0 or more."""

    first: int
    second: int
    similarity: float
    margin: float


class LabelErrors(NamedTuple):
    """Errors as row indices and label ids, in order of decreasing confidence."""

    mislabelled: list[Outlier]
    pairs: list[LabelPair]
    similarities: np.ndarray
    """Each row's with the others of its label; NaN if there are none."""
    rivals: dict[int, int]
    """By suspect row, another label that it fits better than its own, however little."""
    neighbours: np.ndarray
    """For each label, the nearest other one."""


def find_label_errors(
    vectors: np.ndarray, labels: np.ndarray, line: LlrLine | None, seconds: np.ndarray
) -> LabelErrors:
    """Check (recordings, size) `vectors` against (recordings,) `labels`, which count from 0 without gaps.

    `line` is None if there is no calibration. `seconds` has each row's speech.
    """
    if len(vectors) < 2:
        return LabelErrors([], [], np.full(len(vectors), np.nan), {}, np.zeros(len(vectors), int))
    can_whiten = len(labels) - labels.max() > WHITENING_ROWS * vectors.shape[1]
    units = whiten_vectors(vectors, labels) if can_whiten else unit_length(vectors - vectors.mean(0))
    target_cosine = max(estimate_target_cosine(units, labels) or 0.6, 0.1)
    is_inlier, reliabilities = np.ones(len(labels), bool), compute_reliability(seconds)
    floors = OUTLIER_SIMILARITY * np.sqrt(np.minimum(reliabilities / np.median(reliabilities), 1))
    for _ in range(2):  # the second pass excludes the first one's outliers from the label means
        errors = _find_mislabelled(units, labels, is_inlier, target_cosine, floors)
        is_inlier = ~np.isin(np.arange(len(labels)), [outlier.row for outlier in errors.mislabelled])
        inlier_counts = np.bincount(labels, is_inlier)
        for row, *_ in sorted(errors.mislabelled, key=lambda outlier: outlier.similarity):
            if not inlier_counts[labels[row]]:  # a label keeps the row that fits the other labels least
                is_inlier[row], inlier_counts[labels[row]] = True, 1
    if line and (labels.max() + 1 < MIN_SPEAKERS or labels.max() + 1 == len(labels)):
        means, counts = cluster_means(unit_length(vectors[is_inlier]), labels[is_inlier])
        thresholds = np.full(len(means), line.to_cosine(MERGE_LLR + np.log(len(means)) * (2 / counts.mean())))
        scale = 1.0
    else:
        scale = target_cosine
        means, counts = cluster_means(units[is_inlier], labels[is_inlier])
        cohesions = (np.vecdot(means, means) * counts - 1 + COHESION_PRIOR * target_cosine) / (
            counts - 1 + COHESION_PRIOR
        )
        means /= np.sqrt((cohesions / target_cosine).clip(MIN_COHESION, 1))[:, None]
        thresholds = target_cosine * (MERGE_SIMILARITY + SINGLETON_MARGIN / counts)
        if len(means) >= MIN_CHANCE_LABELS:
            centre, spread = estimate_nontarget_cosines(means)
            thresholds = np.maximum(thresholds, centre + spread * np.sqrt(2 * np.log(len(means))))
            if spread > MAX_CHANCE_SPREAD * target_cosine:
                log.warning("these embeddings hardly tell the labels apart, so no label is judged by voice")
                errors, thresholds = errors._replace(mislabelled=[], rivals={}), thresholds + np.inf
    products, neighbours = nearest(means, 4)
    pairs = _find_similar_labels(products / scale, neighbours, thresholds / scale)
    merged_pairs = {(pair.first, pair.second) for pair in pairs if pair.margin >= 0}
    mislabelled = [
        outlier
        for outlier in errors.mislabelled
        if outlier.suggested is None or _sort_pair(labels[outlier.row], outlier.suggested) not in merged_pairs
    ]
    return errors._replace(mislabelled=mislabelled, pairs=pairs, neighbours=neighbours[:, 0])


def _find_mislabelled(
    units: np.ndarray, labels: np.ndarray, is_inlier: np.ndarray, target_cosine: float, floors: np.ndarray
) -> LabelErrors:
    """Return the errors of rows, without any pairs. Below its item of `floors`, a row needs no suggestion.

    Each row is compared with the other inliers of its label, and each suspect row with all labels.
    """
    means, counts = cluster_means(units[is_inlier], labels[is_inlier])
    peer_counts, products = counts[labels] - is_inlier, np.zeros(len(labels))
    for rows in np.array_split(np.arange(len(labels)), len(labels) // 16_384 + 1):
        products[rows] = np.vecdot(units[rows], means[labels[rows]])
    similarities = (products * counts[labels] - is_inlier) / np.maximum(peer_counts, 1) / target_cosine
    suspect_rows = np.flatnonzero((peer_counts > 0) & (similarities < SUSPECT_SIMILARITY))
    cosines, candidates = nearest(means, 2, units[suspect_rows])
    errors = LabelErrors([], [], np.where(peer_counts > 0, similarities, np.nan), {}, np.zeros(0, int))
    for index in np.argsort(similarities[suspect_rows]):
        row = int(suspect_rows[index])
        rank = int(candidates[index, 0] == labels[row])
        label, similarity = int(candidates[index, rank]), float(cosines[index, rank] / target_cosine)
        threshold = SUGGESTION_SIMILARITY + SINGLETON_MARGIN / counts[label]
        if similarity >= max(threshold, similarities[row] + SUGGESTION_MARGIN):
            errors.mislabelled.append(Outlier(row, label, similarity))
        elif similarities[row] < floors[row] and peer_counts[row] > 1:
            errors.mislabelled.append(Outlier(row, None, similarity))
        if similarity > similarities[row]:
            errors.rivals[row] = label
    return errors


def _find_similar_labels(
    similarities: np.ndarray, neighbours: np.ndarray, thresholds: np.ndarray
) -> list[LabelPair]:
    """Compare the `similarities` of each label and its `neighbours` with the mean of their `thresholds`."""
    margins = similarities - (thresholds[:, None] + thresholds[neighbours]) / 2
    labels, ranks = np.nonzero(margins >= RELATED_MARGIN)
    pairs = {
        (pair := _sort_pair(label, neighbours[label, rank])): LabelPair(
            *pair, float(similarities[label, rank]), float(margins[label, rank])
        )
        for label, rank in zip(labels.tolist(), ranks.tolist(), strict=True)
    }
    return sorted(pairs.values(), key=lambda pair: -pair.margin)


def _sort_pair(a: int, b: int) -> tuple[int, int]:
    return int(min(a, b)), int(max(a, b))
