"""Reading one recording of a shard."""

from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO

from rkhs_dask.corpus.audio.layout import Layout
from rkhs_dask.corpus.audio.spool import open_reader
from rkhs_dask.corpus.shards import spool
from rkhs_dask.corpus.shards.index import Member, copy_chunk, get_chunk_name
from rkhs_dask.corpus.shards.index_cache import load_index
from rkhs_dask.corpus.shards.locations import Shard
from rkhs_dask.corpus.shards.shard_file import open_shard
from rkhs_dask.errors import BadRecording


@contextmanager
def open_member(shard: Shard, name: str) -> Iterator[tuple[BinaryIO, int, str]]:
    """Open the member `name` of `shard`. Yield the file, its size and its digest, as `files.opened` does."""
    member = _find_member(shard, name)
    with (
        open_shard(shard)
        if member.chunk is None
        else spool.open_chunk(get_chunk_name(shard, member.chunk), partial(copy_chunk, shard, member.chunk))
    ) as file:
        yield open_reader(partial(_read_at, file, member.offset), member.size), member.size, member.digest


def get_member_layout(shard: Shard, name: str) -> Layout:
    """Return the header of the member `name` from the index of `shard`. Its `read` yields nothing."""
    if isinstance(header := _find_member(shard, name).header, str):
        raise BadRecording(header)
    rate, channel_count, frame_count, warning = header
    return Layout(rate, channel_count, frame_count, lambda *_: iter(()), warning=warning)


def _find_member(shard: Shard, name: str) -> Member:
    if (member := load_index(shard).members.get(name)) is None:
        raise BadRecording("the shard has no such recording", transient=True)
    if member.external_path:
        raise BadRecording(f"the shard has no bytes for it, only the path {member.external_path}")
    if member.error:
        raise BadRecording(member.error)
    return member


def _read_at(file: Any, offset: int, position: int, buffer: Buffer) -> int:
    file.seek(offset + position)
    return file.readinto(buffer)
