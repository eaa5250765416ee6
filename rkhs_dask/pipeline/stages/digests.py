"""The stage `digests`: giving each segment a key that depends on its content, and not on its path.

A file is hashed only if its size or times have changed. Times alone cannot serve as the key: `chmod` moves
the change time, and the modification time can be set back.
"""

import json
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise

import numpy as np
import polars as pl

from rkhs_dask.corpus.audio import files
from rkhs_dask.corpus.audio.command import named_paths
from rkhs_dask.corpus.audio.digests import hash_files
from rkhs_dask.corpus.audio.files import SETTLED_SECONDS
from rkhs_dask.corpus.segments import SegmentTable
from rkhs_dask.corpus.shards.locations import MEMBER_PATTERN, Shard, split_location
from rkhs_dask.corpus.source_columns import decode_text, encode_text
from rkhs_dask.engine.scheduling import RunCalls
from rkhs_dask.pipeline.cache.content_keys import hash_texts, mix_keys
from rkhs_dask.pipeline.cache.scan_cache import ScanCache
from rkhs_dask.storage.folder import Folder
from rkhs_dask.storage.permissions import (
    Access,
    encode_access,
    intersect_access,
    intersect_codes,
    list_access,
)

FILE_SECONDS, BYTES_PER_SECOND, CALL_SECONDS = 3e-5, 2e9, 0.5
"""The estimated cost of hashing, and the amount of it for one call."""
_SCHEMA = pl.Schema(dict.fromkeys(("path", "status", "digest"), pl.String))


@dataclass(frozen=True)
class SegmentFiles:
    """The files that `table` reads: its recordings, those that its commands name, and its VAD vectors."""

    table: SegmentTable
    paths: list[str]
    """One for each recording, and then those of `command_files` and `vad_files`."""
    statuses: pl.Series
    """For each of `paths`, what `files.fingerprints` gives."""
    command_files: dict[int, slice]
    """By recording id, a range of `paths`."""
    vad_files: np.ndarray
    """For each distinct value of the column `options`, an index into `paths`, or -1."""
    members: dict[Shard, dict[int, str]]
    """The names of each shard's members by recording id. Their entry in `paths` is the shard's."""

    @classmethod
    def stat_files(cls, table: SegmentTable) -> SegmentFiles:
        """Read the status of each file of `table`."""
        paths, command_files = list(map(decode_text, table.sources.locations)), {}
        for recording_id in (table.recordings["kind"] == "command").arg_true():
            start = len(paths)
            paths += named_paths(paths[recording_id])
            command_files[recording_id] = slice(start, len(paths))
            paths[recording_id] = ""  # its text may hold a URL, which is no file of ours
        members = defaultdict[Shard, dict[int, str]](dict)
        may_be_member = (pl.col("kind") == "audio") & pl.col("location").str.contains(MEMBER_PATTERN)
        for recording_id in table.recordings.select(may_be_member).to_series().arg_true():
            if member := split_location(paths[recording_id]):
                shard, members[shard][recording_id] = member
                paths[recording_id] = shard.location
        vad_locations = pl.Series(table.sources.options, dtype=pl.String).str.extract(
            r'"location": ("(?:[^"\\]|\\.)*")'
        )
        distinct = vad_locations.drop_nulls().unique().sort()
        vad_files = (vad_locations.rank("dense").cast(pl.Int64) + len(paths) - 1).fill_null(-1).to_numpy()
        paths += map(json.loads, distinct)
        return cls(
            table,
            paths,
            pl.Series(files.fingerprints(paths), dtype=pl.String),
            command_files,
            vad_files,
            members,
        )

    @property
    def is_missing(self) -> np.ndarray:
        """For each segment, whether its recording is a file that does not exist."""
        is_missing = (self.statuses.head(len(self.table.recordings)) == files.MISSING).to_numpy(writable=True)
        is_missing[list(self.command_files)] = False
        return is_missing[self.table.sources.location_indices]

    def derive_access(self, output: Folder) -> tuple[Access, np.ndarray]:
        """Return the access that all files allow within `output`, and the (segments,) access codes."""
        accesses = list_access(self.paths, output.url)
        codes = np.array([*map(encode_access, accesses), 0], np.int64)
        for recording_id, command_range in self.command_files.items():
            codes[recording_id] = encode_access(intersect_access(accesses[command_range]))
        sources = self.table.sources
        vad_codes = codes[self.vad_files][sources.option_indices]
        return intersect_access(accesses), intersect_codes(codes[sources.location_indices], vad_codes)


def compute_segment_keys(segment_files: SegmentFiles, work: Folder, run_calls: RunCalls) -> np.ndarray:
    """Return the (segments, 2) content keys. While `work` is empty, no file is read for them."""
    sources = segment_files.table.sources
    digests = _compute_file_digests(segment_files, work, run_calls)
    for recording_id, digest in _list_member_digests(segment_files.members, run_calls):
        digests[recording_id] = digest
    for recording_id, command_range in segment_files.command_files.items():
        named = zip(digests[command_range], segment_files.statuses[command_range], strict=True)
        existing = (digest for digest, status in named if status != files.MISSING)
        digests[recording_id] = " ".join([sources.locations[recording_id], *existing])
    file_keys = hash_texts([*digests, ""])
    option_keys = mix_keys(
        hash_texts(text or "" for text in sources.options), file_keys[segment_files.vad_files]
    )
    option_keys = option_keys * np.array([[text is not None] for text in sources.options])
    return mix_keys(
        file_keys[sources.location_indices],
        sources.kinds,
        sources.channels + 1,
        sources.starts,
        np.nan_to_num(sources.ends),
        sources.offsets,
        *([option_keys[sources.option_indices]] if option_keys.any() else []),
    )


def _compute_file_digests(segment_files: SegmentFiles, work: Folder, run_calls: RunCalls) -> list[str]:
    """Return a digest for each path. A remote or unreadable file counts by its path and status."""
    cache = ScanCache(work)
    known = cache.read_table("digests", _SCHEMA)
    paths = pl.Series(list(map(encode_text, segment_files.paths)), dtype=pl.String)
    table = pl.DataFrame({"path": paths, "status": segment_files.statuses})
    is_local = pl.col("path").str.starts_with("/") | ~pl.col("path").str.contains("://", literal=True)
    unread = table.filter(is_local, pl.col("status") != files.MISSING).join(known, ["path", "status"], "anti")
    unread = unread.filter(
        ~pl.col("path").is_in([encode_text(shard.location) for shard in segment_files.members])
    )
    if len(unread) and work.names():
        unread = unread.unique("path", maintain_order=True)
        fields = unread["status"].str.split(":")
        is_settled = time.time() - fields.list.last().cast(pl.Int64) / 1e9 > SETTLED_SECONDS
        costs = FILE_SECONDS + fields.list.get(1).cast(pl.Int64).to_numpy() / BYTES_PER_SECOND
        hashed = unread.with_columns(digest=_hash_on_workers(unread["path"], costs, run_calls))
        known = known.join(hashed, "path", "anti")
        if len(settled := hashed.filter(is_settled).drop_nulls()):
            cache.write_table("digests", pl.concat([known, settled]))
        known = pl.concat([known, hashed])
    table = table.join(known, ["path", "status"], "left", maintain_order="left")
    return table.select(pl.coalesce("digest", pl.col("path") + " " + pl.col("status"))).to_series().to_list()


def _list_member_digests(
    members: dict[Shard, dict[int, str]], run_calls: RunCalls
) -> Iterator[tuple[int, str]]:
    """Yield recording ids with their digests, from the indexes. An unreadable member counts by its name."""
    if not members:
        return
    from rkhs_dask.corpus.shards.index_cache import load_indexes

    for (shard, names), index in zip(members.items(), load_indexes(list(members), run_calls), strict=True):
        for recording_id, name in names.items():
            member = index.members.get(name)
            yield recording_id, (member and member.digest) or f"{shard.key} {name}"


def _hash_on_workers(encoded_paths: pl.Series, costs: np.ndarray, run_calls: RunCalls) -> pl.Series:
    paths = list(map(decode_text, encoded_paths))
    starts = [0, *(np.flatnonzero(np.diff(costs.cumsum() // CALL_SECONDS)) + 1).tolist(), len(paths)]
    calls = [partial(hash_files, paths[start:stop]) for start, stop in pairwise(starts)]
    digests = pl.Series(list(chain.from_iterable(run_calls("digests", calls, costs.sum()))), dtype=pl.String)
    failed: Sequence[int] = digests.is_null().arg_true().to_list()  # a worker may lack what the driver sees
    return digests.scatter(failed, hash_files([paths[index] for index in failed])) if failed else digests
