"""Reading tar shards from start to end, with or without compression."""

import bz2
import gzip
import lzma
import shutil
import tarfile
from collections.abc import Callable, Iterator
from compression import zstd
from functools import partial
from typing import IO, Any, BinaryIO

from rkhs_dask.corpus.shards.items import (
    DamagedShard,
    Item,
    UnreadableItem,
    is_audio_name,
    normalize_name,
    report_damage,
)

_LINK_CAUSE = "is a link, and has no content; create the shard with `tar --dereference --hard-dereference`"


_DECOMPRESSORS: dict[bytes, Callable[[BinaryIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}


class _TrackingReader:
    """Keeps the result of the last read. `tarfile` takes a damaged or missing header for the end."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.last_block, self.seek, self.tell = file, b"", file.seek, file.tell

    def seekable(self) -> bool:
        return True

    def read(self, size: int) -> bytes:
        self.last_block = self._file.read(size)
        return self.last_block


def read_tar_entries(file: BinaryIO) -> Iterator[tuple[tarfile.TarInfo, Item]]:
    """Yield the files and links of the tar shard `file`. Raise `DamagedShard` unless it ends properly."""
    head = file.read(10)
    file.seek(0)
    decompress = next((open_ for magic, open_ in _DECOMPRESSORS.items() if head.startswith(magic)), None)
    reader = _TrackingReader(decompress(file) if decompress else file)
    with report_damage(DamagedShard, tarfile.TarError):
        archive = tarfile.TarFile(fileobj=reader, stream=True)  # type: ignore[arg-type]
        while entry := archive.next():
            if entry.isreg() or entry.issym() or entry.islnk():
                name = normalize_name(entry.name)
                offset = None if decompress or entry.issparse() else entry.offset_data
                yield entry, Item(name, partial(_copy_entry, archive, entry), is_audio_name(name), 0, offset)
        if len(block := reader.last_block) < tarfile.BLOCKSIZE:
            raise DamagedShard("truncated: the end-of-archive marker is missing")
        while block:
            if block.strip(b"\0"):
                raise DamagedShard(
                    f"damaged: the data from byte {archive.offset:,} on has no valid tar header"
                )
            block = reader.read(1 << 20)


def read_items(file: BinaryIO, chunk: int | None = None) -> Iterator[Item]:
    """Yield the items of `file`. All are in the `chunk` 0, since a compressed stream cannot seek."""
    return (item for _, item in read_tar_entries(file))


def _copy_entry(archive: tarfile.TarFile, entry: tarfile.TarInfo, output: IO[bytes]) -> None:
    if not entry.isreg() or not (content := archive.extractfile(entry)):
        raise UnreadableItem(_LINK_CAUSE)
    with report_damage(DamagedShard, tarfile.TarError):
        shutil.copyfileobj(content, output)
