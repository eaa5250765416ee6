"""The entries of a list of recordings: a table of `name`, `line` and the columns of SOURCE_SCHEMA.

`location` is null for an entry with an error. Until that is reported, the column `error` has its cause.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rkhs_dask.corpus.manifests.rows import has_duplicates, report_rows
from rkhs_dask.corpus.manifests.validation import ValidationErrors
from rkhs_dask.corpus.records import Source
from rkhs_dask.corpus.source_columns import decode_source, decode_text, encode_source, encode_text
from rkhs_dask.corpus.tables import SOURCE_SCHEMA
from rkhs_dask.errors import UserError

RESULT_SCHEMA: dict[str, Any] = {**SOURCE_SCHEMA, "error": pl.String}
"""A source, or the cause for which there is none."""
ENTRY_SCHEMA: dict[str, Any] = {"name": pl.String, "line": pl.UInt32, **SOURCE_SCHEMA}
_DEFAULTS = [
    pl.lit(value, dtype).alias(name)
    for (name, dtype), value in zip(RESULT_SCHEMA.items(), (*encode_source(Source("")), None), strict=True)
    if name != "location"
]


def build_sources(columns: pl.DataFrame) -> pl.DataFrame:
    """Complete `columns`, which include `location`, to RESULT_SCHEMA with the defaults of `Source`."""
    names = columns.columns
    defaults = [default for default in _DEFAULTS if default.meta.output_name() not in names]
    return columns.with_columns(defaults)[list(RESULT_SCHEMA)]


def collect_sources(
    function: Callable[..., Source], rows: Iterable[Sequence[Any]], schema: Mapping[str, Any] = RESULT_SCHEMA
) -> pl.DataFrame:
    """Return the source `function(*row)`, or the `UserError` that it raises, for each of `rows`."""
    results = []
    for row in rows:
        try:
            results.append((*encode_source(function(*row)), None))
        except UserError as error:
            results.append((*[None] * len(SOURCE_SCHEMA), encode_text(str(error))))
    return pl.DataFrame(results, schema, orient="row")


def report_entry_errors(
    results: pl.DataFrame, path: Path, kind: str, errors: ValidationErrors
) -> pl.DataFrame:
    """Report the column `error` of `results` as errors of `kind` in `path`. Return the entries."""
    if results["error"].null_count() < len(results):
        report_rows(errors, path, kind, results["line", "error"].drop_nulls(), decode_text)
        results = results.with_columns(location=pl.when(pl.col("error").is_null()).then("location"))
    return results[list(ENTRY_SCHEMA)]


def drop_repeated_entries(entries: pl.DataFrame, path: Path, errors: ValidationErrors) -> pl.DataFrame:
    """Keep the first of the `entries` of each name, and report later ones with another source."""
    if not has_duplicates(entries["name"]):
        return entries
    is_first = entries["name"].is_first_distinct()
    first_entries = entries.filter(is_first)
    repeats = entries.filter(~is_first).join(first_entries, on="name", suffix="_first", maintain_order="left")
    conflicts = repeats.drop_nulls(["location", "location_first"]).filter(
        pl.col("line") != pl.col("line_first"),
        pl.any_horizontal(pl.col(name).ne_missing(pl.col(f"{name}_first")) for name in SOURCE_SCHEMA),
    )
    describe = "the id {!r} stands for other data in line {}".format
    report_rows(errors, path, "repeated ids", conflicts["line", "name", "line_first"], describe)
    return first_entries


def report_missing_entries(
    entries: pl.DataFrame, is_missing: np.ndarray, path: Path, what: str, where: str, errors: ValidationErrors
) -> None:
    """Report the `entries` of `path` for which the list `where` has no `what`, by the mask `is_missing`."""
    missing = entries["line", "name"].filter(is_missing)
    report_rows(
        errors, path, f"recordings without a {what}", missing, lambda name: f"{name!r} is not in {where}"
    )


def gather_sources(entries: pl.DataFrame, rows: np.ndarray) -> pl.DataFrame:
    """Return the source columns of `entries` at `rows`. The row -1 gives nulls."""
    indices = pl.Series(rows)
    return entries[list(SOURCE_SCHEMA)].select(pl.all().gather(indices.set(indices < 0, None)))


def decode_options(options: str | None) -> Source:
    """Return a source that has `options`, a value of the column of that name, and otherwise the defaults."""
    return decode_source(*encode_source(Source(""))[:-1], options)
