"""NIST SPHERE files. libsndfile misreads their longer headers and cannot decode shorten."""

import io
import re
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

import numpy as np

from rkhs_dask.corpus.audio.formats import shorten, trailing
from rkhs_dask.corpus.audio.formats.pcm import Pcm
from rkhs_dask.corpus.audio.layout import MAX_HEADER_BYTES, Layout, truncated
from rkhs_dask.errors import BadRecording

MAGIC = b"NIST_1A"
_OPENING = re.compile(rb"NIST_1A\s+(\d+)\s")
_FIELD = re.compile(rb"\s*([^\s;]+)[ \t]+-(?:[ir]|s\d+)[ \t]+([^;]*)")
_LAWS = {"ulaw": "ulaw", "mu-law": "ulaw", "mulaw": "ulaw", "alaw": "alaw", "a-law": "alaw"}
_BYTE_ORDERS = {"01": "<", "012": "<", "0123": "<", "10": ">", "210": ">", "3210": ">"}


def read_header(file: BinaryIO) -> tuple[int, dict[str, str]]:
    """Return the header's size in bytes, and its fields."""
    file.seek(0)
    opening = _OPENING.match(file.read(32))
    if not opening:
        raise BadRecording("damaged SPHERE header: it does not state its size")
    size = int(opening[1])
    if size > MAX_HEADER_BYTES:
        raise BadRecording(f"a SPHERE header of {size:,} bytes is past the limit of {MAX_HEADER_BYTES:,}")
    file.seek(0)
    header = file.read(size)
    if len(header) < size:
        raise truncated(len(header), size, "bytes of header")
    fields = {}
    for line in header.split(b"\n"):
        if field := _FIELD.match(line):
            fields[field[1].decode("latin-1")] = field[2].strip().decode("latin-1")
        elif line.lstrip().startswith(b"end_head"):
            return size, fields
    raise BadRecording(f"damaged SPHERE header: no end_head in its {size:,} bytes")


def _number(fields: dict[str, str], name: str, default: int | None = None) -> int:
    try:
        return round(float(fields[name])) if name in fields or default is None else default
    except KeyError:
        raise BadRecording(f"damaged SPHERE header: it has no {name}") from None
    except ValueError, OverflowError:
        raise BadRecording(f"damaged SPHERE header: {name} is {fields[name][:40]!r}") from None


def _coding(fields: dict[str, str]) -> tuple[str, bool]:
    """The coding as `Pcm` names it, and whether the samples are shorten-compressed."""
    stated = fields.get("sample_coding", "pcm")
    base, _, compression = stated.lower().replace(" ", "").partition(",")
    order = fields.get("sample_byte_format", "")
    shortened = compression.startswith("embedded-shorten")
    if (compression and not shortened) or (base != "pcm" and base not in _LAWS):
        raise BadRecording(f"unsupported SPHERE coding {stated[:60]!r}")
    if law := _LAWS.get(base) or _LAWS.get(order):
        return law, shortened
    if shortened:
        return "<i2", True
    width = _number(fields, "sample_n_bytes")
    if width == 1:  # signed, as in NIST's library, whereas WAV's 8-bit samples are unsigned
        return "|i1", False
    if order not in _BYTE_ORDERS or not 2 <= width <= 4:
        raise BadRecording(f"unsupported SPHERE PCM: {width} bytes a sample in byte order {order[:40]!r}")
    return f"{_BYTE_ORDERS[order]}i{width}", False


def layout(file: BinaryIO, size: int, as_sph2pipe: bool = False) -> Layout:
    """Read a SPHERE header, and check it against the file's `size` in bytes.

    sph2pipe reads an uncompressed file that is cut short, with a warning. Otherwise that is refused.
    """
    offset, fields = read_header(file)
    coding, shortened = _coding(fields)
    rate, channels = _number(fields, "sample_rate"), _number(fields, "channel_count", 1)
    pcm = Pcm(offset, channels, coding)
    present = (size - offset) // (pcm.width * max(channels, 1))
    frames = _number(fields, "sample_count", None if shortened else present)
    checksum = _number(fields, "sample_checksum", 0) if pcm.width <= 2 else 0  # 0: never computed
    if shortened:
        shorten.check(file.read(8), frames * channels)
        return Layout(rate, channels, frames, partial(_read_shortened, pcm, frames, checksum), seekable=False)
    if 0 < present < frames and as_sph2pipe:
        warning = "hold fewer samples than their sample_count, and are read to their end, as sph2pipe does"
        return Layout(rate, channels, present, partial(_read, pcm, present, 0), warning=warning)
    if present < frames:
        raise truncated(present, frames, "samples")
    end = offset + frames * channels * pcm.width
    if 0 < frames < present and trailing.any_audio(file, end, size):
        if trailing.opens_file(file, end) or trailing.holds(file, end, [MAGIC]):
            raise trailing.joined()
        frames, checksum = present, 0  # like sph2pipe, believe the file's size over its header
    return Layout(rate, channels, frames, partial(_read, pcm, frames, checksum))


def _read(
    pcm: Pcm, frames: int, checksum: int, file: BinaryIO, first: int, stop: int, modulus: int = 1 << 16
) -> Iterator[np.ndarray]:
    """The checksum covers the whole file, so a segment is read without it."""
    checked = bool(checksum) and stop - first == frames
    total = 0
    for data in pcm.blocks(file, first, stop):
        if checked:
            total += int(np.frombuffer(data, pcm.coding if pcm.width == 2 else np.uint8).sum(dtype=np.uint16))
        yield pcm.decode(data)
    if checked and (total - checksum) % modulus:
        raise BadRecording(f"damaged: its samples do not add up to its sample_checksum of {checksum}")


def _read_shortened(
    pcm: Pcm, frames: int, checksum: int, file: BinaryIO, first: int, stop: int
) -> Iterator[np.ndarray]:
    file.seek(pcm.offset)
    samples, coding = shorten.decode(file.read(), pcm.channels, frames)
    modulus = 128 if coding == "ulaw" else 1 << 16  # its two codes for zero, now one, lie 128 apart
    plain = Pcm(0, pcm.channels, coding)
    return _read(plain, frames, checksum, io.BytesIO(samples.data), first, stop, modulus)
