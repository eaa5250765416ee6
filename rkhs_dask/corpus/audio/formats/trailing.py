"""Telling tags and padding after a file's audio from more audio, which its header does not count."""

import re
import struct
from collections.abc import Iterator
from typing import BinaryIO

from rkhs_dask.errors import BadRecording

SLACK = 256
"""So many stray bytes may end a file. They have room for an ID3v1 tag, and for no word."""
CHUNK_HEADS = {
    "RIFF": struct.Struct("<4sI"),
    "AIFF": struct.Struct(">4sI"),
    "CAF": struct.Struct(">4sQ"),
    "W64": struct.Struct("<4s12xQ"),
}
_MAX_PARTS = 1000
_STEP = 1 << 20
_OPENINGS = (b"RIFF", b"RIFX", b"RF64", b"riff", b"FORM", b"caff", b".snd", b"NIST", b"fLaC", b"OggS")
_SAMPLE_CHUNKS = (b"data", b"SSND")
_TAG_CHUNKS = (b"LIST", b"id3 ", b"ID3 ")
_ID3V2 = re.compile(rb"ID3[\2-\4]\0.[\0-\x7f]{4}", re.DOTALL)
_TAG_OR_PADDING = re.compile(rb"ID3[\2-\4]\0|APETAGEX|LYRICSBEGIN|TAG\+|\0{16,}")


def joined() -> BadRecording:
    """Make the error for several audio files joined into one."""
    return BadRecording("several streams or files are joined in it; split it, or decode each and join those")


def check(file: BinaryIO, end: int, size: int, container: str = "", within: int = 0) -> None:
    """Refuse a file with more than tags, chunks and zeros after its audio.

    The audio stops at the byte `end`, or up to `within` bytes before it.
    """
    if size - end < SLACK or not any_audio(file, end, size, container):
        return
    low = max(0, end - within)
    file.seek(low)
    starts = (low + tag.start() for tag in _TAG_OR_PADDING.finditer(file.read(end - low + 16)))
    if within and not all(any_audio(file, start, size) for start in starts):
        return
    if opens_file(file, end):
        raise joined()
    raise BadRecording(
        f"{size - end:,} more bytes follow the audio that its header states: files were joined, or the "
        "recorder did not finish the header. Split it, or rewrite it with `sox --ignore-length` or ffmpeg"
    )


def opens_file(file: BinaryIO, position: int) -> bool:
    """Return whether another audio file starts at the byte `position`."""
    file.seek(position)
    return file.read(4) in _OPENINGS


def any_audio(file: BinaryIO, position: int, size: int, container: str = "") -> bool:
    """Return whether anything from `position` on is not a tag, a chunk of the container or zeros."""
    for _ in range(_MAX_PARTS):
        position = _past_zeros(file, position)
        if size - position < SLACK:
            return False
        # A chunk of odd length is padded by one byte, which not every program writes, or sets to zero.
        ends = (_part_end(file, position + pad, size, container) for pad in range(2 if container else 1))
        position = next(filter(None, ends), 0)
        if not position:
            break
    return True


def holds(file: BinaryIO, start: int, marks: list[bytes]) -> bool:
    """Return whether any of these byte strings occurs from `start` on."""
    overlap = max(map(len, marks))
    return any(mark in block for block in _blocks(file, start, overlap) for mark in marks)


def past_id3(file: BinaryIO, position: int = 0) -> int:
    """Return the first byte after any ID3v2 tags that start at `position`."""
    file.seek(position)
    while _ID3V2.match(head := file.read(10)):
        footer = 10 if head[5] & 0x10 else 0
        position += 10 + footer + sum(byte << 7 * place for place, byte in enumerate(head[9:5:-1]))
        file.seek(position)
    return position


def _blocks(file: BinaryIO, start: int, overlap: int = 0) -> Iterator[bytes]:
    file.seek(start)
    last = b""
    while block := file.read(_STEP):
        yield last + block
        last = block[len(block) - overlap :]


def _past_zeros(file: BinaryIO, position: int) -> int:
    file.seek(position)
    if file.read(1) != b"\0":
        return position
    for block in _blocks(file, position):
        rest = len(block.lstrip(b"\0"))
        position += len(block) - rest
        if rest:
            break
    return position


def _part_end(file: BinaryIO, position: int, size: int, container: str) -> int | None:
    """Where the tag or chunk that starts here ends; None if none does."""
    file.seek(position)
    head = file.read(32).ljust(32, b"\0")
    if _ID3V2.match(head):
        return past_id3(file, position)
    if head.startswith(b"APETAGEX"):
        return position + 32 + int.from_bytes(head[12:16], "little")
    if head.startswith(b"TAG"):
        return position + (227 if head[3:4] == b"+" else 128)
    if head.startswith(b"LYRICSBEGIN"):
        closing = re.search(rb"LYRICS(?:END|200)", file.read(_STEP))
        return closing and position + 32 + closing.end()
    if container not in CHUNK_HEADS:
        return None
    name, length = CHUNK_HEADS[container].unpack_from(head)
    end: int = position + length + (0 if container == "W64" else CHUNK_HEADS[container].size)
    named = re.fullmatch(rb"[ -~]{4}", name) and name not in _OPENINGS + _SAMPLE_CHUNKS
    return end if named and (end <= size or name in _TAG_CHUNKS) else None
