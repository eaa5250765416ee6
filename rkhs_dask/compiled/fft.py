"""The power spectra of `LANES` frames at once, with one frame in each lane."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit, types
from numba.core import cgutils

from rkhs_dask.compiled.intrinsics import shuffle
from rkhs_dask.compiled.jit import jit
from rkhs_dask.compiled.panels import aligned
from rkhs_dask.compiled.simd import LANES, float_vector

WIDTH = LANES // 2
"""The transform works on single registers: a butterfly of wider vectors would not fit into them."""
_vector = float_vector(WIDTH)


class Framing(NamedTuple):
    """How samples are cut into frames, and the tables of their transform."""

    hop: int
    preemphasis: np.float32
    per_frame: bool
    """Whether, as in Kaldi, each frame loses its own mean and is pre-emphasised on its own."""
    taper: np.ndarray
    slots: np.ndarray
    """Where each sample goes: even and odd ones are the real and imaginary parts, in bit-reversed order."""
    cos: np.ndarray
    sin: np.ndarray

    @classmethod
    def of(cls, taper: np.ndarray, hop: int, size: int, preemphasis: float, per_frame: bool) -> Framing:
        """`size` is a power of two. Powers come out divided by it."""
        if not _SHORTEST <= len(taper) <= size:
            raise ValueError(f"a window of {len(taper)} samples does not suit a transform of {size}")
        bits, turns = size.bit_length() - 2, np.exp(-2j * np.pi * np.arange(size) / size)
        reversed_bits = np.array([int(f"{i:0{bits}b}"[::-1], 2) for i in range(size // 2)])
        slots = (2 * reversed_bits[:, None] + [0, 1]).ravel() * WIDTH
        tables = (table.astype(np.float32) for table in (turns.real, turns.imag))
        scaled = (taper / (2 * math.sqrt(size))).astype(np.float32)  # the transform comes out doubled
        return cls(hop, np.float32(preemphasis), per_frame, scaled, slots, *tables)

    def buffers(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the `work` and `power` arrays of `power_spectra`."""
        return aligned((len(self.slots), WIDTH)), aligned((len(self.slots) // 2 + 2, LANES))


class Signal(NamedTuple):
    """Contiguous float32 samples that hold `frames` whole frames, from sample `start` on."""

    samples: np.ndarray
    start: int
    """0 at the start of a recording; otherwise 1, since pre-emphasis needs the sample before."""
    frames: int
    mean: np.float32
    """It is taken off every sample."""


_SHORTEST = 16


def _transposed(b: Any, samples: Any, first: Any, step: Any, last: Any) -> Any:
    """WIDTH vectors, of which number n holds sample n of each run. Runs start `step` apart, up to `last`."""
    starts = (b.add(first, b.mul(step, step.type(run))) for run in range(WIDTH))
    rows = [_vector.load(b, samples, b.select(b.icmp_signed("<", at, last), at, last)) for at in starts]
    for level in reversed(range(WIDTH.bit_length() - 1)):
        span = 1 << level
        for row in (row for row in range(WIDTH) if not row & span):
            low = [lane + (WIDTH - span) * bool(lane & span) for lane in range(WIDTH)]
            pair = rows[row], rows[row + span]
            rows[row], rows[row + span] = (shuffle(b, *pair, [n + by for n in low]) for by in (0, span))
    return cgutils.pack_array(b, rows)


_splat, _load = _vector.instruction(_vector.splat), _vector.instruction(_vector.load)
_store = _vector.instruction(_vector.store, types.none)
_columns = _vector.instruction(_transposed, types.UniTuple(_vector, WIDTH))


@jit
def power_spectra(framing: Framing, signal: Signal, first: int, work: np.ndarray, power: np.ndarray) -> None:
    """Fill `power` with a row for each bin of the frames from `first` on, and a last row of their energies.

    The energy is that of the samples as they are, less their mean. Past the end, the last frame repeats.
    """
    half = len(framing.slots) // 2
    for lane in range(0, LANES, WIDTH):
        _store(power, (half + 1) * LANES + lane, _tapered(framing, signal, first + lane, work))
        _transform(work, half, framing.cos, framing.sin)
        for k in range(half // 2 + 1):  # the real transform's bins k and half − k come from the same two
            a, b = 2 * k * WIDTH, 2 * ((half - k) & (half - 1)) * WIDTH
            a_re, a_im = _load(work, a), _load(work, a + WIDTH)
            b_re, b_im = _load(work, b), _load(work, b + WIDTH)
            even_re, even_im = a_re + b_re, a_im - b_im
            odd_re, odd_im = _turned(a_im + b_im, b_re - a_re, framing.cos, framing.sin, k)
            re, im = even_re + odd_re, even_im + odd_im
            _store(power, k * LANES + lane, re * re + im * im)
            re, im = even_re - odd_re, even_im - odd_im
            _store(power, (half - k) * LANES + lane, re * re + im * im)


@njit(inline="always")
def _tapered(framing: Framing, signal: Signal, first: int, work: np.ndarray) -> Any:
    """Put WIDTH pre-emphasised and tapered frames into their slots, and return their energies."""
    samples, hop, taper, slots = signal.samples, framing.hop, framing.taper, framing.slots
    window, zero = len(taper), _splat(0.0)
    at, last = signal.start + first * hop, signal.start + (signal.frames - 1) * hop
    for lane in range(WIDTH):
        own = min(at + lane * hop, last)
        work[0, lane], work[1, lane] = samples[own], samples[own - 1] if own else signal.mean
    origin = _load(work, 0)
    level = origin if framing.per_frame else _splat(signal.mean)
    previous = zero if framing.per_frame else _load(work, WIDTH) - level
    total = squares = zero
    whole = window - window % WIDTH
    for start in range(0, whole, WIDTH):
        values = _columns(samples, at + start, hop, last + start)
        own_total = own_squares = zero  # sums of their own, which need not wait for the run before
        for column in range(WIDTH):
            previous = _put(framing, start + column, values[column] - level, previous, work)
            value = values[column] - origin  # a constant frame then has no energy at all
            own_total, own_squares = own_total + value, own_squares + value * value
        total, squares = total + own_total, squares + own_squares
    for n in range(whole, window):
        value = _columns(samples, at + n - WIDTH + 1, hop, last + n - WIDTH + 1)[-1]
        previous, value = _put(framing, n, value - level, previous, work), value - origin
        total, squares = total + value, squares + value * value
    if framing.per_frame:
        offset = total * _splat((1 - framing.preemphasis) / window)
        for n in range(window):
            _store(work, slots[n], _load(work, slots[n]) - offset * _splat(taper[n]))
    for n in range(window, len(slots)):
        _store(work, slots[np.uint64(n)], zero)
    return squares - total * total * _splat(1 / window)


@njit(inline="always")
def _put(framing: Framing, n: int, value: Any, previous: Any, work: np.ndarray) -> Any:
    emphasised = value - _splat(framing.preemphasis) * previous
    _store(work, framing.slots[np.uint64(n)], emphasised * _splat(framing.taper[np.uint64(n)]))
    return value


@njit(inline="always")
def _turned(re: Any, im: Any, cos: np.ndarray, sin: np.ndarray, turn: int) -> tuple[Any, Any]:
    c, s = _splat(cos[np.uint64(turn)]), _splat(sin[np.uint64(turn)])
    return re * c - im * s, re * s + im * c


@njit(inline="always")
def _transform(work: np.ndarray, count: int, cos: np.ndarray, sin: np.ndarray) -> None:
    """The FFT of `count` complex values in bit-reversed order, in place, by radix-4 butterflies."""
    span = 1
    if count & 0xAAAAAAAA:  # an odd power of two
        for a in range(0, 2 * count * WIDTH, 4 * WIDTH):
            for part in (a, a + WIDTH):
                x, y = _load(work, part), _load(work, part + 2 * WIDTH)
                _store(work, part, x + y)
                _store(work, part + 2 * WIDTH, x - y)
        span = 2
    while span < count:
        step, groups = 2 * span * WIDTH, count // (4 * span)
        for group in range(groups):
            for k in range(span):
                a, turn = 4 * group * step + 2 * k * WIDTH, 2 * k * groups
                b, c, d = a + step, a + 2 * step, a + 3 * step
                a_re, a_im = _load(work, a), _load(work, a + WIDTH)
                b_re, b_im = _turned(_load(work, b), _load(work, b + WIDTH), cos, sin, 2 * turn)
                c_re, c_im = _turned(_load(work, c), _load(work, c + WIDTH), cos, sin, turn)
                d_re, d_im = _turned(_load(work, d), _load(work, d + WIDTH), cos, sin, 3 * turn)
                a_re, a_im, b_re, b_im = a_re + b_re, a_im + b_im, a_re - b_re, a_im - b_im
                c_re, c_im, d_re, d_im = c_re + d_re, c_im + d_im, c_re - d_re, c_im - d_im
                _store(work, a, a_re + c_re)
                _store(work, a + WIDTH, a_im + c_im)
                _store(work, b, b_re + d_im)
                _store(work, b + WIDTH, b_im - d_re)
                _store(work, c, a_re - c_re)
                _store(work, c + WIDTH, a_im - c_im)
                _store(work, d, b_re - d_im)
                _store(work, d + WIDTH, b_im + d_re)
        span *= 4
