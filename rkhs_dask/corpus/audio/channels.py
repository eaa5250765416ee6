"""Telling one voice in stereo from the two sides of a call.

The channels of one voice are near copies, or silent, or two microphones that hear the same sound. Each side
of a call has sound of its own, even where it also carries the other's echo.
"""

from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rkhs_dask.errors import BadRecording

FRAME_SECONDS = 0.03
COPY_CORRELATION = 0.99
SILENT_RATIO = 1e-5
"""A channel is silent 50 dB below the main one."""
STEADY_RATIO = 4
"""A channel holds only hiss or hum if its power varies by less than 6 dB."""
MAX_DELAY_SECONDS = 0.1
MIN_PEAK = 9
"""The whitened cross-correlation of unrelated sounds stays below about 5 standard deviations."""
OWN_RATIO, OWN_SHARE = 10, 0.05
"""A channel has sound of its own if this share of its loud frames is 10 dB above what another predicts."""
_FRAMES_OF_A_WORD, _FRAMES_COMPARED = 8, 128


def voice_channel(blocks: Iterable[np.ndarray], rate: int) -> int | None:
    """Return the channel to take from blocks (samples, channels) of one voice, or None if they differ."""
    hop = round(FRAME_SECONDS * rate)
    each, products, loudest, highest = [], np.zeros(()), np.empty(0), -1.0
    for block in blocks:
        rows = np.ascontiguousarray(block.T)
        if not np.isfinite(rows).all():
            raise BadRecording("it holds NaN or infinite samples")
        products = products + rows @ rows.T
        each.append(powers := _frame_powers(rows, hop))
        totals = np.convolve(powers.sum(0), np.ones(_FRAMES_COMPARED))
        if totals.max() > highest:
            highest, start = totals.max(), max(0, int(totals.argmax()) + 1 - _FRAMES_COMPARED)
            loudest = rows[:, start * hop : (start + _FRAMES_COMPARED) * hop]

    powers = np.hstack(each)
    ranked = np.sort(powers, axis=1)
    floor, loud = (
        ranked[:, ranked.shape[1] // 10],
        ranked[:, -1 - min(_FRAMES_OF_A_WORD, ranked.shape[1] // 10)],
    )
    silent = loud <= SILENT_RATIO * loud.max()
    if not (steady := loud < STEADY_RATIO * floor)[~silent].all():
        silent |= steady
    activity = (loud - floor) * ~silent
    main = int(np.argmax(~silent & (activity >= 0.8 * activity.max())))  # the first, of those within 1 dB

    def same_voice(other: int) -> bool:
        scale = np.sqrt(products[main, main]) * np.sqrt(products[other, other])
        return bool(abs(products[main, other]) >= COPY_CORRELATION * scale) or (
            _hear_one_sound(loudest[main], loudest[other], rate)
            and not _has_own_sound(powers[other], powers[main], floor[other], loud[other], loud[main])
            and not _has_own_sound(powers[main], powers[other], floor[main], loud[main], loud[other])
        )

    return main if all(same_voice(int(other)) for other in np.flatnonzero(~silent)) else None


def _frame_powers(rows: np.ndarray, hop: int) -> np.ndarray:
    """The variance of each channel in each frame: (channels, frames)."""
    count = max(1, rows.shape[1] // hop)
    frames = rows[:, : count * hop].reshape(len(rows), count, -1)
    return frames.var(axis=2).astype(np.float64)


def _hear_one_sound(first: np.ndarray, second: np.ndarray, rate: int) -> bool:
    """Whether the cross-correlation, whitened over the telephone band (GCC-PHAT), peaks at a small delay."""
    size = 1 << len(first).bit_length()
    left, right = np.fft.rfft(np.stack([first, second]) * np.hanning(len(first)).astype(np.float32), size)
    cross, hertz = left * right.conj(), np.fft.rfftfreq(size, 1 / rate)
    whitened = cross / (abs(cross) + 1e-30) * ((hertz > 200) & (hertz < 3400))
    correlation = abs(np.fft.irfft(whitened, size))
    reach = max(1, round(MAX_DELAY_SECONDS * rate))
    near = np.r_[correlation[:reach], correlation[-reach:]]
    return bool(near.max() > MIN_PEAK * np.median(near) / 0.6745)


def _has_own_sound(own: np.ndarray, other: np.ndarray, floor: float, loud: float, other_loud: float) -> bool:
    """Whether the frame powers `own` often exceed what `other` predicts, with delay and reverberation."""
    leading = other >= other_loud / 10
    gain = np.quantile(_nearby_peak(own, 3, 0)[leading] / other[leading], 0.25)
    predicted = gain * _nearby_peak(other, 8, 4)
    active = own > max(STEADY_RATIO * floor, loud / 100)
    count = np.count_nonzero(active & (own > OWN_RATIO * predicted))
    return bool(count > max(_FRAMES_OF_A_WORD / 2, OWN_SHARE * np.count_nonzero(active)))


def _nearby_peak(powers: np.ndarray, before: int, after: int) -> np.ndarray:
    return sliding_window_view(np.pad(powers, (before, after)), before + 1 + after).max(axis=1)
