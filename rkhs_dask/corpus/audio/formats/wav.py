"""WAV files. libsndfile accepts truncated ones, and finds no samples in some that came from a pipe."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import BinaryIO

import numpy as np

from rkhs_dask.corpus.audio.formats import ffmpeg, sndfile, trailing
from rkhs_dask.corpus.audio.formats.pcm import Pcm
from rkhs_dask.corpus.audio.layout import GSM_PACKET_BYTES, GSM_PACKET_SAMPLES, Layout, truncated
from rkhs_dask.errors import BadRecording

MAGIC = (b"RIFF", b"RIFX", b"RF64")
MAX_CHUNKS = 1000
_GSM, _MP3, _EXTENSIBLE = 0x31, 0x55, 0xFFFE
_CODINGS = {  # by format tag and bytes a sample
    (1, 1): "u1",
    (1, 2): "{}i2",
    (1, 3): "{}i3",
    (1, 4): "{}i4",
    (3, 4): "{}f4",
    (3, 8): "{}f8",
    (6, 1): "alaw",
    (7, 1): "ulaw",
}


def _chunks(file: BinaryIO, order: str) -> tuple[dict[bytes, bytes], int, int]:
    """The opening bytes of each chunk before the samples, and the samples' offset and stated length."""
    chunks: dict[bytes, bytes] = {}
    position = 12
    for _ in range(MAX_CHUNKS):
        file.seek(position)
        head = file.read(48)
        if len(head) < 8:
            raise BadRecording("truncated: it ends within its WAV header")
        name, length = struct.unpack_from(f"{order}4sI", head)
        if name == b"data":
            return chunks, position + 8, length
        chunks[name] = head[8 : 8 + length]
        position += 8 + length + length % 2
    raise BadRecording(f"its WAV header is past the limit of {MAX_CHUNKS:,} chunks")


def _unknown(length: int) -> bool:
    """Whether this is what a program writes when it cannot seek back: about 2**31, or 2**32 - 1."""
    return abs(length - (1 << 31)) <= 1 << 16 or length >= (1 << 32) - 256


def layout(file: BinaryIO, size: int) -> Layout:
    """Read a WAV header, and check it against the file's `size` in bytes."""
    file.seek(0)
    head = file.read(12)
    order = ">" if head.startswith(b"RIFX") else "<"
    if len(head) == 12 and head[8:] != b"WAVE":
        return ffmpeg.layout(file, size)  # such as AVI
    chunks, offset, length = _chunks(file, order)
    fmt = chunks.get(b"fmt ", b"")
    if len(fmt) < 16:
        raise BadRecording("damaged WAV header: no format chunk before the samples")
    tag, channels, rate, byte_rate, stride, bits = struct.unpack_from(f"{order}HHIIHH", fmt)
    if tag == _EXTENSIBLE and len(fmt) >= 28:
        (tag,) = struct.unpack_from(f"{order}I", fmt, 24)

    present = size - offset
    finished = struct.unpack_from(f"{order}I", head, 4)[0] == size - 8
    if head.startswith(b"RF64"):
        length = int.from_bytes(chunks.get(b"ds64", b"")[8:16], "little") or present
    elif not finished and (length == 0 or _unknown(length)):
        length = present
    if length > present:
        if not _unknown(length):
            raise truncated(present, length, "bytes of samples")
        length = present
    trailing.check(file, offset + length, size, "RIFF" if order == "<" else "AIFF")

    if tag == _GSM and channels == 1:
        frames = length // GSM_PACKET_BYTES * GSM_PACKET_SAMPLES
        return Layout(rate, 1, frames, partial(_read_gsm, offset), seekable=False)
    coding = _CODINGS.get((tag, (bits + 7) // 8))
    if coding is None:
        return (ffmpeg if tag == _MP3 else sndfile).layout(file, size)
    pcm = Pcm(offset, channels, coding.format(order))
    word = stride // channels if channels and stride % channels == 0 else 0
    if tag == 1 and 1 < pcm.width < word <= 4:
        words = Pcm(offset, channels, f"{order}i{word}")
        # Without padding, the stride is wrong, unless the bits are 24 and the byte rate confirms it.
        otherwise = words if pcm.width == 3 and byte_rate == rate * stride else pcm
        pcm = _unpadded(words, pcm.width, file, length // stride) or otherwise
    return Layout(rate, channels, length // (pcm.width * max(channels, 1)), pcm.read, floating=tag == 3)


def _unpadded(words: Pcm, width: int, file: BinaryIO, frames: int) -> Pcm | None:
    """How to read `words` whose samples have `width` bytes; None if neither end of them is padding.

    No header says which. The standard pads the low end with zeros; ALSA the high end, with the sign or zeros.
    """
    spare = words.width - width
    low_zeros = high_zeros = high_signs = True
    for data in words.blocks(file, 0, frames):
        rows = np.frombuffer(data, np.int8).reshape(-1, words.width)
        rows = rows if words.coding[0] == "<" else rows[:, ::-1]
        low_zeros = low_zeros and not rows[:, :spare].any()
        high_zeros = high_zeros and not rows[:, width:].any()
        high_signs = high_signs and bool((rows[:, width:] == rows[:, [width - 1]] >> 7).all())
        if not high_zeros and not high_signs:
            return words if low_zeros else None
    return replace(words, shift=8 * spare)


def _read_gsm(offset: int, file: BinaryIO, first: int, stop: int) -> Iterator[np.ndarray]:
    from rkhs_dask.corpus.audio.formats import gsm  # imports numba

    return gsm.read(offset, file, stop)
