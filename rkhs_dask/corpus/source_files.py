"""The files from which recordings are read."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from rkhs_dask.corpus.audio.command import named_paths
from rkhs_dask.corpus.records import Copy, Source
from rkhs_dask.corpus.shards.locations import get_file_location
from rkhs_dask.corpus.source_columns import decode_text
from rkhs_dask.corpus.tables import Manifest

_DIRECTORY_LISTS = (
    *("wav.scp", "feats.scp", "xvector.scp", "vad.scp"),
    *("segments", "utt2spk", "spk2utt", "spk2gender"),
)
_SIDECAR_SUFFIXES = {".npy": [".ids"], ".ark": [".scp"], ".scp": [], ".parquet": []}
_VAD_LOCATION = r'"vad": \{"location": ("(?:[^"\\]|\\.)*")'
"""The JSON string of `Source.vad_vector.location` in the column `options`."""


def list_source_files(sources: Manifest | Iterable[Source | Copy]) -> list[str]:
    """Return the distinct paths and URLs that `sources` read. A command gives every word that may be one.

    A shard stands for its members. Those of a `Manifest` include its matrices.
    """
    files, commands = dict[str, None](), dict[str, None]()
    locations = _list_table_locations(sources) if isinstance(sources, Manifest) else _list_locations(sources)
    for location, is_command in locations:
        if is_command:
            commands[location] = None
        else:
            files[get_file_location(location)] = None
    return [*files, *(path for command in commands for path in named_paths(command))]


def _list_locations(sources: Iterable[Source | Copy]) -> Iterator[tuple[str, bool]]:
    """Yield each location of `sources`, and whether it is a command."""
    for item in sources:
        for source in item.sources if isinstance(item, Copy) else (item,):
            yield source.location, source.kind == "command"
            if source.vad_vector:
                yield source.vad_vector.location, False


def _list_table_locations(manifest: Manifest) -> Iterator[tuple[str, bool]]:
    """Yield the distinct locations of each table of `manifest`, and whether they are commands."""
    for table in [manifest.table] if manifest.matrices is None else [manifest.table, manifest.matrices]:
        for location, kind in table["location", "kind"].unique(maintain_order=True).iter_rows():
            yield decode_text(location), kind == "command"
        options = table["options"].drop_nulls().cast(pl.String)
        for literal in options.str.extract(_VAD_LOCATION).drop_nulls().unique(maintain_order=True):
            yield json.loads(literal), False


def list_metadata_files(source: Path) -> list[Path]:
    """Return `source` and the lists that are read with it, if it is a data directory or a file of vectors."""
    if source.is_dir():
        names = (name for name in _DIRECTORY_LISTS if name != "xvector.scp" or not _has_recordings(source))
        return [source / name for name in names]
    if (index_suffixes := _SIDECAR_SUFFIXES.get(source.suffix.lower())) is None:
        return [source]
    return [source, *map(source.with_suffix, (*index_suffixes, ".utt2spk", ".spk2utt", ".spk2gender"))]


def _has_recordings(directory: Path) -> bool:
    """Return whether a data directory has a list that takes precedence over `xvector.scp`."""
    return (directory / "wav.scp").exists() or (directory / "feats.scp").exists()
