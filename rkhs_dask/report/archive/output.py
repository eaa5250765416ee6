"""Writing a page with its CSV table and its clips."""

import csv
import io
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import count
from typing import BinaryIO

from rkhs_dask.corpus.source_files import list_source_files
from rkhs_dask.report.archive.clips import ClipCollector
from rkhs_dask.report.archive.context import ReportContext
from rkhs_dask.report.results import Results
from rkhs_dask.storage.inputs import InputFiles

FORMULA_PREFIXES = tuple("=+-@\t\r")


def encode_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Return `header` and `rows` as CSV, with an apostrophe before text that a spreadsheet would evaluate."""
    text = io.StringIO()
    escaped_rows = (list(map(_escape_formula, row)) for row in rows)
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows([header, *escaped_rows])
    return text.getvalue().encode("utf-8-sig", "backslashreplace")


def write_page_files(
    context: ReportContext,
    name: str,
    page: bytes,
    table: bytes,
    clips: ClipCollector,
    extra_files: Mapping[str, bytes] | None = None,
    extra_inputs: Sequence[str | os.PathLike[str]] = (),
) -> str:
    """Write `page` as `NAME.html`, `table` as `NAME.csv`, `clips` and `extra_files`. Return the page's path.

    The directory is `name` under `context.work`. It is `NAME-2` and so on if writing would displace one of
    `context.inputs`, `extra_inputs` or the sources of `clips`.
    """
    files = {**clips.files, **(extra_files or {}), f"{name}.csv": table, f"{name}.html": page}
    inputs = InputFiles([*context.inputs.paths, *extra_inputs, *list_source_files(clips.sources)])
    work = context.work.for_sources(inputs.paths)
    directories = (f"{name}-{number}" if number > 1 else name for number in count(1))
    directory = next(path for path in directories if not Results(work, path).find_input(inputs, files))
    writers = {path: partial(_write_content, content) for path, content in files.items()}
    Results(work, directory).replace(writers)
    return f"{work}/{directory}/{name}.html"


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_PREFIXES) else cell


def _write_content(content: bytes, file: BinaryIO) -> None:
    file.write(content)
