"""The times of frames, run-length encoded.

Spans are float32 (runs, 3) rows of start seconds, end seconds and frame count. A run is consecutive frames
that evenly cover [start, end).
"""

import numpy as np


def compute_spans(frame_indices: np.ndarray, hop_seconds: float, offset_seconds: float) -> np.ndarray:
    """Return the spans of the ascending `frame_indices` (frames,), with a row for each consecutive run.

    Frame `i` lasts `hop_seconds`, and starts at `offset_seconds + i * hop_seconds`.
    """
    is_boundary = np.ones(len(frame_indices) + 1, bool)
    is_boundary[1:-1] = frame_indices[1:] != frame_indices[:-1] + 1
    (boundaries,) = is_boundary.nonzero()
    counts = boundaries[1:] - boundaries[:-1]
    starts = offset_seconds + frame_indices[boundaries[:-1]] * hop_seconds
    spans = np.empty((len(counts), 3), np.float32)
    spans[:, 0], spans[:, 1], spans[:, 2] = starts, starts + counts * hop_seconds, counts
    return spans


def expand_spans(spans: np.ndarray) -> np.ndarray:
    """Return the float64 (frames, 2) start and end seconds of each frame of `spans` (runs, 3)."""
    starts, ends, counts = spans.astype(np.float64).T
    runs = np.repeat(np.arange(len(spans)), counts.astype(np.intp))
    indices_in_run = np.arange(len(runs)) - (counts.cumsum() - counts)[runs]
    fractions = (indices_in_run[:, None] + [0, 1]) / counts[runs, None]
    return starts[runs, None] + fractions * (ends - starts)[runs, None]
