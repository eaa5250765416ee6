"""The audio fingerprint: how the resolved harmonics change, in 32 bits for each 16 ms.

A frame is one little-endian word, stored as four int8 values. Its low HASH_BITS bits are the signs of fixed
projections of the change in the magnitude spectrum. They depend mostly on the strongest harmonics, which a
codec preserves and a speaker cannot repeat. The next 7 bits hold the level of that change in decibels, and
the top bit marks sound, as opposed to silence, steady noise or a steady tone.
"""

import hashlib
from functools import cache

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from rkhs_dask import quality
from rkhs_dask.dsp.spectrum import Analyser, FilterBank
from rkhs_dask.extractors.base import Speech
from rkhs_dask.extractors.tap import Tap, TapExtractor

RATE, WINDOW, HOP = 4000, 512, 64
HOP_SECONDS, FRAME_SECONDS = HOP / RATE, (WINDOW + 2 * HOP) / RATE
"""Frame `n` describes the FRAME_SECONDS from `n * HOP_SECONDS`: it compares two spectra, two hops apart."""
BAND_CENTRES = np.arange(36, 218, 2)
"""The FFT bins of the triangular bands, from 280 to 1690 Hz."""
HASH_BITS, LEVEL_MASK, SOUND_SHIFT = 24, 127, 31
HASH_MASK = (1 << HASH_BITS) - 1
LEVEL_OFFSET_DB, MIN_SOUND_LEVEL, MAX_IDLE_LEVEL = 100, 28, 48
"""The quantisation noise of 16-bit samples has a level of about 14. Up to MAX_IDLE_LEVEL, a frame may be a
codec's idle or comfort noise, so it is sound only within MAX_DEPTH_DB of the whole recording's peak."""
MIN_RELATIVE_CHANGE = 0.03
"""A spectrum that changes by less than this share of its norm is a steady tone, and has level 0."""
CONTEXT_FRAMES, MIN_PROMINENCE_DB, MAX_DEPTH_DB = 64, 7, 30
"""Sound is this far above the floor, and at most this far below the peak, of the surrounding frames."""


class Fingerprint(TapExtractor):
    """The (frames, 4) int8 fingerprint of the whole recording, for `archive.excerpts`."""

    version = 2

    @property
    def width(self) -> int:
        return 4

    @property
    def frame_rate(self) -> float:
        return 1 / HOP_SECONDS

    @property
    def frame_bytes(self) -> int:
        return self.width

    def create_tap(self) -> Tap:
        return _FingerprintTap(self.sample_rate)


class _FingerprintTap:
    def __init__(self, sample_rate: int) -> None:
        self._resampler = soxr.ResampleStream(sample_rate, RATE, 1, quality="MQ")
        self._encoder = _WordEncoder()
        self._analyser = Analyser(_create_filter_bank(), self._encoder.encode_block)

    def feed(self, block: np.ndarray) -> None:
        self._analyser.feed(self._resampler.resample_chunk(np.asarray(block, np.float32)))

    def finish(self) -> Speech:
        self._analyser.feed(self._resampler.resample_chunk(np.zeros(0, np.float32), last=True))
        words = np.concatenate(self._analyser.finish_blocks())
        if not len(words):  # shorter than FRAME_SECONDS
            words = np.zeros(1, np.uint32)
        words |= _detect_sound((words >> HASH_BITS).astype(np.int16)).astype(np.uint32) << SOUND_SHIFT
        return Speech(words.astype("<u4", copy=False).view(np.int8).reshape(-1, 4), quality.of_length(0))


class _WordEncoder:
    def __init__(self) -> None:
        self._previous = np.zeros((len(BAND_CENTRES), 0), np.float32)

    def encode_block(self, energies: np.ndarray) -> np.ndarray:
        """Return the words, without their sound bit, for the next (bands + 1, frames) `energies`."""
        with np.errstate(all="ignore"):  # a frame that overflows gets level 0
            magnitudes = np.hstack([self._previous, np.sqrt(energies[:-1])])
            self._previous = magnitudes[:, -2:].copy()
            changes = magnitudes[:, 2:] - magnitudes[:, :-2]
            powers = np.einsum("bf,bf->f", changes, changes)
            is_changing = powers > MIN_RELATIVE_CHANGE**2 * np.square(magnitudes[:, 2:]).sum(0)
            levels = np.where(is_changing, 10 * np.log10(powers) + LEVEL_OFFSET_DB, 0).clip(0, LEVEL_MASK)
            hashes = np.exp2(np.arange(HASH_BITS, dtype=np.float32)) @ (_create_projections() @ changes > 0)
        return hashes.astype(np.uint32) | np.rint(levels).astype(np.uint32) << HASH_BITS


def _detect_sound(levels: np.ndarray) -> np.ndarray:
    """Return whether each of `levels` is sound. The floor is the morphological opening of `levels`."""
    size = min(CONTEXT_FRAMES, len(levels))
    floors = _slide(np.maximum, np.pad(_slide(np.minimum, levels, size), size - 1), size)
    peaks = _slide(np.maximum, np.pad(levels, size), 2 * size + 1)
    min_level = min(max(levels.max() - MAX_DEPTH_DB, MIN_SOUND_LEVEL), MAX_IDLE_LEVEL)
    return levels >= np.maximum(floors + MIN_PROMINENCE_DB, peaks - MAX_DEPTH_DB).clip(min_level)


def _slide(function: np.ufunc, values: np.ndarray, size: int) -> np.ndarray:
    """Return the reduction by `function` of each `size` consecutive `values`."""
    return function.reduce(sliding_window_view(values, len(values) - size + 1))


@cache
def _create_filter_bank() -> FilterBank:
    """The weights rise by 3 dB an octave, so that a high-pass filter does not remove the dominant bands."""
    triangles = (1 - abs(np.arange(WINDOW // 2 + 1) - BAND_CENTRES[:, None]) / 2).clip(0)
    return FilterBank(np.hanning(WINDOW), HOP, triangles * BAND_CENTRES[:, None] / BAND_CENTRES[0])


@cache
def _create_projections() -> np.ndarray:
    """Return (HASH_BITS, bands) pseudorandom signs. A hash, unlike NumPy's generators, never changes."""
    values = np.frombuffer(hashlib.shake_128(b"fingerprint").digest(HASH_BITS * len(BAND_CENTRES)), np.int8)
    return np.where(values < 0, -1, 1).astype(np.float32).reshape(HASH_BITS, -1)
