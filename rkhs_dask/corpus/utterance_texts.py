"""The transcript that an archive's source gives for each recording."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from pathlib import Path

from rkhs_dask.corpus.archive import get_source_kind, name_turn, name_utterances
from rkhs_dask.corpus.manifests.escapes import unescape_name
from rkhs_dask.corpus.manifests.multiline import LINE_BREAK
from rkhs_dask.corpus.manifests.whisperx import read_whisperx_document
from rkhs_dask.corpus.manifests.words import assign_roles
from rkhs_dask.corpus.recipes.manifest import open_manifest, read_rows
from rkhs_dask.corpus.recipes.turn_sources import read_turn_rows
from rkhs_dask.corpus.shards.discovery import partition_sources
from rkhs_dask.corpus.shards.listing import read_indexes
from rkhs_dask.corpus.subsets.directory import list_metadata, read_metadata
from rkhs_dask.corpus.subsets.kaldi_lists import read_list
from rkhs_dask.corpus.tables import Manifest

_ROLES = {"text": "transcript transcription sentence wrd words txt normalizedtext rawtext rawtranscription"}

type _Pairs = Iterator[tuple[str, object]]


def read_utterance_texts(
    source: Path | Sequence[str], manifest: Manifest, columns: Sequence[str] | None = None
) -> dict[str, str]:
    """Return the transcripts of `source`, each on one line, by name in `manifest`, which lists it."""
    shards, source = partition_sources(source)
    match get_source_kind(source), source:
        case "audio", _:
            pairs: _Pairs = chain(
                _read_shard_texts(shards) if shards else (), _read_metadata_texts(source, manifest)
            )
        case "kaldi", Path() as path if (path / "text").is_file():
            return {unescape_name(name): text for name, text in read_list(path / "text")}
        case "table", Path() as path:
            pairs = _read_table_texts(path, columns)
        case "turns", Path() as path:
            pairs = _read_whisperx_texts(path)
        case _:
            return {}
    texts: dict[str, str] = {}
    for name, text in pairs:
        if isinstance(text, str | int | float):
            texts[name] = texts.get(name) or " ".join(str(text).replace(LINE_BREAK, " ").split())
    return texts


def _find_text_column(names: Sequence[str]) -> str | None:
    return dict(zip(assign_roles(list(names), _ROLES), names, strict=True)).get("text")


def _read_table_texts(path: Path, columns: Sequence[str] | None) -> _Pairs:
    table = open_manifest(path, columns, strict=False)
    if column := _find_text_column(table.names or ()):
        utterances, _, indices = read_rows(table, strict=False)
        names = name_utterances(utterances)
        texts = open_manifest(path, columns, strict=False).read_records(["path"], [column])[column]
        yield from zip(map(names.__getitem__, indices), texts, strict=True)


def _read_metadata_texts(source: Path | Sequence[str], manifest: Manifest) -> _Pairs:
    if paths := list_metadata(source):
        names = {entry.source.location: entry.id for entry in manifest.iter_entries()}
        rows, columns, _ = read_metadata(paths, names.keys())
        if column := _find_text_column(columns):
            yield from ((names[location], row.get(column)) for location in rows for row in rows[location])


def _read_shard_texts(shards: Sequence[str]) -> _Pairs:
    find_column = cache(_find_text_column)
    for shard, index in read_indexes(shards).items():
        for member in index.members.values():
            fields = json.loads(member.fields)
            yield f"{shard}/{member.name}", fields.get(find_column(tuple(fields)))


def _read_whisperx_texts(path: Path) -> _Pairs:
    if document := read_whisperx_document(path):
        for _, _, record, utterance in read_turn_rows(path):
            if utterance:
                yield name_turn(utterance), document["segments"][record.line - 1].get("text")
