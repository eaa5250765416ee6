"""The distortion of the GSM full-rate codec (RPE-LTP, GSM 06.10), imitated in floating point.

The steps and quantisers are the standard's, but the result is not bit-exact, and no bits are packed.
It takes an eighth of the time of libsndfile's encoder and decoder.
Values are on the scale of its 16-bit words.
"""

import numpy as np
from numba import njit

from rkhs_dask.compiled.jit import jit
from rkhs_dask.compiled.simd import LANES, load, splat, store

FRAME, SUBFRAME, ORDER, LONGEST_LAG = 160, 40, 8, 120
_REFLECTIONS, _RATIOS = (-1, -0.95, -0.675, 0.675, 0.95, 1), (-1.625, -1.225, -0.675, 0.675, 1.225, 1.625)
"""The corners of the standard's approximation to log-area ratios."""
_SLOPES = np.array([20, 20, 20, 20, 13.637, 15, 8.334, 8.824])
_OFFSETS = np.array([0, 0, 4, -5, 0.184, -3.5, -0.666, -2.235])
_LEVELS = np.array([32, 32, 16, 16, 8, 8, 4, 4])
_INTERVAL = np.repeat(np.arange(4), [13, 14, 13, 120])
"""For each sample of a frame, how many quarters less one the filter has moved from the last frame's."""
_WEIGHTING = np.array([-134, -374, 0, 2054, 5741, 8192, 5741, 2054, 0, -374, -134], np.float32) / 8192
_EMPHASIS, _DC_POLE = 28180 / 32768, 32735 / 32768


def apply_gsm_codec(samples: np.ndarray) -> np.ndarray:
    """Return the 8 kHz `samples`, which lie within ±1, after encoding and decoding."""
    words = np.floor(np.pad(samples, (0, -len(samples) % FRAME)) * 4096, dtype=np.float32) * 4
    speech = _preemphasise(words)
    reflections = _compute_reflections(speech.reshape(-1, FRAME))
    decoded = _synthesise_speech(_quantise_residual(_compute_residual(speech, reflections)), reflections)
    return (np.floor(decoded[: len(samples)] / 4) / 4096).clip(-1, 1)


def _compute_reflections(frames: np.ndarray) -> np.ndarray:
    """Return (frames, 4, ORDER): each interval's quantised reflection coefficients, by Levinson-Durbin."""
    lags = np.array([np.vecdot(frames[:, lag:], frames[:, : FRAME - lag]) for lag in range(ORDER + 1)], float)
    error, reflections = lags[0] * (1 + 1e-6) + 1e-9, np.zeros((ORDER, len(frames)))
    predictor = np.vstack([np.ones(len(frames)), reflections])
    for stage in range(1, ORDER + 1):
        reflections[stage - 1] = coefficient = -(predictor[:stage] * lags[stage:0:-1]).sum(0) / error
        predictor[: stage + 1] += coefficient * predictor[stage::-1]
        error *= 1 - coefficient**2
    codes = np.rint(np.interp(reflections.T, _REFLECTIONS, _RATIOS) * _SLOPES + _OFFSETS).clip(
        -_LEVELS, _LEVELS - 1
    )
    ratios = (codes - _OFFSETS) / _SLOPES
    moves = np.diff(ratios, axis=0, prepend=0)[:, None] * np.array([[0.75], [0.5], [0.25], [0]])
    return np.interp(ratios[:, None] - moves, _RATIOS, _REFLECTIONS).astype(np.float32)


@jit
def _preemphasise(words: np.ndarray) -> np.ndarray:
    """Return `words` without their DC offset, and pre-emphasised."""
    speech, previous, level = np.empty_like(words), 0.0, 0.0
    for n, word in enumerate(words):
        changed = word - previous + _DC_POLE * level
        speech[n], previous, level = np.rint(changed - _EMPHASIS * level), word, changed
    return speech


@jit
def _compute_residual(speech: np.ndarray, reflections: np.ndarray) -> np.ndarray:
    """Apply the short-term analysis lattice with `reflections` (frames, 4, ORDER) to `speech`."""
    residual, backward = np.empty_like(speech), np.zeros(ORDER, np.float32)
    for n, sample in enumerate(speech):
        coefficients, forward, carried = reflections[n // FRAME, _INTERVAL[n % FRAME]], sample, sample
        for stage in range(ORDER):
            delayed, backward[stage] = backward[stage], carried
            forward, carried = (
                forward + np.rint(coefficients[stage] * delayed),
                delayed + np.rint(coefficients[stage] * forward),
            )
        residual[n] = forward
    return residual


@jit
def _quantise_residual(residual: np.ndarray) -> np.ndarray:
    """Return `residual` as decoded: a long-term prediction, plus 13 pulses of 3 bits per subframe."""
    history, lags = np.zeros(LONGEST_LAG + len(residual), np.float32), LONGEST_LAG - SUBFRAME + 1
    fits = np.empty(lags + LANES, np.float32)
    remainder, smooth = np.zeros(SUBFRAME + 10, np.float32), np.zeros(SUBFRAME, np.float32)
    for start in range(0, len(residual), SUBFRAME):
        for first in range(0, lags, LANES):  # the correlations with the past, the longest lag first
            total = splat(0.0)
            for n in range(SUBFRAME):
                total = total + splat(residual[np.uint64(start + n)]) * load(history, start + first + n)
            store(fits, first, total)
        echo, best = start + lags - 1, np.float32(0)
        for at in range(lags - 1, -1, -1):
            if fits[at] > best:
                echo, best = start + at, fits[at]
        ratio = best / (_compute_dot(history, echo, history, echo, SUBFRAME, 1) + 1e-9)
        gain = 0.1 if ratio <= 0.2 else 0.35 if ratio <= 0.5 else 0.65 if ratio <= 0.8 else 1.0
        rebuilt = history[start + LONGEST_LAG :]
        for n in range(SUBFRAME):
            rebuilt[n] = np.rint(gain * history[echo + n])
            remainder[n + 5] = residual[start + n] - rebuilt[n]
        for n in range(SUBFRAME):
            smooth[n] = np.rint(_compute_dot(_WEIGHTING, 0, remainder, n, len(_WEIGHTING), 1))
        grid, max_energy, peak = 0, np.float32(0), np.float32(0)
        for first in range(4):
            energy = _compute_dot(smooth, first, smooth, first, 13, 3)
            if energy > max_energy:
                grid, max_energy = first, energy
        for n in range(grid, grid + 39, 3):
            peak = max(peak, abs(smooth[n]))
        step = (
            2.0 ** np.floor(np.log2(max(peak, np.float32(256)))) / 8
        )  # the scale has three bits of mantissa
        scale = (np.floor(peak / step) + 1) * step
        for n in range(grid, grid + 39, 3):
            rebuilt[n] += np.rint((np.floor(4 * smooth[n] / scale) + 0.5) * scale / 4)
    return history[LONGEST_LAG:]


@njit(inline="always")
def _compute_dot(
    x: np.ndarray, x_start: int, y: np.ndarray, y_start: int, count: int, step: int
) -> np.float32:
    total = np.float32(0)
    for n in range(count):
        total += x[np.uint64(x_start + n * step)] * y[np.uint64(y_start + n * step)]
    return total


@jit
def _synthesise_speech(residual: np.ndarray, reflections: np.ndarray) -> np.ndarray:
    """Apply the short-term synthesis lattice with `reflections` to `residual`, and de-emphasise."""
    speech, backward, level = np.empty_like(residual), np.zeros(ORDER + 1, np.float32), 0.0
    for n, sample in enumerate(residual):
        coefficients, forward = reflections[n // FRAME, _INTERVAL[n % FRAME]], sample
        for stage in range(ORDER - 1, -1, -1):
            forward -= np.rint(coefficients[stage] * backward[stage])
            backward[stage + 1] = backward[stage] + np.rint(coefficients[stage] * forward)
        backward[0] = forward
        speech[n] = level = forward + np.rint(_EMPHASIS * level)
    return speech
