"""The metadata files of a Hugging Face audio folder, in CSV, JSON lines or Parquet."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from rkhs_dask.corpus.manifests.fields import DELIMITERS
from rkhs_dask.corpus.manifests.json_documents import read_records
from rkhs_dask.corpus.manifests.text import read_blocks
from rkhs_dask.corpus.manifests.validation import ValidationErrors
from rkhs_dask.errors import UserError

METADATA_NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
Rows = Iterator[tuple[int, dict[str, Any]]]
"""Each row's line number, and its values by column name."""
_FILE_COLUMN = re.compile(r"(?i)(?<![\w-])(audio[_ -]?)?file[_ -]?name(?![\w-])")
_HEADER_BYTES = 1 << 16


def read_metadata_rows(path: Path, findings: ValidationErrors, keep_nested: bool = False) -> Rows:
    """Yield the rows of `path`. Without a column `file_name` it is another kind of file, and has none.

    Parquet's nested and binary columns are read only with `keep_nested`.
    """
    try:
        if path.suffix.lower() == ".parquet":
            yield from _read_parquet(path, keep_nested)
            return
        with path.open("rb") as file:
            head = file.read(_HEADER_BYTES).replace(b"\0", b"").decode("ascii", "ignore")
    except (OSError, pl.exceptions.PolarsError) as error:
        raise UserError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
    if _FILE_COLUMN.search(head):
        yield from (_read_csv if path.suffix.lower() == ".csv" else _read_json_lines)(path, findings)


def _read_parquet(path: Path, keep_nested: bool) -> Rows:
    table = pl.scan_parquet(path, glob=False)
    schema = table.collect_schema()
    if any(map(_FILE_COLUMN.fullmatch, schema)):
        scalars = [name for name, dtype in schema.items() if not dtype.is_nested() and dtype != pl.Binary]
        yield from enumerate(
            (table if keep_nested else table.select(scalars)).collect().iter_rows(named=True), 1
        )


def _read_json_lines(path: Path, findings: ValidationErrors) -> Rows:
    for line, record in read_records(path, findings):
        if isinstance(record, dict):
            yield line, record
        else:
            findings.add(path, line, "entries that cannot be used", "the entry is not a JSON object")


def _read_csv(path: Path, findings: ValidationErrors) -> Rows:
    """Unlike `Table`, this takes quoted fields that span lines, as transcriptions do."""
    lines = io.StringIO(b"".join(block for _, block in read_blocks(path)).decode()).readlines()
    for header_index, header_line in enumerate(lines):
        delimiter = max(DELIMITERS, key=header_line.count)
        if any(_FILE_COLUMN.fullmatch(cell.strip(' "\n')) for cell in header_line.split(delimiter)):
            rows = csv.reader(lines[header_index:], delimiter=delimiter, skipinitialspace=True, strict=True)
            break
    else:
        return
    names, line = list[str](), header_index + 1
    try:
        for cells in rows:
            if not names:
                names = [cell.strip() for cell in cells]
            elif "".join(cells[len(names) :]).strip():
                cause = f"has {len(cells)} field(s) where the header has {len(names)}"
                findings.add(path, line, "lines with the wrong number of fields", cause)
            elif "".join(cells).strip() and not (len(cells) == 1 and cells[0].startswith(("#", "```"))):
                yield line, dict(zip(names, cells, strict=False))
            line = header_index + rows.line_num + 1
    except csv.Error as error:
        findings.add(path, line, "lines with broken quotes", f"the quotes are broken ({error})")
