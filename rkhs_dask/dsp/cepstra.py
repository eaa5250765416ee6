"""From filter-bank energies to cepstra and their deltas."""

from functools import cache

import numpy as np

from rkhs_dask.compiled.jit import jit

_STRIP = 4
"""Cepstra are computed in groups of this size, so that their rounding is independent of their count."""


def compute_static_tracks(energies: np.ndarray, cepstrum_count: int) -> np.ndarray:
    """Return (rows, frames): the filters' total energy, the frame energy, its logarithm, and the cepstra.

    `energies` (filters + 1, frames) is a block from a mel `FilterBank`, and is overwritten. It is floored
    at 120 dB below its loudest frame. `cepstrum_count` is rounded up to a multiple of 4.
    """
    cosines, frame_count = (
        _create_dct_matrix(-(-cepstrum_count // _STRIP), len(energies) - 1),
        energies.shape[1],
    )
    tracks = np.empty((3 + _STRIP * len(cosines), frame_count), np.float32)
    with np.errstate(all="ignore"):  # `detect_speech` reports what is not finite
        tracks[0], tracks[1] = energies[:-1].sum(0), energies[-1]
        np.maximum(energies, max(energies[-1].max(initial=0) * np.float32(1e-12), 1e-37), out=energies)
        logs = np.log(energies, out=energies)
        tracks[2] = logs[-1]
        np.matmul(cosines, logs[:-1], out=tracks[3:].reshape(len(cosines), _STRIP, frame_count))
    return tracks


@cache
def _create_dct_matrix(strip_count: int, filter_count: int) -> np.ndarray:
    """Return the orthonormal DCT-II without its row 0, as (strip_count, _STRIP, filter_count)."""
    angles = (
        np.outer(np.arange(1, strip_count * _STRIP + 1), np.arange(filter_count) + 0.5) * np.pi / filter_count
    )
    return (
        (np.sqrt(2 / filter_count) * np.cos(angles))
        .astype(np.float32)
        .reshape(strip_count, _STRIP, filter_count)
    )


@jit
def compute_deltas(tracks: np.ndarray) -> np.ndarray:
    """Return the slope of `tracks` (rows, frames) over ±2 frames. The first and last frames repeat."""
    last, slopes = tracks.shape[1] - 1, np.empty_like(tracks)
    for row in range(len(tracks)):
        x, slope = tracks[row], slopes[row]
        for t in range(last - 3):
            slope[t + 2] = (x[t + 3] - x[t + 1] + np.float32(2) * (x[t + 4] - x[t])) * np.float32(0.1)
        for t in (0, min(1, last), max(last - 1, 0), last):
            slope[t] = 0.1 * (x[min(t + 1, last)] - x[max(t - 1, 0)]) + 0.2 * (
                x[min(t + 2, last)] - x[max(t - 2, 0)]
            )
    return slopes
