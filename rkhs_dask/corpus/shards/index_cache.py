"""The indexes of shards, kept in this process and in the user's cache directory. A miss only costs time."""

import gzip
import json
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from platformdirs import user_cache_path

from rkhs_dask import __version__
from rkhs_dask.corpus.audio.files import SETTLED_SECONDS, blaming, is_url
from rkhs_dask.corpus.shards import spool
from rkhs_dask.corpus.shards.index import Member, ShardIndex, build_index
from rkhs_dask.corpus.shards.locations import Shard, stat_shards
from rkhs_dask.errors import BadRecording

INDEX_VERSION = 1
"""Raise it when `build_index` changes its output."""
LOCAL_BYTES_PER_SECOND, REMOTE_BYTES_PER_SECOND = 3e8, 5e7
"""The estimated speed of `build_index`."""
type RunCalls = Callable[[str, Sequence[Callable[[], Any]], float], list[Any]]
"""As in `engine.scheduling`."""
_indexes: dict[str, tuple[Shard, ShardIndex]] = {}


def load_index(shard: Shard) -> ShardIndex:
    """Return the index of `shard`. If it is not cached, one process of this machine builds it."""
    if index := _find_index(shard):
        return index
    with spool.lock_name(shard.key):
        if not (index := _find_index(shard)):
            # A file that was just written can change again without a change of its fingerprint.
            is_settled = is_url(shard.location) or (
                time.time() - int(shard.fingerprint.rpartition(":")[2]) / 1e9 > SETTLED_SECONDS
            )
            index = build_index(shard)
            if stat_shards([shard.location]) != [shard]:
                raise BadRecording("changed while it was read", transient=True)
            _indexes[shard.location] = shard, index
            if is_settled:
                _write_index(shard, index)
    return index


def load_indexes(shards: Sequence[Shard], run_calls: RunCalls | None = None) -> list[ShardIndex]:
    """Return the index of each of `shards`. Those that are not cached are built through `run_calls`."""
    spool.join_spool()  # so that the chunks outlive the workers
    if run_calls and (missing := [shard for shard in shards if not _find_index(shard)]):
        seconds = sum(
            shard.size / (REMOTE_BYTES_PER_SECOND if is_url(shard.location) else LOCAL_BYTES_PER_SECOND)
            for shard in missing
        )
        indexes = run_calls("shards", [partial(_try_load_index, shard) for shard in missing], seconds)
        for shard, index in zip(missing, indexes, strict=True):
            if index:
                _indexes[shard.location] = shard, index
                if is_url(shard.location) and not _get_path(shard).exists():  # built on another machine
                    _write_index(shard, index)
    return list(map(_load_named_index, shards))


def _load_named_index(shard: Shard) -> ShardIndex:
    with blaming(shard.location):
        return load_index(shard)


def _try_load_index(shard: Shard) -> ShardIndex | None:
    """Return None on an error, since a worker may lack what the driver sees."""
    with suppress(BadRecording, OSError):
        return load_index(shard)
    return None


def _get_path(shard: Shard) -> Path:
    """Each location has one file, so that the index of a replaced shard is replaced too."""
    return user_cache_path("rkhs-dask") / "shards" / f"{shard._replace(fingerprint='').key}.json.gz"


def _get_stamp(shard: Shard) -> list[object]:
    return [__version__, INDEX_VERSION, spool.CHUNK_BYTES, shard.key]


def _find_index(shard: Shard) -> ShardIndex | None:
    cached_shard, index = _indexes.get(shard.location, (None, None))
    if cached_shard == shard:
        return index
    with suppress(OSError, EOFError, ValueError, zlib.error):
        stamp, rows, *others = json.loads(gzip.decompress(_get_path(shard).read_bytes()))
        if stamp == _get_stamp(shard):
            index = ShardIndex({row[0]: Member(*row) for row in rows}, *others)
            _indexes[shard.location] = shard, index
            return index
    return None


def _write_index(shard: Shard, index: ShardIndex) -> None:
    content = [_get_stamp(shard), list(index.members.values()), index.metadata_files, index.warnings]
    draft = (path := _get_path(shard)).with_name(f"{uuid4().hex}.partial")
    with suppress(OSError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        try:
            draft.write_bytes(gzip.compress(json.dumps(content).encode(), 1))
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
