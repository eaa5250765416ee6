"""Finding the background speaker that a voice may belong to.

Someone who is in the background would be compared with their own recordings as if those were impostors',
and be rejected. So back ends leave that speaker out.
"""

from typing import Annotated

import numpy as np
from pydantic import Field, StrictInt

from rkhs_dask.settings import Settings

LARGEST_SHARE = 0.2
"""Beyond the first speaker, at most this share of the recordings is left out."""
STANDS_OUT, FEWEST_SPEAKERS = 6.0, 15
"""A speaker stands out by so many robust standard deviations, among at least so many."""


class LeaveOut(Settings):
    """How many recordings of a voice's closest background speakers are left out."""

    leave_out: Annotated[StrictInt, Field(ge=0, le=200)] = 0


def closest_speakers(scores: np.ndarray, speakers: np.ndarray, recordings: int) -> np.ndarray:
    """In each row of (voices, background) `scores`, mark the best speakers, until they hold `recordings`."""
    if not recordings or len(set(speakers.tolist())) < 3:
        return np.zeros(scores.shape, bool)
    evidence, owner, counts = _by_speaker(scores, speakers)
    order = np.argsort(-evidence, axis=1)
    ahead = counts[order].cumsum(1) - counts[order]
    marked = np.zeros(evidence.shape, bool)
    np.put_along_axis(marked, order, ahead < min(recordings, LARGEST_SHARE * len(speakers)), 1)
    return marked[:, owner]


def outstanding_speakers(scores: np.ndarray, speakers: np.ndarray) -> np.ndarray:
    """Mark the best speaker of each row, but only where no stranger would stand out so far."""
    evidence, owner, _ = _by_speaker(scores, speakers)
    spread = 1.4826 * np.median(np.abs(evidence), axis=1, keepdims=True)
    best = (evidence == evidence.max(1, keepdims=True)) & (evidence > STANDS_OUT * spread)
    return best[:, owner] & (evidence.shape[1] >= FEWEST_SPEAKERS)


def _by_speaker(scores: np.ndarray, speakers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each speaker's mean score above the row's median, shrunk as if by one more recording at the median.

    Also returns the number of each recording's speaker, and each speaker's count of recordings.
    """
    _, owner, counts = np.unique(speakers, return_inverse=True, return_counts=True)
    sums = np.add.reduceat(scores[:, np.argsort(owner, kind="stable")], counts.cumsum() - counts, axis=1)
    return (sums - counts * np.median(scores, axis=1, keepdims=True)) / (counts + 1), owner, counts
