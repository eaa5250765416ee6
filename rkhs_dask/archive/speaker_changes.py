"""Judging the speaker screen of each recording against the archive's speakers.

The screen splits a recording into its two most different sides. A change of speaker is likely if they
differ, if one fits the recording's speaker less than is usual in the archive, and if it fits another speaker.
"""

from typing import NamedTuple

import numpy as np

from rkhs_dask.calibration.builtin import load_parameters
from rkhs_dask.clustering.neighbours import nearest
from rkhs_dask.diarization.clusters import compute_reliability
from rkhs_dask.diarization.screen import NO_PART
from rkhs_dask.vector_math import cluster_means, unit_length

ALONE_WEIGHTS = np.array([11.4, -11.5, -0.25, -1.7])
"""The log odds from a recording alone: a constant, and weights of the similarity of the sides and of the
logarithms of their seconds, the odd side's first."""
ARCHIVE_WEIGHTS = np.array([0.9, -3.8, 0.1, -0.8, -6.0, 5.8])
"""The same where the speaker has other recordings. The two further terms are the odd side's similarities with
that speaker and with the nearest other one, each less its median in the archive."""
MIN_ROWS, MIN_SPEAKERS = 30, 8
"""In a smaller archive, neither its mean vector nor those medians can be estimated."""
MIN_RELATIVE_FIT, ALIAS_COSINE = 0.6, 0.6
"""A recording's better side must have this share of the median similarity with its speaker. Two labels whose
means have this cosine may be one person."""
OVERLAP_ODDS, OVERLAP_MARGIN = 1.0, 3.0
"""Overlap is suspected from these log odds, or from this much above the archive's median."""
BLOCK_ROWS = 1 << 14


class ChangeOdds(NamedTuple):
    """The (recordings,) log odds of a change of speaker, which are -inf for a recording without sides."""

    alone: np.ndarray
    in_archive: np.ndarray
    """They equal `alone` where the archive adds no evidence."""
    has_speaker: np.ndarray
    """Whether it does add evidence."""


def compute_change_odds(screens: np.ndarray, vectors: np.ndarray, labels: np.ndarray) -> ChangeOdds:
    """Return the odds for `screens`, whose recordings have CAM++ `vectors` and `labels` from 0."""
    rows = np.flatnonzero(screens["similarity"] != NO_PART)
    alone, has_speaker = np.full(len(screens), -np.inf), np.zeros(len(screens), bool)
    terms = np.column_stack(
        [np.ones(len(rows)), screens["similarity"][rows], np.log(screens["seconds"][rows])]
    )
    alone[rows] = terms @ ALONE_WEIGHTS
    if len(rows) < MIN_ROWS or labels.max() + 1 < MIN_SPEAKERS:
        return ChangeOdds(alone, alone, has_speaker)

    own_fits, other_fits = _compare_sides(screens, rows, vectors, labels)
    odd_sides = own_fits.argmin(1)
    terms[odd_sides == 1, 2:] = terms[odd_sides == 1, :1:-1]
    fits = np.column_stack([own_fits.min(1), other_fits[np.arange(len(rows)), odd_sides]])
    is_judged = own_fits.max(1) >= max(MIN_RELATIVE_FIT * np.median(own_fits.max(1)), MIN_RELATIVE_FIT * 0.7)
    if is_judged.sum() < MIN_ROWS:
        return ChangeOdds(alone, alone, has_speaker)
    in_archive, has_speaker[rows] = alone.copy(), is_judged
    in_archive[has_speaker] = np.c_[terms, fits - np.median(fits[is_judged], 0)][is_judged] @ ARCHIVE_WEIGHTS
    return ChangeOdds(alone, in_archive, has_speaker)


def suspect_overlap(screens: np.ndarray) -> np.ndarray:
    """Return the mask of the records `screens` in which two people may speak at once."""
    return screens["overlap"] > min(OVERLAP_ODDS, np.median(screens["overlap"]) + OVERLAP_MARGIN)


def _compare_sides(
    screens: np.ndarray, rows: np.ndarray, vectors: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (rows, 2) similarities of each side with its recording's speaker, and with the next best.

    That speaker is the label, without this recording, that is nearest to it. It need not be the given one.
    """
    units = unit_length(vectors @ load_parameters()["projection"].astype(np.float32))
    units = unit_length(units - units.mean(0))
    means, counts = cluster_means(units, labels)
    centroids, size = unit_length(means), units.shape[1]
    sample = screens["sides"][rows[:: len(rows) // BLOCK_ROWS + 1]]
    side_mean = unit_length(sample.reshape(-1, size).astype(np.float32)).mean(0)

    def compare_block(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        block_labels, indices = labels[block], np.arange(len(block))
        peers = unit_length(
            (means[block_labels] * counts[block_labels, None] - units[block])
            * (counts[block_labels, None] > 1)
        )
        cosines, candidates = nearest(centroids, 2, units[block])
        ranks = (candidates[:, 0] == block_labels).astype(int)
        is_own = np.vecdot(peers, units[block]) >= cosines[indices, ranks]
        speakers = np.where(is_own[:, None], peers, centroids[candidates[indices, ranks]])
        sides = unit_length(screens["sides"][block].reshape(-1, size).astype(np.float32))
        sides = unit_length(sides - side_mean)
        cosines, candidates = (values.reshape(len(block), 2, -1) for values in nearest(centroids, 4, sides))
        is_other = np.vecdot(centroids[candidates], speakers[:, None, None]) < ALIAS_COSINE
        is_other &= (candidates != block_labels[:, None, None]) | (counts[block_labels, None, None] > 2)
        scales = np.sqrt(compute_reliability(screens["seconds"][block]))
        own_cosines = np.vecdot(sides.reshape(len(block), 2, size), speakers[:, None])
        return own_cosines / scales, np.where(is_other, cosines, 0).max(2) / scales

    own_fits, other_fits = zip(
        *map(compare_block, np.array_split(rows, len(rows) // BLOCK_ROWS + 1)), strict=True
    )
    return np.concatenate(own_fits), np.concatenate(other_fits)
