"""Quality measures: what calibration knows about each side of a trial besides the score.

The measures of a recording are one float32 row, with the columns named here. Precomputed frames and
embeddings have only the first two; their other columns are zero.
"""

import numpy as np

BANDS = 9

SECONDS = 0
"""Of speech."""
RECORDINGS = 1
"""How many recordings the row stands for."""
TONES = 2
"""The energy of hum or music in the pauses, as a share of the speech's."""
STEADINESS, VOICING = 3, 4
"""The means over the louder half of the frames; see `vad.partials.Partials`."""
SNR = slice(5, 5 + BANDS)
"""For each band, the speech's level over the noise floor in dB."""
RESPONSE = slice(5 + BANDS, 5 + 2 * BANDS)
"""For each band, the speech's level in dB, less the mean over the bands."""
PITCH = 5 + 2 * BANDS
"""The median pitch of the louder half of the frames, where they are voiced, in Hz; 0 if unknown."""
NON_SPEECH = PITCH + 1
"""The evidence that the sound is no voice: from 0 for clear speech, or if unknown, to 1."""
WIDTH = NON_SPEECH + 1


def of_length(seconds: float) -> np.ndarray:
    """The row of one recording of which only the amount of speech is known."""
    row = np.zeros(WIDTH, np.float32)
    row[[SECONDS, RECORDINGS]] = seconds, 1
    return row


def pooled(rows: np.ndarray) -> np.ndarray:
    """The row of a speaker model, from the rows of its enrolment recordings."""
    return pool_groups(rows, np.array([len(rows)]))[0]


def pool_groups(rows: np.ndarray, row_counts: np.ndarray) -> np.ndarray:
    """Return `pooled` for each consecutive group of `rows`. `row_counts` has their sizes."""
    rows, starts = rows.astype(np.float64), row_counts.cumsum() - row_counts
    totals = np.add.reduceat(rows[:, [SECONDS, RECORDINGS]], starts)
    means = np.add.reduceat(rows * rows[:, [SECONDS]], starts) / totals[:, :1]
    means[:, [SECONDS, RECORDINGS]] = totals
    return means.astype(np.float32)
