"""Small arrays as JSON text, so that an entry's record can hold them and one read fetches all."""

import base64
from typing import Any

import numpy as np


def encode_array(array: np.ndarray) -> list[Any]:
    """Return `array` as plain data. If all of its rows are equal, only the first is kept."""
    rows = array[:1] if (array == array[:1]).all() else array
    return [array.dtype.str, list(array.shape), base64.b64encode(rows.tobytes()).decode()]


def decode_array(encoded: list[Any]) -> np.ndarray:
    """Invert `encode_array`. The result is read-only."""
    dtype, shape, text = encoded
    return np.broadcast_to(np.frombuffer(base64.b64decode(text), dtype).reshape(-1, *shape[1:]), shape)
