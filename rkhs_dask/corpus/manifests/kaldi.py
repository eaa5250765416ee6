"""Kaldi data directories, and files of vectors, which serve as such."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from rkhs_dask.corpus.manifests.data_directory import DataDirectory
from rkhs_dask.corpus.manifests.entries import build_sources, gather_sources, report_missing_entries
from rkhs_dask.corpus.manifests.rows import replace_rows
from rkhs_dask.corpus.manifests.scp import read_scp
from rkhs_dask.corpus.manifests.segments import read_segments
from rkhs_dask.corpus.manifests.speakers import read_gender_table, read_speakers
from rkhs_dask.corpus.manifests.validation import ValidationErrors
from rkhs_dask.corpus.source_columns import decode_text, encode_text
from rkhs_dask.corpus.tables import SOURCE_SCHEMA, Manifest, find_rows
from rkhs_dask.corpus.vector_files import is_vector_file, read_id_table
from rkhs_dask.errors import UserError

_MATRIX_LISTS = ("feats.scp", "xvector.scp")
_VECTOR_SUFFIXES = (".npy", ".parquet", ".ark", ".scp")


def read_directory(
    directory: Path, errors: ValidationErrors, *, is_enrollment: bool, allow_commands: bool
) -> DataDirectory:
    """Read `directory`, adding to `errors`. Raises only if its list of recordings cannot be read."""
    if directory.suffix.lower() in _VECTOR_SUFFIXES and directory.is_file():
        return _read_vector_list(directory, errors, is_enrollment)
    if not directory.is_dir():
        raise UserError(f"{directory}: no such data directory")
    path = _find_first_list(directory, "wav.scp", *_MATRIX_LISTS)
    entries = read_scp(path, errors, allow_commands)
    if path.name == "wav.scp" and (directory / "segments").exists():
        path = directory / "segments"
        entries = read_segments(path, entries, errors)
    entries = _add_file_column(entries, path)
    labels = read_speakers(path, entries, errors, allow_several=is_enrollment)
    genders = read_gender_table(directory / "spk2gender", errors)
    return DataDirectory.from_entries(str(directory), entries, labels, genders, is_enrollment=is_enrollment)


def is_data_directory(path: Path) -> bool:
    """Return whether `read_directory` takes `path`: a data directory, or a file of vectors."""
    if path.is_dir():
        return any((path / name).exists() for name in ("wav.scp", *_MATRIX_LISTS))
    return path.is_file() and path.suffix.lower() in _VECTOR_SUFFIXES


def read_matrices(directory: Path, manifest: Manifest, errors: ValidationErrors) -> pl.DataFrame:
    """Return `Manifest.matrices` for `manifest`, from `feats.scp` or else `xvector.scp` in `directory`.

    A recording whose matrix is missing or has an error keeps the source of its audio.
    """
    path = _find_first_list(directory, *_MATRIX_LISTS)
    entries, table = read_scp(path, errors), manifest.table
    rows = find_rows(entries["name"], table["name"])
    if (rows < 0).any():
        report_missing_entries(
            table, rows < 0, Path(decode_text(table["file"][0])), "matrix", path.name, errors
        )
    matrices = gather_sources(entries, rows)
    if (is_missing := matrices["location"].is_null()).any():
        return replace_rows(matrices, is_missing, table[list(SOURCE_SCHEMA)].filter(is_missing))
    return matrices


def speakers_beside(path: Path, ids: Sequence[str], given: Sequence[str | None]) -> dict[str, str]:
    """Return the speakers of a file of vectors: those `given` by the file, or else those of `X.utt2spk`."""
    errors = ValidationErrors()
    entries = pl.DataFrame({"name": ids, "speaker": given}, dict.fromkeys(["name", "speaker"], pl.String))
    labels = _read_vector_speakers(path, entries.with_row_index("line", 1), errors, allow_several=False)
    errors.raise_any()
    return dict(zip(entries["name"].gather(labels["row"]), labels["speaker"], strict=True))


def _read_vector_list(path: Path, errors: ValidationErrors, is_enrollment: bool) -> DataDirectory:
    if is_vector_file(path):
        ids = read_id_table(path).with_row_index("line", 1)
        columns = ids.select(offset=pl.col("line").cast(pl.Int64) - 1).with_columns(
            location=pl.lit(encode_text(str(path.absolute())), pl.Categorical),
            kind=pl.lit("row", SOURCE_SCHEMA["kind"]),
        )
        entries = build_sources(columns).hstack(ids)
    else:
        path = path.with_suffix(".scp")
        entries = read_scp(path, errors)
    entries = _add_file_column(entries, path)
    labels = _read_vector_speakers(path, entries, errors, allow_several=is_enrollment)
    genders = read_gender_table(path.with_suffix(".spk2gender"), errors)
    return DataDirectory.from_entries(str(path), entries, labels, genders, is_enrollment=is_enrollment)


def _read_vector_speakers(
    path: Path, entries: pl.DataFrame, errors: ValidationErrors, allow_several: bool
) -> pl.DataFrame:
    """Return the labels in the column `speaker` of `entries`, or else those of the files beside `path`."""
    if "speaker" in entries.columns:
        labels = entries.select(pl.int_range(pl.len(), dtype=pl.Int32).alias("row"), "speaker")
        if len(labels := labels.filter(pl.col("speaker") != "")):
            return labels
    return read_speakers(path, entries, errors, allow_several=allow_several, prefix=f"{path.stem}.")


def _add_file_column(entries: pl.DataFrame, path: Path) -> pl.DataFrame:
    """Return `entries` with `path` as their `file`. Raises if there are none."""
    if entries.is_empty():
        raise UserError(f"{path}: lists no recordings; at least one is needed")
    return entries.with_columns(file=pl.lit(encode_text(str(path)), pl.Categorical))


def _find_first_list(directory: Path, *names: str) -> Path:
    for name in names:
        if (directory / name).exists():
            return directory / name
    raise UserError(f"{directory}: holds no {', '.join(names[:-1])} or {names[-1]}")
