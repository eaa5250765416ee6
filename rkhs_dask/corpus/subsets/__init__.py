"""Writing subsets of an archive in the format of its source, with one module for each kind of source.

Each module has `list_paths(source, output_directory, split_names)` and `write_splits(request)`.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from rkhs_dask.corpus.archive import SourceKind, get_source_kind
from rkhs_dask.corpus.source_columns import decode_text
from rkhs_dask.corpus.subsets import directory, kaldi, shards, table, turns, vectors
from rkhs_dask.corpus.subsets.request import Assignment, SubsetRequest
from rkhs_dask.corpus.tables import Manifest
from rkhs_dask.errors import UserError

_WRITERS: dict[SourceKind, Any] = {
    "audio": directory,
    "kaldi": kaldi,
    "shards": shards,
    "table": table,
    "turns": turns,
    "vectors": vectors,
}


def list_subset_paths(
    source: Path | Sequence[str], output_directory: Path, split_names: Sequence[str]
) -> list[Path]:
    """Return the files and directories that `write_subsets` creates for `split_names`."""
    return list(_WRITERS[get_source_kind(source)].list_paths(source, output_directory, split_names))


def write_subsets(
    source: Path | Sequence[str],
    manifest: Manifest,
    assignments: pl.DataFrame,
    output_directory: Path,
    columns: Sequence[str] | None = None,
    *,
    rename_utterances: bool = False,
) -> list[Path]:
    """Write each split of `assignments` to `output_directory`, and return `list_subset_paths` for them.

    `manifest` is `list_archive(source, columns=columns)`. `assignments` has a row for each recording that
    is kept: its `name` in `manifest`, its `split`, and its new `speaker` or null. `rename_utterances` lets
    the ids of a Kaldi data directory change where `utt2spk` would not sort by speaker.
    """
    by_name = {
        decode_text(name): Assignment(split, speaker and decode_text(speaker))
        for name, split, speaker in assignments["name", "split", "speaker"].iter_rows()
    }
    request = SubsetRequest(source, manifest, by_name, output_directory, columns, rename_utterances)
    writer = _WRITERS[get_source_kind(source)]
    paths: list[Path] = writer.list_paths(source, output_directory, request.split_names)
    for path in paths:
        if isinstance(source, Path) and path.exists() and path.samefile(source):
            raise UserError(
                f"{path}: is the source, which is never replaced; choose another output directory"
            )
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        if by_name:
            writer.write_splits(request)
    except OSError as error:
        raise UserError(f"{error.filename or output_directory}: {error.strerror or error}") from error
    return paths
