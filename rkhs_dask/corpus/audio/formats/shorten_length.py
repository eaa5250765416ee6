"""Counting the samples of a shorten stream without decoding it.

Five bits can stand for millions of zeros, so a stream's size does not bound the memory that decoding takes.
The stream is a header and then commands, all in Rice codes: a run of zeros, a one, and some low bits.
"""

import numpy as np
from numba import njit

from rkhs_dask.compiled.jit import jit

_QUIT, _BLOCK_SIZE, _BIT_SHIFT, _LPC, _ZEROS, _VERBATIM = 4, 5, 6, 7, 8, 9
_FIRST_BIT = 40
"""After the magic word and the version."""
_WIDEST = 32


@njit
def _skip(data: np.ndarray, at: int, width: int, count: int) -> int:
    """The bit after so many codes. It lies past the data if they do."""
    bits = 8 * len(data)
    for _ in range(count):
        while at < bits and not data[at >> 3] >> (7 - (at & 7)) & 1:
            at += 1
        at += 1 + width
        if at > bits:
            break
    return at


@njit
def _rice(data: np.ndarray, at: int, width: int) -> tuple[int, int]:
    """A code's value, and the bit after it."""
    end = _skip(data, at, width, 1)
    if end > 8 * len(data) or width > _WIDEST or end - at > 1 << 24:
        return 0, 8 * len(data) + 1
    value = end - width - 1 - at
    for bit in range(end - width, end):
        value = 2 * value + (data[bit >> 3] >> (7 - (bit & 7)) & 1)
    return value, end


@njit
def _long(data: np.ndarray, at: int) -> tuple[int, int]:
    """A value that is preceded by its width."""
    width, at = _rice(data, at, 2)
    return _rice(data, at, width)


@jit
def measure(data: np.ndarray, limit: int) -> tuple[int, int]:
    """Count the samples of all channels, and the bytes of the stream.

    The bytes are 0 if the stream is damaged, or as soon as the samples pass `limit`.
    """
    at, header = _FIRST_BIT, np.zeros(6, np.int64)  # type, channels, block size, order, means, bytes to skip
    for field in range(6):
        header[field], at = _long(data, at)
    at = _skip(data, at, 1, header[5])
    block, samples = header[2], 0
    while samples <= limit:
        command, at = _rice(data, at, 2)
        if at > 8 * len(data) or command > _VERBATIM:
            break
        if command == _QUIT:
            return samples, (at + 7) // 8
        if command == _BLOCK_SIZE:
            block, at = _long(data, at)
        elif command == _BIT_SHIFT:
            at = _skip(data, at, 2, 1)
        elif command == _VERBATIM:
            count, at = _rice(data, at, 5)
            at = _skip(data, at, 8, count)
        else:
            if command != _ZEROS:
                energy, at = _rice(data, at, 3)
                if command == _LPC:
                    order, at = _rice(data, at, 2)
                    at = _skip(data, at, 6, order)
                at = _skip(data, at, energy + 1, block)
            samples += block if at <= 8 * len(data) else 0
    return samples, 0
