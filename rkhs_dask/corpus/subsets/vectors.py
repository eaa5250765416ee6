"""Subsets of a file of vectors, with its sidecar files. The vectors keep their type and shape."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from rkhs_dask.corpus.manifests.escapes import escape_name, unescape_name
from rkhs_dask.corpus.manifests.kaldi import read_directory
from rkhs_dask.corpus.manifests.validation import ValidationErrors
from rkhs_dask.corpus.manifests.words import quoted
from rkhs_dask.corpus.precomputed import read_ark_entry
from rkhs_dask.corpus.records import ManifestEntry
from rkhs_dask.corpus.subsets.kaldi_lists import read_absolute_scp, write_list
from rkhs_dask.corpus.subsets.request import SubsetRequest, cast_label, open_text
from rkhs_dask.corpus.vector_output import INDEX_SUFFIXES

_BLOCK_ROW_COUNT = 4096


class _Row(NamedTuple):
    """The source's row `index_in_source`. `speaker` is its label in the output, escaped."""

    index_in_source: int
    entry: ManifestEntry
    speaker: str | None


def list_paths(source: Path, output_directory: Path, split_names: Sequence[str]) -> list[Path]:
    """Return the vector file of each of `split_names`, and the sidecar files that it may have."""
    suffix = source.suffix.lower()
    suffixes = [suffix, *filter(None, [INDEX_SUFFIXES.get(suffix)])]
    suffixes += [] if suffix == ".parquet" and _find_speaker_column(source) else [".utt2spk"]
    return [output_directory / (split + suffix) for split in split_names for suffix in suffixes]


def write_splits(request: SubsetRequest) -> None:
    """Write each split's vectors and ids, and their speakers if any has one."""
    source, suffix, rows_by_split = request.path, request.path.suffix.lower(), defaultdict(list)
    directory = read_directory(source, ValidationErrors(), is_enrollment=False, allow_commands=False)
    for index, entry in enumerate(directory.manifest.iter_entries()):
        if assignment := request.assignments.get(unescape_name(entry.id)):
            speaker = escape_name(assignment.speaker) if assignment.speaker else entry.speaker
            rows_by_split[assignment.split].append(_Row(index, entry, speaker))
    for split, rows in rows_by_split.items():
        path = request.output_directory / (split + suffix)
        _WRITERS[suffix](source, path, rows)
        if any(row.speaker for row in rows) and not (suffix == ".parquet" and _find_speaker_column(source)):
            # An id as its own speaker is Kaldi's way to give none.
            labels = ((row.entry.id, quoted(row.speaker or row.entry.id)) for row in rows)
            write_list(path.with_suffix(".utt2spk"), labels)


def _write_npy(source: Path, path: Path, rows: Sequence[_Row]) -> None:
    vectors, indices = np.load(source, mmap_mode="r"), np.array([row.index_in_source for row in rows])
    header = {"descr": vectors.dtype.str, "fortran_order": False, "shape": (len(rows), *vectors.shape[1:])}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, len(rows), _BLOCK_ROW_COUNT):
            file.write(vectors[indices[start : start + _BLOCK_ROW_COUNT]].tobytes())
    with open_text(path.with_suffix(".ids")) as id_file:
        id_file.writelines(f"{row.entry.id}\n" for row in rows)


def _write_scp(source: Path, path: Path, rows: Sequence[_Row]) -> None:
    """Write an index into the archives of `source`."""
    texts = dict(read_absolute_scp(source))
    write_list(path, ((row.entry.id, texts[row.entry.id]) for row in rows))


def _write_ark(source: Path, path: Path, rows: Sequence[_Row]) -> None:
    texts, index, location = (
        dict(read_absolute_scp(source.with_suffix(".scp"))),
        [],
        escape_name(str(path.absolute())),
    )
    with path.open("wb") as file:
        for _, entry, _ in rows:
            if entry.source.kind == "ark" and not texts[entry.id].endswith("]"):
                file.write(f"{entry.id} ".encode())
                texts[entry.id] = f"{location}:{file.tell()}"
                file.write(read_ark_entry(entry.source))
            index.append((entry.id, texts[entry.id]))
    write_list(path.with_suffix(".scp"), index)


def _write_parquet(source: Path, path: Path, rows: Sequence[_Row]) -> None:
    with source.open("rb") as source_file:  # polars cannot open a path that is not UTF-8
        table = pl.read_parquet(source_file)[[row.index_in_source for row in rows]]
    if name := _find_speaker_column(source):
        example = next(iter(table[name].drop_nulls()), None)
        values = [
            value if row.speaker == row.entry.speaker else cast_label(row.speaker or "", example, source)
            for row, value in zip(rows, table[name], strict=True)
        ]
        dtype = table[name].dtype
        is_open_type = dtype != pl.Null and not isinstance(dtype, pl.Enum)
        table = table.with_columns(pl.Series(name, values, dtype if is_open_type else pl.String))
    with path.open("wb") as file:
        table.write_parquet(file)


def _find_speaker_column(source: Path) -> str | None:
    with source.open("rb") as file:
        return next(
            (name for name in pl.scan_parquet(file).collect_schema() if name.lower() == "speaker"), None
        )


_WRITERS = {".npy": _write_npy, ".scp": _write_scp, ".ark": _write_ark, ".parquet": _write_parquet}
