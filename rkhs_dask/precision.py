"""Keeping large arrays in fewer bits. All arithmetic is in float32 or wider.

Values are rounded where they are made, so a batch run and a model file compute with the same numbers.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from rkhs_dask.settings import Arrays


@dataclass(frozen=True)
class ByteFrames:
    """Frames in 256 levels between each column's extremes, as in Kaldi's compressed matrices.

    NumPy takes them for the float32 values that they stand for.
    """

    codes: np.ndarray
    """(frames, width) uint8."""
    ranges: np.ndarray
    """(2, width): each column's least value, and the step between its levels."""

    @classmethod
    def empty(cls, count: int, width: int) -> ByteFrames:
        """Allocate frames for `fill` to write."""
        return cls(np.empty((count, width), np.uint8), np.empty((2, width), np.float32))

    def fill(self, columns: slice, tracks: np.ndarray) -> None:
        """Round some (columns, frames) values into these columns."""
        least = tracks.min(1, keepdims=True)
        steps = (tracks.max(1, keepdims=True) - least).clip(1e-30) / np.float32(255)
        self.ranges[:, columns] = least[:, 0], steps[:, 0]
        self.codes[:, columns] = np.rint((tracks - least) / steps).astype(np.uint8).T

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: np.ndarray, axis: Literal[0], mode: Literal["clip"]) -> np.ndarray:
        """Return some frames as float32, as an array's `take` does."""
        return np.asarray(ByteFrames(self.codes.take(rows, axis, mode=mode), self.ranges))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        values = self.codes * self.ranges[1]
        return np.add(values, self.ranges[0], out=values).astype(dtype or np.float32, copy=False)


StoredFrames = np.ndarray | ByteFrames


@dataclass(frozen=True)
class ByteVectors:
    """What `in_bytes` gave, from which rows are taken as float32."""

    codes: np.ndarray
    steps: np.ndarray

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        vectors = self.codes[rows].astype(np.float32)
        return np.multiply(vectors, self.steps[rows], out=vectors)


def kept_vectors(arrays: Arrays) -> np.ndarray | ByteVectors:
    """Return the background vectors of a back end's state, in whichever form it keeps them."""
    return (
        arrays["vectors"]
        if "vectors" in arrays
        else ByteVectors(arrays["vector_codes"], arrays["vector_steps"])
    )


def in_bytes(vectors: np.ndarray) -> Arrays:
    """Round (recordings, size) vectors to int8 `vector_codes`, with `vector_steps` to scale each row by."""
    steps = np.maximum(vectors.max(1), -vectors.min(1)).clip(1e-30)[:, None] / np.float32(127)
    scaled = vectors / steps
    return {"vector_codes": np.rint(scaled, out=scaled).astype(np.int8), "vector_steps": steps}


def widened(arrays: Arrays) -> Arrays:
    """Return a group of arrays with float32 `vectors` in place of what `in_bytes` gave, if it has that."""
    if "vector_codes" not in arrays:
        return arrays
    rest = {name: values for name, values in arrays.items() if not name.startswith("vector_")}
    return rest | {"vectors": kept_vectors(arrays)[:]}
