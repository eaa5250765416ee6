"""A bit-exact GSM 06.10 decoder for WAV files, many times faster than libsndfile's.

A packet of 65 bytes holds two frames of 160 samples, lowest bit first. A frame is eight log-area ratios
(36 bits) and four subframes (56 bits each): pitch lag, pitch gain, grid offset, scale and 13 pulses.
"""

from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from numba import njit

from rkhs_dask.compiled import simd_int16 as simd
from rkhs_dask.compiled.jit import jit
from rkhs_dask.corpus.audio.layout import BLOCK, GSM_PACKET_BYTES, GSM_PACKET_SAMPLES, truncated

_MIN_LAG, _MAX_LAG = 40, 120
_PITCH_GAINS = np.array([3277, 11469, 21299, 32767], np.int16)
_RATIO_BITS = (6, 6, 5, 5, 4, 4, 3, 3)
_STRETCHES = (0, 13, 27, 40, 160)
"""A frame's filter moves from the last frame's to its own in three steps, which end at these samples."""
_DEEMPHASIS = 28180
_SCALE = np.float32(2.0**-15)


def _ratio_table() -> np.ndarray:
    """Log-area ratios by their place and their code."""
    bias = np.array([0, 0, 2048, -2560, 94, -1792, -341, -1144])[:, None]
    slope = np.array([13107, 13107, 13107, 13107, 19223, 17476, 31454, 29708])[:, None]
    codes = np.arange(64) - (1 << np.array(_RATIO_BITS) - 1)[:, None]
    return (2 * ((slope * ((codes << 10) - 2 * bias) + (1 << 14)) >> 15)).astype(np.int16)


def _pulse_table() -> np.ndarray:
    """Pulse heights by the subframe's scale, a tiny floating-point number, and the pulse's code."""
    table = np.empty((64, 8), np.int16)
    for scale in range(64):
        exponent = max(0, (scale >> 3) - 1)
        mantissa = scale - 8 * exponent
        while mantissa < 8:
            mantissa, exponent = 2 * mantissa + 1, exponent - 1
        heights = ((2048 * mantissa + 2047) * (np.arange(-7, 8, 2) << 12) + (1 << 14)) >> 15
        shift = 6 - exponent
        table[scale] = (heights + (1 << shift >> 1)) >> shift
    return table


_RATIOS, _PULSES = _ratio_table(), _pulse_table()


def read(offset: int, file: BinaryIO, stop: int) -> Iterator[np.ndarray]:
    """Decode the packets at `offset` from their beginning, since each depends on all before it."""
    history = np.zeros(_MAX_LAG, np.int16)
    ratios, backward = np.zeros((2, 8), np.int16)
    lag, level = _MIN_LAG, 0
    step = BLOCK - BLOCK % GSM_PACKET_SAMPLES
    file.seek(offset)
    for start in range(0, stop, step):
        packets = min(step, stop - start) // GSM_PACKET_SAMPLES
        data = file.read(packets * GSM_PACKET_BYTES)
        if len(data) < packets * GSM_PACKET_BYTES:
            raise truncated(start + len(data) // GSM_PACKET_BYTES * GSM_PACKET_SAMPLES, stop, "samples")
        samples = np.empty(packets * GSM_PACKET_SAMPLES, np.float32)
        lag, level = _decode(np.frombuffer(data, np.uint8), history, ratios, backward, lag, level, samples)
        yield samples[:, None]


@njit(inline="always")
def _bits(data: np.ndarray, position: int, count: int) -> int:
    """The bits of `count` bytes from bit `position` on."""
    start = np.uint64(position >> 3)
    word = np.uint64(0)
    for index in range(count):
        word |= np.uint64(data[start + np.uint64(index)]) << np.uint64(8 * index)
    return np.int64(word >> np.uint64(position & 7))  # type: ignore[return-value]


@njit(inline="always")
def _excite(data: np.ndarray, position: int, lag: int, residual: np.ndarray) -> int:
    """Fill `residual` past its history with a frame's pulses plus their echo at the pitch lag."""
    residual[_MAX_LAG:] = 0
    for subframe in range(4):
        start = position + 56 * subframe
        # A packet's last subframes start on a whole byte, and a seventh could lie past the data.
        word = _bits(data, start + 8, 6) if start & 7 == 0 else _bits(data, start + 8, 7)
        grid, scale = (word >> 1) & 3, (word >> 3) & 63
        for pulse in range(13):
            height = _PULSES[scale, (word >> (9 + 3 * pulse)) & 7]
            residual[np.uint64(_MAX_LAG + 40 * subframe + grid + 3 * pulse)] = height
    for subframe in range(4):
        word = _bits(data, position + 56 * subframe, 2)
        if _MIN_LAG <= word & 127 <= _MAX_LAG:
            lag = word & 127
        gain = simd.splat(_PITCH_GAINS[(word >> 7) & 3])
        for at in range(_MAX_LAG + 40 * subframe, _MAX_LAG + 40 * subframe + 40, 8):
            echo = simd.multiply(gain, simd.load(residual, at - lag))
            simd.store(residual, at, simd.add(simd.load(residual, at), echo))
    return lag


@njit(inline="always")
def _reflections(word: int, ratios: np.ndarray, reflections: np.ndarray) -> None:
    """The eight reflection coefficients of each stretch. `ratios` go from the last frame's to this one's."""
    for stage in range(8):
        old, new = ratios[stage], _RATIOS[stage, word & ((1 << _RATIO_BITS[stage]) - 1)]
        word >>= _RATIO_BITS[stage]
        ratios[stage] = new
        quarters = (old >> 2) + (new >> 2)
        reflections[stage] = quarters + (old >> 1)
        reflections[8 + stage] = (old >> 1) + (new >> 1)
        reflections[16 + stage] = quarters + (new >> 1)
        reflections[24 + stage] = new
    for index in range(32):
        size = abs(np.int32(reflections[index]))
        size = 2 * size if size < 11059 else size + 11059 if size < 20070 else (size >> 2) + 26112
        reflections[index] = -size if reflections[index] < 0 else size


@njit(inline="always")
def _lattice(sample: int, reflection: Any, backward: Any) -> tuple[Any, Any]:
    """One sample through the eight stages, a stage to a lane. It enters at the top and leaves at lane 0.

    Each stage subtracts a product from what the stage above passes down, so all eight results are
    running sums, found in three steps. That is exact unless a stage saturates; so the stages' own
    rule is then applied until it changes nothing, which is nearly always at once.
    """
    entering, zero = simd.splat(sample), simd.splat(0)
    products = simd.multiply(reflection, backward)
    sums = simd.add_wrapping(products, simd.down_1(products, zero))
    sums = simd.add_wrapping(sums, simd.down_2(sums, zero))
    forward = simd.subtract(simd.subtract(entering, sums), simd.down_4(sums, zero))
    while True:
        exact = simd.subtract(simd.down_1(forward, entering), products)
        if simd.equal(exact, forward):
            break
        forward = exact
    return forward, simd.up_1(simd.add(backward, simd.multiply(reflection, forward)), forward)


@jit
def _decode(
    data: np.ndarray,
    history: np.ndarray,
    ratios: np.ndarray,
    backward: np.ndarray,
    lag: int,
    level: int,
    samples: np.ndarray,
) -> tuple[int, int]:
    """Fill `samples`. The three small arrays and the two numbers returned carry over to the next call."""
    residual = np.empty(_MAX_LAG + 160, np.int16)
    reflections = np.empty(32, np.int16)
    speech = np.empty(160, np.int16)
    state, smoothed, pole = simd.load(backward, 0), simd.splat(level), simd.splat(_DEEMPHASIS)
    for frame in range(len(samples) // 160):
        for at in range(0, _MAX_LAG, 8):
            simd.store(residual, at, simd.load(history, at))
        lag = _excite(data, 260 * frame + 36, lag, residual)
        for at in range(0, _MAX_LAG, 8):
            simd.store(history, at, simd.load(residual, 160 + at))
        _reflections(_bits(data, 260 * frame, 5), ratios, reflections)
        for stretch in range(4):
            reflection = simd.load(reflections, 8 * stretch)
            for at in range(_STRETCHES[stretch], _STRETCHES[stretch + 1]):
                forward, state = _lattice(residual[np.uint64(_MAX_LAG + at)], reflection, state)
                smoothed = simd.add(forward, simd.multiply(smoothed, pole))
                speech[np.uint64(at)] = simd.lowest(simd.add(smoothed, smoothed))
        for at in range(160):
            samples[np.uint64(160 * frame + at)] = np.float32(np.int16(speech[at] & -8)) * _SCALE
    simd.store(backward, 0, state)
    return lag, simd.lowest(smoothed)
