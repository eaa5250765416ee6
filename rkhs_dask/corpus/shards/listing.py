"""The recordings of some shards, as the utterances of a recipe, an archive's manifest or a data list."""

import json
import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from rkhs_dask.corpus.audio.files import is_url
from rkhs_dask.corpus.manifests import words
from rkhs_dask.corpus.manifests.data_directory import DataDirectory
from rkhs_dask.corpus.manifests.paths import CREDENTIALS, CREDENTIALS_ERROR
from rkhs_dask.corpus.recipes.protocol import Utterance
from rkhs_dask.corpus.records import ManifestEntry, Source
from rkhs_dask.corpus.shards.index import Member, ShardIndex, get_format
from rkhs_dask.corpus.shards.index_cache import RunCalls, load_indexes
from rkhs_dask.corpus.shards.items import remove_audio_suffix
from rkhs_dask.corpus.shards.labels import label_members, parse_overrides
from rkhs_dask.corpus.shards.locations import stat_shards, to_location
from rkhs_dask.corpus.tables import Manifest
from rkhs_dask.errors import UserError

log = logging.getLogger(__name__)


def read_indexes(shard_paths: Sequence[str], run_calls: RunCalls | None = None) -> dict[str, ShardIndex]:
    """Return the index of each distinct one of `shard_paths`, which are as `find_shards` gives them."""
    paths_by_location: dict[str, str] = {}
    for path in shard_paths:
        paths_by_location.setdefault(to_location(path), path)
    paths, shards = list(paths_by_location.values()), stat_shards(list(paths_by_location))
    if missing := [path for path, shard in zip(paths, shards, strict=True) if shard is None]:
        raise UserError(
            f"{missing[0]}: no such file" + f"; {len(missing):,} shards are missing" * (len(missing) > 1)
        )
    return dict(zip(paths, load_indexes(list(filter(None, shards)), run_calls), strict=True))


def list_shard_utterances(
    shard_paths: Sequence[str], columns: Sequence[str] | None = None
) -> list[Utterance]:
    """Return the readable recordings of `shard_paths`, and warn of the others. `columns` are `ROLE=FIELD`."""
    utterances = []
    for _, member, utterance, location in _list_members(shard_paths, columns, None):
        if member.error:
            log.warning("skipping %s: %s", utterance.id, member.error)
        else:
            utterances.append(replace(utterance, path=Path(location)))
    return utterances


def list_shard_entries(
    shard_paths: Sequence[str],
    channel: int | None = None,
    columns: Sequence[str] | None = None,
    run_calls: RunCalls | None = None,
) -> Iterator[ManifestEntry]:
    """Yield an entry named `SHARD/MEMBER` for each member of `shard_paths`. `channel` counts from 0."""
    for shard, _, utterance, location in _list_members(shard_paths, columns, run_calls):
        source = Source(location, channel=channel)
        yield ManifestEntry(utterance.id, source, shard, utterance.speaker or None, utterance.gender)


def read_shard_list(name: str, shard_paths: Sequence[str], *, is_enrollment: bool) -> DataDirectory:
    """Return `shard_paths` as the data list `name` of an experiment.

    A recording's id is its key. Where keys repeat, it is `SHARD/MEMBER`, without the shard's directory.
    """
    listed = list(_list_members(shard_paths, None, None))
    keys = [_get_key(shard, member) for shard, member, *_ in listed]
    counts, prefix_length = Counter(keys), _count_shared_characters(shard_paths)
    table = Manifest.from_entries(
        ManifestEntry(
            key if counts[key] == 1 else utterance.id[prefix_length:],
            Source(location),
            shard,
            utterance.speaker or None,
            utterance.gender,
        )
        for key, (shard, _, utterance, location) in zip(keys, listed, strict=True)
    ).table.with_columns(pl.col("speaker").cast(pl.String))
    labels = table.select(pl.int_range(pl.len(), dtype=pl.Int32).alias("row"), "speaker").drop_nulls()
    genders = (
        table.select(pl.coalesce("speaker", "name"), "gender").drop_nulls().unique("speaker", keep="first")
    )
    return DataDirectory.from_entries(name, table, labels, genders, is_enrollment=is_enrollment)


def locate_external(shard_location: str, path: str) -> str:
    """Return the location of the `path` in a row of a Parquet shard.

    A relative one starts at the shard's directory, its parent (a data set's root) or the current directory.
    """
    if is_url(path):
        if CREDENTIALS.search(path):
            raise UserError(f"{shard_location}: {CREDENTIALS_ERROR}")
        return path
    directory = shard_location.rpartition("/")[0]
    if is_url(shard_location) and not Path(path).is_absolute():
        return f"{directory}/{path}"
    candidates = [base / path for base in (Path(directory), Path(directory).parent, Path())]
    return to_location(next(filter(os.path.isfile, candidates), candidates[0]))


def _list_members(
    shard_paths: Sequence[str], columns: Sequence[str] | None, run_calls: RunCalls | None
) -> Iterator[tuple[str, Member, Utterance, str]]:
    """Yield each member's shard, the member, its labels and the location of its audio."""
    overrides, indexes = parse_overrides(columns), read_indexes(shard_paths, run_calls)
    if len(empty := [shard for shard, index in indexes.items() if not index.members]) == len(indexes):
        expected = "column of audio bytes" if get_format(empty[0]) == "parquet" else "audio files"
        raise UserError(f"{empty[0]}: holds no {expected}")
    if empty:
        log.warning("left out %d shard(s) without audio, first %s", len(empty), empty[0])
    utterances = iter(label_members(indexes, overrides))
    for shard, index in indexes.items():
        if index.warnings:
            log.warning(
                "left out %d file(s) of a shard, first %s/%s", len(index.warnings), shard, index.warnings[0]
            )
        shard_location = to_location(shard)
        for member in index.members.values():
            path = member.external_path
            location = locate_external(shard_location, path) if path else f"{shard_location}/{member.name}"
            yield shard, member, next(utterances), location


def _get_key(shard: str, member: Member) -> str:
    """Return the id column of a Parquet row, or else the name of `member` without its suffix."""
    fields = json.loads(member.fields) if get_format(shard) == "parquet" else {}
    roles = words.assign_roles(list(fields), {"utterance": words.UTTERANCE})
    return dict(zip(roles, fields.values(), strict=True)).get("utterance") or remove_audio_suffix(member.name)


def _count_shared_characters(paths: Sequence[str]) -> int:
    """Return the length of the directories that all `paths` share, with the final slash."""
    return os.path.commonprefix(paths).rfind("/") + 1  # noqa: RUF071 (`commonpath` would alter a URL)
