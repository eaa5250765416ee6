"""Text columns as codes, so that ten million trials are a few small arrays."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from rkhs_dask.corpus.manifests.encoder import ColumnEncoder
from rkhs_dask.corpus.records import Column


class EncodedTable(NamedTuple):
    """The text columns of a table by name, and its other columns."""

    text_columns: dict[str, Column]
    numbers: pl.DataFrame


def encode(frames: Iterable[pl.DataFrame]) -> EncodedTable:
    """Concatenate `frames`, holding each distinct text once. Without any frame the result has no columns."""
    encoders, number_blocks = defaultdict[str, ColumnEncoder](ColumnEncoder), []
    for frame in frames:
        text_names = [name for name, dtype in frame.schema.items() if dtype == pl.String]
        for name in text_names:
            encoders[name].append(frame[name])
        number_blocks.append(frame.drop(text_names))
    text_columns = {name: encoders.pop(name).to_column() for name in list(encoders)}
    return EncodedTable(text_columns, pl.concat(number_blocks or [pl.DataFrame()], rechunk=False))


def rename(column: Column, new_name: Callable[[str], str]) -> Column:
    """Rename every value; those that get one name become one."""
    index: dict[str, int] = {}
    codes = [index.setdefault(new_name(name), len(index)) for name in column.names]
    return Column(list(index), np.array(codes, np.int32)[column.codes])


def select(column: Column, rows: np.ndarray) -> Column:
    """Take some rows of a column, keeping only the names that they use."""
    codes, is_used = column.codes[rows], np.zeros(len(column.names), bool)
    is_used[codes] = True
    return Column(column.names.filter(is_used), (np.cumsum(is_used, dtype=np.int32) - 1)[codes])


def texts(column: Column, rows: np.ndarray | slice = slice(None)) -> list[str]:
    """Return the text of each of the given rows."""
    return column.names.gather(column.codes[rows]).to_list()


def spread(column: Column, value: Callable[[str], object], dtype: type = bool) -> np.ndarray:
    """Apply a function to each row's text, calling it once per distinct text."""
    return np.array([value(name) for name in column.names], dtype)[column.codes]


def slices(count: int, size: int = 250_000) -> Iterator[slice]:
    """Split `count` rows into slices of at most `size`."""
    return (slice(start, start + size) for start in range(0, count, size))
