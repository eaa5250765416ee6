"""Operations on per-trial arrays in blocks, so that temporaries stay in the CPU cache."""

from collections.abc import Iterator

import numpy as np

BLOCK_SIZE = 1 << 16


def split_blocks(count: int, size: int = BLOCK_SIZE) -> Iterator[slice]:
    """Split `count` rows into slices of at most `size`."""
    return (slice(start, start + size) for start in range(0, count, size))


def gather(table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return `table[codes]` for (n,) `codes` that are valid, non-negative indices of any integer type."""
    values = np.empty(len(codes), table.dtype)
    for block in split_blocks(len(codes)):
        table.take(codes[block], out=values[block], mode="clip")
    return values


def sum_by_code(codes: np.ndarray, code_count: int, values: np.ndarray | None = None) -> np.ndarray:
    """Return the (code_count,) sums of (n,) `values` by their (n,) `codes`; without `values`, the counts."""
    sums: np.ndarray = np.zeros(code_count, np.int64 if values is None else np.float64)
    for block in split_blocks(len(codes)):
        sums += np.bincount(codes[block], None if values is None else values[block], code_count)
    return sums
