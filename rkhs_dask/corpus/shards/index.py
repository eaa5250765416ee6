"""The one pass over a shard, which yields each recording's position, digest, header and fields."""

import hashlib
import json
import posixpath
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib import import_module
from itertools import groupby
from tempfile import SpooledTemporaryFile
from typing import Any, BinaryIO, NamedTuple

from xxhash import xxh3_128

from rkhs_dask.corpus.audio.file_types import is_unlisted_audio
from rkhs_dask.corpus.audio.formats.detection import read_layout
from rkhs_dask.corpus.manifests.metadata import METADATA_NAMES
from rkhs_dask.corpus.shards import sidecars, spool
from rkhs_dask.corpus.shards.items import DamagedShard, Item, UniqueNames, UnreadableItem, is_hidden
from rkhs_dask.corpus.shards.locations import Shard
from rkhs_dask.corpus.shards.shard_file import discard_download, open_shard
from rkhs_dask.errors import BadRecording

REMAINDER_NAME = "(remainder)"
"""The member that stands for whatever follows the damage in a shard."""
MAX_MEMORY_BYTES = 1 << 25
"""A larger member is buffered in a temporary file."""


class Member(NamedTuple):
    """One recording of a shard."""

    name: str
    error: str = ""
    """Why its bytes cannot be read."""
    chunk: int | None = None
    """The chunk that `offset` refers to, or None if it refers to the shard itself."""
    offset: int = 0
    size: int = 0
    digest: str = ""
    """As `hash_files` gives it for a file of the same bytes."""
    header: tuple[int, int, int, str] | str = ""
    """The rate, channel count, frame count and warning of its `Layout`, or else the error of its header."""
    fields: str = "{}"
    """Its columns or sidecars as a JSON object of text, which takes less memory than a dictionary."""
    external_path: str = ""


@dataclass
class ShardIndex:
    """The `members` of a shard by name, in stored order. A Parquet shard has one for each row."""

    members: dict[str, Member] = field(default_factory=dict)
    metadata_files: dict[str, str] = field(default_factory=dict)
    """The content of each file such as `metadata.csv` by name, decoded as Latin-1."""
    warnings: list[str] = field(default_factory=list)


def get_format(location: str) -> str:
    """Return the format of the shard at `location`: parquet, zip or tar."""
    suffix = location.rpartition(".")[2].lower()
    return suffix if suffix in ("parquet", "zip") else "tar"


def read_items(shard: Shard, file: BinaryIO, chunk: int | None = None) -> Iterator[Item]:
    """Yield the items of `shard`, which is open as `file`, or only those of `chunk`."""
    return import_module(f"{__package__}.{get_format(shard.location)}_format").read_items(file, chunk)


def get_chunk_name(shard: Shard, chunk: int) -> str:
    """Return the name in the spool of the decompressed recordings of `chunk`."""
    return f"{shard.key}-members-{chunk}-{spool.CHUNK_BYTES}"


def copy_chunk(shard: Shard, chunk: int, output: BinaryIO) -> None:
    """Write to `output` what `build_index` spools for `chunk`."""
    with open_shard(shard) as file, suppress(DamagedShard):
        for item in read_items(shard, file, chunk):
            if item.is_audio and item.offset is None:
                with suppress(UnreadableItem), buffer_item(item) as content:
                    shutil.copyfileobj(content, output)


def build_index(shard: Shard) -> ShardIndex:
    """Read `shard` from start to end. Recordings that must be decompressed are left in the spool."""
    builder = _IndexBuilder(shard)
    with open_shard(shard) as file:
        for chunk, items in groupby(builder.read_until_damage(file), lambda item: item.chunk):
            with spool.write_chunk(get_chunk_name(shard, chunk)) as output:
                for item in items:
                    builder.add_item(item, output)
    index = builder.finish()
    if all(member.chunk is not None for member in index.members.values() if member.digest):
        discard_download(shard)
    return index


@contextmanager
def buffer_item(item: Item) -> Iterator[Any]:
    """Yield a temporary file with the content of `item`."""
    with SpooledTemporaryFile(MAX_MEMORY_BYTES) as content:
        item.copy(content)
        content.seek(0)
        yield content


class _IndexBuilder:
    def __init__(self, shard: Shard) -> None:
        self._shard, self._index, self._names = shard, ShardIndex(), UniqueNames()
        self._has_rows = get_format(shard.location) == "parquet"
        self._sidecars, self._damage = dict[str, dict[str, str] | str](), ""

    def read_until_damage(self, file: BinaryIO) -> Iterator[Item]:
        try:
            for item in read_items(self._shard, file):
                yield item
                if self._damage:
                    return
        except DamagedShard as error:
            self._damage = str(error)

    def add_item(self, item: Item, output: BinaryIO) -> None:
        try:
            if item.is_audio:
                member = self._read_recording(item, output)
                self._index.members[member.name] = member
            elif not is_hidden(item.name):
                self._read_other_file(item)
        except DamagedShard as error:
            self._damage = f"{error}, in {item.name}"

    def finish(self) -> ShardIndex:
        members = self._index.members
        if self._sidecars:
            for name, fields in zip(
                list(members), sidecars.collect_fields(members, self._sidecars), strict=True
            ):
                members[name] = members[name]._replace(fields=json.dumps(fields))
        if self._damage:
            cause = f"the shard is {self._damage}; {len(members):,} recording(s) precede the damage"
            name = self._names.add(REMAINDER_NAME)
            members[name] = Member(name, cause)
        return self._index

    def _read_recording(self, item: Item, output: BinaryIO) -> Member:
        member = Member(self._names.add(item.name), fields=json.dumps(item.fields))
        if item.external_path:
            return member._replace(external_path=item.external_path)
        try:
            with buffer_item(item) as content:
                digest = hashlib.file_digest(content, xxh3_128).hexdigest()
                size = content.tell()
                member = member._replace(size=size, digest=digest, header=_read_header(content, size))
                if item.offset is None:
                    member = member._replace(chunk=item.chunk, offset=output.tell())
                    content.seek(0)
                    shutil.copyfileobj(content, output)
                else:
                    member = member._replace(offset=item.offset)
        except UnreadableItem as error:
            return member._replace(error=str(error))
        if member.name != item.name and not self._has_rows:
            return Member(
                member.name, f"duplicate key: an earlier file of the shard is also named {item.name}"
            )
        return member

    def _read_other_file(self, item: Item) -> None:
        try:
            with buffer_item(item) as file:
                if posixpath.basename(item.name).lower() in METADATA_NAMES:
                    self._index.metadata_files[item.name] = file.read().decode("latin-1")
                    return
                content = file.read(sidecars.MAX_SIDECAR_BYTES + 1)
            if len(content) > sidecars.MAX_SIDECAR_BYTES:
                raise UnreadableItem(
                    f"is neither audio nor a sidecar of up to {sidecars.MAX_SIDECAR_BYTES:,} bytes"
                )
            if is_unlisted_audio(item.name, content):
                raise UnreadableItem("is audio with an unknown suffix; convert or rename it")
            if (value := sidecars.parse_sidecar(item.name, content)) is not None:
                self._sidecars.setdefault(item.name, value)
        except UnreadableItem as error:
            self._index.warnings.append(f"{item.name}: {error}")
        except (ValueError, RecursionError) as error:
            self._index.warnings.append(f"{item.name}: is not valid JSON: {error}")


def _read_header(content: BinaryIO, size: int) -> tuple[int, int, int, str] | str:
    content.seek(0)
    try:
        layout = read_layout(content, size)
    except BadRecording as error:
        return str(error)
    return int(layout.rate), int(layout.channels), int(layout.frames), layout.warning
