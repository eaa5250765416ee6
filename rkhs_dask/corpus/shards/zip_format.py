"""Reading zip shards in the order in which their files are stored."""

import shutil
import struct
import zipfile
from collections.abc import Iterator
from functools import partial
from typing import IO, BinaryIO

from rkhs_dask.corpus.shards import spool
from rkhs_dask.corpus.shards.items import (
    DamagedShard,
    Item,
    UnreadableItem,
    is_audio_name,
    normalize_name,
    report_damage,
)

_ENCRYPTED_FLAG = 0x1
_LOCAL_HEADER = struct.Struct("<26xHH")
"""It ends with the lengths of the name and the extra field, which precede the content (APPNOTE 4.3.7)."""
_ERRORS = (zipfile.BadZipFile, ValueError, struct.error)


def read_zip_entries(file: BinaryIO, chunk: int | None = None) -> Iterator[tuple[zipfile.ZipInfo, Item]]:
    """Yield the files of the zip shard `file`, or only those of `chunk`."""
    with report_damage(DamagedShard, NotImplementedError, *_ERRORS):
        archive = zipfile.ZipFile(file)
    for entry in sorted(archive.infolist(), key=lambda entry: entry.header_offset):
        entry_chunk = entry.header_offset // spool.CHUNK_BYTES
        if entry.filename and not entry.is_dir() and chunk in (None, entry_chunk):
            name, copy = normalize_name(entry.filename), partial(_copy_entry, archive, entry)
            yield entry, Item(name, copy, is_audio_name(name), entry_chunk, _find_content(file, entry))


def read_items(file: BinaryIO, chunk: int | None = None) -> Iterator[Item]:
    """Yield the items of `file`, or only those of `chunk`."""
    return (item for _, item in read_zip_entries(file, chunk))


def _find_content(file: BinaryIO, entry: zipfile.ZipInfo) -> int | None:
    """Return the position of the content of `entry` in `file`, or None if it is compressed."""
    if entry.header_offset < 0:
        raise DamagedShard("truncated or damaged: a file starts before the zip file does")
    if entry.compress_type != zipfile.ZIP_STORED:
        return None
    file.seek(entry.header_offset)
    header = file.read(_LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size)  # `_copy_entry` reports a short one
    return entry.header_offset + _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack(header))


def _copy_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, output: IO[bytes]) -> None:
    if entry.flag_bits & _ENCRYPTED_FLAG:
        raise UnreadableItem("is encrypted; create the zip file without a password")
    try:
        with report_damage(UnreadableItem, *_ERRORS), archive.open(entry) as content:
            shutil.copyfileobj(content, output)
    except NotImplementedError:
        cause = f"has the unsupported compression method {entry.compress_type}"
        raise UnreadableItem(f"{cause}; create the zip file with Deflate or without compression") from None
