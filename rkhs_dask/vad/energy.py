"""The energy detector that tells speech from pauses."""

import numpy as np

from rkhs_dask.errors import BadRecording

DECIBEL = np.log(10) / 10
SILENCE = 70 * DECIBEL
"""Frames this far below the loudest are padding, and do not affect the threshold."""
STEADY = 3 * DECIBEL
"""Speech moves the level by more than this; hum and hiss do not."""


def detect_speech(energies: np.ndarray, threshold: float, non_voice: np.ndarray) -> np.ndarray:
    """Return a (frames,) mask of speech, from the `energies` (filters + 1, frames) of a `FilterBank`.

    A frame is speech above `threshold` of the way from the 10th to the 95th percentile of log energy.
    Frames in the mask `non_voice` are ignored, and are never speech.
    """
    if not np.isfinite(energies).all():
        raise BadRecording("the samples are far outside the range -1 to 1")
    if not energies.size:
        return np.zeros(0, bool)
    energy = energies[-1]
    is_active = energy > energy.max() * np.exp(-SILENCE)
    if not is_active.any():
        raise BadRecording("no speech: digital silence")
    if _is_steady(energies[:-1].sum(0)[is_active]):
        raise BadRecording("no speech: steady noise or a tone")
    is_active &= ~non_voice
    if not is_active.any():
        return is_active
    low, high = _compute_log_quantiles(energy[is_active], 0.1, 0.95)
    return is_active & (
        energy > np.exp(low + max(threshold * (high - low), min(STEADY, 10 * threshold * STEADY)))
    )


def _is_steady(energy: np.ndarray) -> bool:
    """Return whether `energy` (frames,) is constant. Pre-emphasis and a ten-frame sum smooth rumble."""
    if len(energy) < 30:
        return False
    smooth = np.convolve(energy, np.ones(10, np.float32), "valid")
    low, high = _compute_log_quantiles(smooth, 0.1, max(0.95, 1 - 50 / len(smooth)))
    return bool(high - low < STEADY)


def _compute_log_quantiles(values: np.ndarray, *quantiles: float) -> np.ndarray:
    return np.log(np.sort(values)[[round(quantile * (len(values) - 1)) for quantile in quantiles]] + 1e-37)
