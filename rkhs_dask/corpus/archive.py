"""The recordings of an archive: a directory, a Kaldi data directory, a manifest, shards or stored vectors."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Literal

import polars as pl

from rkhs_dask.corpus.audio.files import SUFFIXES, is_url
from rkhs_dask.corpus.manifests.kaldi import is_data_directory, read_directory
from rkhs_dask.corpus.manifests.rows import unescape_names
from rkhs_dask.corpus.manifests.validation import ValidationErrors
from rkhs_dask.corpus.recipes.audio_directory import list_audio_directory
from rkhs_dask.corpus.recipes.manifest import read_manifest
from rkhs_dask.corpus.recipes.protocol import Utterance
from rkhs_dask.corpus.recipes.times import WHOLE
from rkhs_dask.corpus.recipes.turn_sources import is_turn_source, read_turn_source
from rkhs_dask.corpus.records import ManifestEntry, Source
from rkhs_dask.corpus.shards.discovery import partition_sources
from rkhs_dask.corpus.shards.index_cache import RunCalls
from rkhs_dask.corpus.shards.listing import list_shard_entries
from rkhs_dask.corpus.tables import Manifest
from rkhs_dask.errors import UserError

type SourceKind = Literal["audio", "kaldi", "vectors", "turns", "table", "shards"]


def list_archive(
    source: Path | Sequence[str],
    *,
    channel: int | None = None,
    allow_commands: bool = False,
    skip: Path | None = None,
    columns: Sequence[str] | None = None,
    run_calls: RunCalls | None = None,
) -> Manifest:
    """List `source`, or several files and directories, under the names by which the user knows them.

    `channel` counts from 0. The directory `skip` is left out. `columns` names the columns of a table, or
    the fields of shards. `run_calls` indexes shards.
    """
    shards, source = partition_sources(source, skip)
    if shards and not isinstance(source, Path):
        loose_entries = (entry for path in source for entry in _list_audio(path, channel, skip))
        return _build_manifest(chain(list_shard_entries(shards, channel, columns, run_calls), loose_entries))
    if isinstance(source, Path) and not source.exists():
        raise UserError(f"{source}: no such folder or file")
    kind = _get_loose_kind(source)
    if columns and kind != "table":
        raise UserError(f"{source}: is not a table, so `columns=` does not apply")
    if kind == "audio" or not isinstance(source, Path):
        paths = [str(source)] if isinstance(source, Path) else source
        return _build_manifest(entry for path in paths for entry in _list_audio(path, channel, skip))
    if kind in ("kaldi", "vectors"):
        return _list_data_directory(source, allow_commands)
    if kind == "turns":
        turns = read_turn_source(source) or []
        return _build_manifest(_list_utterances(turns, map(name_turn, turns), source, channel))
    utterances = read_manifest(source, columns, strict=False)
    return _build_manifest(_list_utterances(utterances, name_utterances(utterances), source, channel))


def get_source_kind(source: Path | Sequence[str]) -> SourceKind:
    """Return which reader `list_archive` uses for `source`."""
    return "shards" if partition_sources(source)[0] else _get_loose_kind(source)


def _get_loose_kind(source: Path | Sequence[str]) -> SourceKind:
    """Return the kind of a `source` without shards."""
    if not isinstance(source, Path):
        return "audio"
    if is_data_directory(source):
        return "kaldi" if source.is_dir() else "vectors"
    if source.suffix.lower() in SUFFIXES:
        return "audio"
    if is_turn_source(source):
        return "turns"
    return "audio" if source.is_dir() else "table"


def has_columns(source: Path | Sequence[str]) -> bool:
    """Return whether the argument `columns` of `list_archive` applies to `source`."""
    shards, other_source = partition_sources(source)
    return bool(shards) or get_source_kind(other_source) == "table"


def name_turn(utterance: Utterance) -> str:
    """Return the name of a speaker turn, whose times may be milliseconds in a recording of hours."""
    return _format_name(utterance, ".12g")


def name_utterances(utterances: Sequence[Utterance]) -> list[str]:
    """Return a name for each of a table's distinct `utterances`. Times get more digits where names clash."""
    names = [_format_name(utterance, "g") for utterance in utterances]
    counts = Counter(names)
    return [
        name if counts[name] == 1 else _format_name(utterance, "")
        for name, utterance in zip(names, utterances, strict=True)
    ]


def _format_name(utterance: Utterance, time_format: str) -> str:
    name = utterance.id if utterance.channel is None else f"{utterance.id}#channel={utterance.channel}"
    if utterance.span == WHOLE:
        return name
    start, end = utterance.span
    return f"{name}#t={start:{time_format}},{'' if end is None else format(end, time_format)}"


def _build_manifest(entries: Iterable[ManifestEntry]) -> Manifest:
    return Manifest.from_entries({entry.id: entry for entry in entries}.values())


def _list_data_directory(directory: Path, allow_commands: bool) -> Manifest:
    errors = ValidationErrors()
    table = read_directory(
        directory, errors, is_enrollment=False, allow_commands=allow_commands
    ).manifest.table
    errors.raise_any()
    if table["speaker"].count():
        table = table.with_columns(unescape_names(table["speaker"].cast(pl.String)).cast(pl.Categorical))
    if not (names := unescape_names(table["name"])).equals(table["name"]):
        table = table.with_columns(names).unique("name", keep="last", maintain_order=True)
    return Manifest(table)


def _list_audio(typed_path: str, channel: int | None, skip: Path | None) -> Iterator[ManifestEntry]:
    """List one file or URL, or the recordings under a directory."""
    root = Path(typed_path)
    location = typed_path if is_url(typed_path) else os.path.abspath(typed_path)  # noqa: PTH100
    if is_url(typed_path) or not root.is_dir():
        yield ManifestEntry(typed_path, Source(location, channel=channel), typed_path)
        return
    root_depth = len(root.parts)
    for utterance in list_audio_directory(root, skip):
        source = Source("/".join((location, *utterance.path.parts[root_depth:])), channel=channel)
        yield ManifestEntry(
            str(utterance.path), source, str(root), utterance.speaker or None, utterance.gender
        )


def _list_utterances(
    utterances: Iterable[Utterance], names: Iterable[str], path: Path, default_channel: int | None
) -> Iterator[ManifestEntry]:
    for utterance, name in zip(utterances, names, strict=True):
        start, end = utterance.span
        channel = default_channel if utterance.channel is None else utterance.channel
        location = os.path.abspath(utterance.path)  # noqa: PTH100
        source = Source(location, "audio", channel, start, end, mix=utterance.mix and channel is None)
        source = source.with_intervals(utterance.intervals) if utterance.intervals else source
        yield ManifestEntry(name, source, str(path), utterance.speaker or None, utterance.gender)
