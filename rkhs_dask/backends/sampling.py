"""Choosing the recordings that a back end learns from, where the background has too many."""

import numpy as np

RECORDINGS_PER_ROUND = 4
"""Recordings of a speaker that show well enough how that voice varies."""


def sample_speakers(rows: np.ndarray, speakers: np.ndarray, limit: int) -> np.ndarray:
    """Return up to `limit` of `rows`, a few of each speaker in turn. `speakers` is by row."""
    if len(rows) <= limit:
        return rows
    rows = rows[np.argsort(speakers[rows], kind="stable")]
    ranks = np.arange(len(rows)) - np.searchsorted(speakers[rows], speakers[rows])
    return np.sort(rows[np.argsort(ranks // RECORDINGS_PER_ROUND, kind="stable")[:limit]])
