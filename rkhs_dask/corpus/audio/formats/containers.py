"""What Ogg, FLAC, MP3 and W64 files tell of their own length, which neither libsndfile nor FFmpeg checks."""

import re
import struct
from typing import BinaryIO

from rkhs_dask.corpus.audio.formats import trailing
from rkhs_dask.corpus.audio.layout import truncated
from rkhs_dask.errors import BadRecording

_OGG_PAGE = struct.Struct("<5xB8x4s8xB")  # flags, stream number, count of segments
_OGG_LONGEST_PAGE = _OGG_PAGE.size + 255 * 256
_OGG_END_OF_STREAM = 4
_XING_HAS_FRAMES, _XING_HAS_BYTES = 1, 2
_W64_FIRST_CHUNK = 40
_OPENINGS = {"OGG": [b"OggS\0\2" + bytes(8)], "FLAC": [b"fLaC\0\0\0\x22", b"fLaC\x80\0\0\x22"]}


def check_ogg(file: BinaryIO, size: int) -> None:
    """Check that the last page is whole, and closes the stream that the first page opens."""
    file.seek(0)
    _, first_stream, _ = _OGG_PAGE.unpack(file.read(_OGG_PAGE.size))
    file.seek(max(0, size - _OGG_LONGEST_PAGE))
    ending = file.read()
    page = ending[ending.rfind(b"OggS\0") :]
    flags, stream, segments = _OGG_PAGE.unpack_from(page.ljust(_OGG_PAGE.size, b"\0"))
    body = _OGG_PAGE.size + segments
    length = body + sum(page[_OGG_PAGE.size : body])
    if not flags & _OGG_END_OF_STREAM or len(page) < length:
        raise BadRecording("truncated: it ends before the last page of its Ogg stream")
    if stream != first_stream:
        raise trailing.joined()
    trailing.check(file, size - len(page) + length, size)


def check_single(file: BinaryIO, kind: str) -> None:
    """Refuse an Ogg or FLAC file in which a second one opens. This reads all of it."""
    if trailing.holds(file, trailing.past_id3(file) + 1, _OPENINGS[kind]):
        raise trailing.joined()


def mp3_stated_end(file: BinaryIO, size: int) -> int | None:
    """Return the byte at which a Xing or Info frame says the audio ends; 0 if it only counts frames.

    None without such a frame.
    """
    file.seek(start := trailing.past_id3(file))
    tag = re.search(rb"(?:Xing|Info)(.{12})", file.read(64), re.DOTALL)
    flags, _, length = struct.unpack(">III", tag[1]) if tag else (0, 0, 0)
    if not flags & _XING_HAS_FRAMES:
        return None
    if not flags & _XING_HAS_BYTES:
        return 0
    if length > size:
        raise truncated(size, length, "bytes")
    return start + int(length)


def w64_end(file: BinaryIO, size: int) -> int:
    """Return the byte at which a W64 file's samples end. libsndfile would read on past it."""
    chunk, position = trailing.CHUNK_HEADS["W64"], _W64_FIRST_CHUNK
    while position + chunk.size <= size:
        file.seek(position)
        name, length = chunk.unpack(file.read(chunk.size))
        if length <= chunk.size:  # as from a pipe
            break
        if name == b"data":
            return min(size, position + int(length))
        position += length + -length % 8
    return size
