"""A small neural network that finds music under or beside speech, from `music_features`.

`benchmarks/archive/fit_music.py` writes its weights.
"""

import math
from pathlib import Path

import numpy as np

from rkhs_dask.vad.music_features import HOP_SECONDS, get_persistence_spectrum, pool_features
from rkhs_dask.vad.speech_classifier import compute_log_odds

WEIGHTS_PATH = Path(__file__).with_suffix(".npz")
WINDOW_FRAMES, MIN_WINDOW_FRAMES = 48, 12
"""The network rates windows of 3.1 s, which overlap by at least half, or a shorter recording whole."""
PASSAGE_WINDOWS = 3
"""A passage's log odds are the mean of so many consecutive windows."""
MIN_LEVEL = 10**-2.5
"""Windows below this fraction of the recording's level have no music."""
MAX_LOG_ODDS = 8.0
LENGTH_PENALTY = 0.5
"""The log odds fall by this times the logarithm of the passage count, as each can be a false alarm."""


def compute_window_features(
    samples: np.ndarray, sample_rate: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the start seconds, the features and the levels of the windows of `samples` at `sample_rate`."""
    rows = get_persistence_spectrum(sample_rate).analyse(samples)
    frame_count = min(WINDOW_FRAMES, rows.shape[1])
    last_start = rows.shape[1] - frame_count
    step_count = math.ceil(last_start / (WINDOW_FRAMES // 2))
    starts = np.arange(step_count + 1) * last_start // max(step_count, 1)
    return starts * HOP_SECONDS, *pool_features(rows, starts, frame_count)


class MusicDetector:
    """Rates the chunks of a recording at `sample_rate`. It keeps three numbers for each window."""

    def __init__(self, sample_rate: int) -> None:
        self._sample_rate = sample_rate
        self._windows: list[np.ndarray] = []

    def add_chunk(self, samples: np.ndarray, offset: float) -> None:
        """Rate `samples`, which start `offset` seconds into the recording."""
        if get_persistence_spectrum(self._sample_rate).count_frames(len(samples)) >= MIN_WINDOW_FRAMES:
            starts, features, levels = compute_window_features(samples, self._sample_rate)
            self._windows.append(
                np.array([offset + starts, compute_log_odds(features, WEIGHTS_PATH), levels])
            )

    def find_music(self) -> tuple[float, float]:
        """Return the score from 0 to 1 of the most musical passage, and its start in seconds.

        Both are NaN for digital silence, and for fewer than MIN_WINDOW_FRAMES.
        """
        starts, log_odds, levels = np.hstack([np.zeros((3, 0)), *self._windows])
        if not len(levels) or not levels.max() > 1e-15:
            return np.nan, np.nan
        is_audible = levels >= MIN_LEVEL * np.sort(levels)[round(0.95 * (len(levels) - 1))]
        log_odds = np.where(is_audible, log_odds.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS), -MAX_LOG_ODDS)
        count = min(PASSAGE_WINDOWS, len(log_odds))
        passages = np.convolve(log_odds, np.full(count, 1 / count), "valid")
        best = int(passages.argmax())
        score = 1 / (1 + math.exp(LENGTH_PENALTY * math.log(len(passages)) - passages[best]))
        return score, float(starts[best + log_odds[best : best + count].argmax()])
