"""Frame kernels, and their mean over a sequence with product, power and sum fused in registers."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, StrictInt

from rkhs_dask.compiled.jit import jit
from rkhs_dask.compiled.panels import as_rows, pack
from rkhs_dask.compiled.simd import LANES, ROWS, exp2, products, splat, store
from rkhs_dask.settings import Positive, Settings

TILE = 32 * ROWS
"""Frames that stay in the first-level cache, and whose values are summed in float32."""

LOG2_E = float(np.log2(np.e))


class Kernel(Settings):
    """A kernel between frames: (1 + <x, y>)^degree, or exp(-gamma |x - y|²)."""

    kernel: Literal["polynomial", "rbf"] = "polynomial"
    degree: Annotated[StrictInt, Field(ge=1, le=20)] = 7
    gamma: Positive = 1.0

    def unread(self) -> set[str]:
        return {"degree" if self.kernel == "rbf" else "gamma"}


def gram(x: np.ndarray, y: np.ndarray, kernel: Kernel) -> np.ndarray:
    """Return K(x_i, y_j) in float64, of shape (len(x), len(y))."""
    x, y = x.astype(np.float64), y.astype(np.float64)
    values = x @ y.T
    for start in range(0, len(x), 32):  # in strips that stay in the cache
        strip = values[start : start + 32]
        if kernel.kernel == "rbf":
            strip += strip - np.square(x[start : start + 32]).sum(1)[:, None] - np.einsum("ij,ij->i", y, y)
            np.exp(kernel.gamma * strip, out=strip)
        else:
            strip += 1
            base = strip.copy()
            for bit in bin(kernel.degree)[3:]:
                strip *= strip
                if bit == "1":
                    strip *= base
    return values


class KernelMean:
    """φ̄_C: maps (frames, d) to the mean of K(frame, c) over the frames, for each representer c."""

    def __init__(self, representers: np.ndarray, kernel: Kernel) -> None:
        self._count, self._width = representers.shape
        self._rbf = kernel.kernel == "rbf"
        if self._rbf:  # -γ|x - c|² is affine in (x, |x|²)
            rate, centres = kernel.gamma * LOG2_E, representers.astype(np.float64)
            weights = np.c_[2 * rate * centres, np.full(self._count, -rate)]
            self._panels = pack(weights, -rate * np.square(centres).sum(1))
        else:
            self._panels = pack(representers, 1.0)
        self._sums = _summation(0 if self._rbf else kernel.degree, self._width + self._rbf)

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        frames = as_rows(frames, self._width)
        if self._rbf:
            frames = np.column_stack([frames, np.einsum("ij,ij->i", frames, frames)])
        sums = np.zeros(len(self._panels) * LANES)
        self._sums(frames, self._panels, sums, np.empty(LANES, np.float32))
        return sums[: self._count] / len(frames)


@cache
def _summation(degree: int, width: int) -> Callable[..., None]:
    """The loop for one degree and width, constants that let it unroll. Degree 0 stands for 2**x."""
    top_bit = degree.bit_length() - 1

    def add_up(frames: np.ndarray, panels: np.ndarray, sums: np.ndarray, lanes: np.ndarray) -> None:
        count = len(frames)
        for start in range(0, count, TILE):
            stop = min(start + TILE, count)
            for panel in range(len(panels)):
                total: Any = splat(0.0)
                for first in range(start, stop, ROWS):
                    block = products(frames, first, stop - 1, width, panels, panel)
                    for row in range(ROWS):
                        value = exp2(block[row]) if degree == 0 else block[row]
                        for step in range(top_bit):
                            value = value * value
                            if degree >> (top_bit - 1 - step) & 1:
                                value = value * block[row]
                        if first + row < stop:
                            total = total + value
                store(lanes, 0, total)
                for lane in range(LANES):
                    sums[panel * LANES + lane] += lanes[lane]

    # A cache file of its own: in a shared one, two workers that compile different degrees at the same
    # moment could file one's code under the other's key.
    add_up.__qualname__ = f"add_up_{degree}_{width}"
    return jit(add_up)
