"""Opening a shard as a file that can seek. A remote one is fetched in chunks, each at most once."""

from collections.abc import Buffer
from functools import partial
from pathlib import Path
from typing import BinaryIO

from rkhs_dask.corpus.audio.files import is_url, read_remote_range
from rkhs_dask.corpus.audio.spool import open_reader
from rkhs_dask.corpus.shards import spool
from rkhs_dask.corpus.shards.locations import Shard
from rkhs_dask.errors import BadRecording


def open_shard(shard: Shard) -> BinaryIO:
    """Open `shard` for reading. A failed request raises a transient `BadRecording`."""
    if not is_url(shard.location):
        return Path(shard.location).open("rb")
    return open_reader(partial(_read_remote, shard), shard.size)


def discard_download(shard: Shard) -> None:
    """Delete the chunks that were fetched from `shard`."""
    for start in range(0, shard.size, spool.CHUNK_BYTES) if is_url(shard.location) else ():
        spool.discard_chunk(_get_chunk_name(shard, start))


def _get_chunk_name(shard: Shard, start: int) -> str:
    return f"{shard.key}-bytes-{start}-{spool.CHUNK_BYTES}"


def _read_remote(shard: Shard, position: int, buffer: Buffer) -> int:
    start = position - position % spool.CHUNK_BYTES
    with spool.open_chunk(_get_chunk_name(shard, start), partial(_fetch_chunk, shard, start)) as chunk:
        chunk.seek(position - start)
        return chunk.readinto(buffer)  # type: ignore[attr-defined]


def _fetch_chunk(shard: Shard, start: int, output: BinaryIO) -> None:
    stop = min(start + spool.CHUNK_BYTES, shard.size)
    try:
        content = read_remote_range(shard.location, start, stop)
    except OSError as error:
        raise BadRecording(f"cannot be read: {error}", transient=True) from None
    if len(content) != stop - start:
        cause = f"the server sent {len(content):,} bytes for a range of {stop - start:,}"
        raise BadRecording(f"cannot be read: {cause}", transient=True)
    output.write(content)
