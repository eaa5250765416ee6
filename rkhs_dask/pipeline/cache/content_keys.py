"""128-bit keys of content, as (n, 2) uint64 arrays, and vectorised operations on them."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from xxhash import xxh3_128_digest

KEY_COLUMNS = ["key_0", "key_1"]
_MULTIPLIERS = (np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB))
"""Those of SplitMix64's finaliser, which is a bijection on 64 bits."""


def hash_texts(texts: Iterable[str]) -> np.ndarray:
    """Return the (texts, 2) XXH3-128 hash of each of `texts`."""
    content = b"".join([xxh3_128_digest(text.encode(errors="surrogatepass")) for text in texts])
    return np.frombuffer(content, "<u8").reshape(-1, 2)


def mix_keys(keys: np.ndarray, *columns: np.ndarray) -> np.ndarray:
    """Return `keys` combined with `columns`, each (n,) numbers or (n, 2) keys. A zero has no effect."""
    for position, column in enumerate(columns, 1):
        bits = column.astype(np.float64 if column.dtype.kind == "f" else np.uint64, copy=False).view(
            np.uint64
        )
        if bits.any():
            bits = bits.reshape(len(keys), -1)
            mixed = _scramble(_scramble(keys + np.uint64(position)) ^ bits)
            keys = mixed if bits.all() else np.where(bits != 0, mixed, keys)
    return keys


def _scramble(values: np.ndarray) -> np.ndarray:
    for shift, multiplier in zip((30, 27), _MULTIPLIERS, strict=True):
        values ^= values >> np.uint64(shift)
        values *= multiplier
    values ^= values >> np.uint64(31)
    return values


def to_key_table(keys: np.ndarray) -> pl.DataFrame:
    """Return `keys` as a table of KEY_COLUMNS."""
    return pl.DataFrame(dict(zip(KEY_COLUMNS, np.ascontiguousarray(keys.T), strict=True)))


def find_keys(known: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Return the (queries,) index of the first row of `known` that equals each of `queries`, or -1."""
    if not len(known):
        return np.full(len(queries), -1, np.int32)
    index = to_key_table(known).with_row_index().unique(KEY_COLUMNS, keep="first")
    matches = to_key_table(queries).join(index, on=KEY_COLUMNS, how="left", maintain_order="left")
    return matches["index"].cast(pl.Int32).fill_null(-1).to_numpy()
