"""Feature warping: each value becomes its rank among its neighbours in time."""

import numpy as np

from rkhs_dask.compiled.jit import jit
from rkhs_dask.compiled.simd import LANES, counted, load, splat, store, tally


def warp_features(tracks: np.ndarray, window: int) -> np.ndarray:
    """Warp `tracks` (dimensions, frames) to uniform on (-½, ½). Equal values share their middle rank.

    Ranks are taken over `window` frames, also at both ends. A shorter recording is one window.
    """
    frame_count = tracks.shape[1]
    padded, warped = np.zeros((2, len(tracks), frame_count + LANES), np.float32)
    padded[:, :frame_count] = tracks
    _compute_ranks(padded, frame_count, min(window, frame_count), warped)
    return warped[:, :frame_count]


@jit
def _compute_ranks(tracks: np.ndarray, frame_count: int, window: int, out: np.ndarray) -> None:
    """Fill `out`, with one frame per lane. Each region overwrites the previous one's excess lanes."""
    half, scale = window // 2, splat(0.5 / window)
    last = frame_count - window
    for dimension in range(len(tracks)):
        row = dimension * tracks.shape[1]
        for region, (start, stop) in enumerate(((0, half), (half, last + half), (last + half, frame_count))):
            for t in range(row + start, row + stop, LANES):
                values, balance = load(tracks, t), splat(0.0)
                if region == 1:  # the window slides
                    for k in range(window):
                        balance = tally(balance, values, load(tracks, t - half + k))
                else:
                    fixed = tracks[dimension, last if region else 0 :]
                    for k in range(window):
                        balance = tally(balance, values, splat(fixed[k]))
                store(out, t, counted(balance) * scale)
