"""The files of `evaluate --output`: DET plots as PDF and SVG, tables as CSV and LaTeX, and the JSON."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rkhs_dask.errors import UserError
from rkhs_dask.report.archive.output import encode_csv
from rkhs_dask.report.chart import Chart, choose_stem, render
from rkhs_dask.report.evaluation_tables import ResultTable
from rkhs_dask.report.latex import encode_latex
from rkhs_dask.storage.inputs import InputFiles
from rkhs_dask.storage.output_record import OutputRecord

RECORD_NAME = ".evaluate.rkhs-dask"


def encode_files(
    metrics: Mapping[str, Any],
    tables: Iterable[ResultTable],
    comments: Sequence[str],
    charts: Iterable[Chart] = (),
) -> dict[str, bytes]:
    """Return the content of each file by name. `comments` head each LaTeX file."""
    files = {"metrics.json": json.dumps(metrics, indent=2).encode() + b"\n"}
    for table in tables:
        header = list(dict.fromkeys(key for record in table.records for key in record))
        files[f"{table.name}.csv"] = encode_csv(
            header, (list(map(record.get, header)) for record in table.records)
        )
        files[f"{table.name}.tex"] = encode_latex(table, comments)
    for chart in charts:
        svg, pdf = render(chart, salt=(stem := choose_stem(chart, "", files)))
        files |= {f"{stem}.svg": svg.encode(), f"{stem}.pdf": pdf}
    return files


def write_files(directory: Path, files: Mapping[str, bytes], inputs: Iterable[Path]) -> None:
    """Write `files` to `directory`, no more readable than `inputs`, and remove an earlier call's other files.

    Raise `UserError` before any change if an input, an edited file or another program's would be replaced.
    """
    if directory.exists() and not directory.is_dir():
        raise UserError(f"{directory} is a file, and `output=` must be a directory")
    record, input_files = OutputRecord(directory, RECORD_NAME), InputFiles(inputs)
    for name in files:
        record.check_replaceable(directory / name, input_files)
    output, written = record.directory.for_sources(input_files.paths), []
    for name in record.list_names():
        if name not in files and name in record and directory / name not in input_files:
            output.remove(name)
    try:
        for name, content in files.items():
            output.write(name, content)
            written.append(name)
    finally:
        record.add(written, output)
