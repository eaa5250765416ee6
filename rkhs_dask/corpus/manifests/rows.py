"""Operations on the rows of polars tables that the manifest readers share."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import polars as pl

from rkhs_dask.corpus.manifests.escapes import unescape_name
from rkhs_dask.corpus.manifests.validation import SHOWN, ValidationErrors
from rkhs_dask.corpus.source_columns import decode_text, encode_text


def split_lines(block: bytes) -> pl.Series:
    """Return the (lines,) text of `block`, in which every line ends with a line feed."""
    return pl.Series("text", [block]).cast(pl.String).str.split("\n").explode().head(-1)


def has_duplicates(values: pl.Series) -> bool:
    """Return whether `values` has a repeat. Kaldi sorts its lists, which then need no hash table."""
    return not (values.tail(-1) > values.head(-1)).all() and values.n_unique() < len(values)


def map_distinct(keys: pl.DataFrame, function: Callable[..., Any], schema: Mapping[str, Any]) -> pl.DataFrame:
    """Return the row `function(*key)`, of `schema`, for each row of `keys`. Equal keys share one call."""
    distinct = keys.unique()
    results = pl.DataFrame([function(*key) for key in distinct.iter_rows()], schema, orient="row")
    if len(distinct) <= 1:
        return results[np.zeros(len(keys), np.uint32)]
    index = distinct.with_row_index("row")
    return results[
        keys.join(index, on=keys.columns, how="left", nulls_equal=True, maintain_order="left")["row"]
    ]


def map_text(values: pl.Series, mask: pl.Series, function: Callable[[str], str]) -> pl.Series:
    """Return the encoded text `values`, with `function` applied where `mask` is true."""
    if not mask.any():
        return values
    results = [encode_text(function(decode_text(value))) for value in values.filter(mask)]
    return values.clone().scatter(mask.arg_true(), results)


def unescape_names(names: pl.Series) -> pl.Series:
    """Apply `unescape_name` to the encoded text `names`."""
    return map_text(names, names.str.contains("\\", literal=True), unescape_name)


def replace_rows(table: pl.DataFrame, mask: pl.Series, replacement: pl.DataFrame) -> pl.DataFrame:
    """Return `table` with the rows of `replacement`, in order, where `mask` is true."""
    order = np.arange(len(table))
    order[mask.arg_true().to_numpy()] = len(table) + np.arange(len(replacement))
    return pl.concat([table, replacement])[order]


def report_rows(
    errors: ValidationErrors, file: object, kind: str, rows: pl.DataFrame, describe: Callable[..., str]
) -> None:
    """Add an error for each of `rows`. Its first column is the line, and `describe` takes the others."""
    causes = ((line, describe(*values)) for line, *values in rows.head(SHOWN).iter_rows())
    errors.add_many(file, kind, len(rows), causes)
