"""The memory layout that `simd.products` multiplies by."""

import math

import numpy as np

from rkhs_dask.compiled.simd import LANES

NEVER = -1e30
"""A bias for padding that must lose every maximum and vanish in every softmax."""


def aligned(shape: tuple[int, ...]) -> np.ndarray:
    """Allocate float32 zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape)
    buffer = np.zeros(size + 16, np.float32)
    skip = -buffer.__array_interface__["data"][0] % 64 // 4
    return buffer[skip : skip + size].reshape(shape)


def pack(weights: np.ndarray, bias: np.ndarray | float, padding: float = 0.0) -> np.ndarray:
    """Lay out affine functions x -> <w, x> + b, `LANES` to a panel.

    `weights` is (count, ..., d) and `bias` (count, ...); the result is (panels, ..., d + 1, LANES).
    The last panel is filled up with functions of the constant value `padding`.
    """
    count, *inner, width = weights.shape
    table = np.zeros((-(-count // LANES) * LANES, *inner, width + 1), np.float32)
    table[:count, ..., :width] = weights
    table[:count, ..., width] = bias
    table[count:, ..., width] = padding
    panels = aligned((len(table) // LANES, *inner, width + 1, LANES))
    panels[...] = np.moveaxis(table.reshape(-1, LANES, *inner, width + 1), 1, -1)
    return panels


def as_rows(frames: np.ndarray, width: int) -> np.ndarray:
    """Return frames as contiguous float32 (count, width), checked because compiled loops check nothing."""
    if frames.ndim != 2 or frames.shape[1] != width:
        raise ValueError(f"expected frames of {width} values each, got an array of shape {frames.shape}")
    return np.require(frames, np.float32, ["C", "W"])
