"""Reading a `Source`: its length from headers alone, and its samples block by block."""

import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import BinaryIO
from uuid import uuid4

import numpy as np

from rkhs_dask.corpus import precomputed
from rkhs_dask.corpus.audio import command, mono
from rkhs_dask.corpus.audio.channels import voice_channel
from rkhs_dask.corpus.audio.files import blaming, fingerprints, is_url, opened, source_fingerprints
from rkhs_dask.corpus.audio.formats.detection import read_layout
from rkhs_dask.corpus.audio.formats.pcm import Pcm
from rkhs_dask.corpus.audio.layout import BLOCK, Layout, spans
from rkhs_dask.corpus.audio.spool import Last, Spool
from rkhs_dask.corpus.records import Intervals, Source
from rkhs_dask.corpus.shards.locations import split_location
from rkhs_dask.dsp.native_samples import report_native_blocks
from rkhs_dask.errors import BadRecording, ChannelsDiffer

COMMAND_SECONDS = 60.0
"""The length assumed for a command's audio, which is unknown until the command runs."""
OVERSHOOT_SECONDS = 0.5
"""How far past the audio a segment may end. Kaldi allows the same."""
_REMOTE_HEADER_SECONDS = 5
_CHOOSE = (
    "choose one with a fifth column in `segments`, with `sph2pipe -c` in `wav.scp`, "
    "or with `channel=` for `prepare folders` and for a single file. To mix them, use `sox -c 1` or "
    "`ffmpeg -ac 1` in `wav.scp`"
)
_last_output, _last_decoded, _last_layout = Last[Spool](), Last[Spool](), Last[Layout]()
_last_voice = Last[int | None]()


@dataclass(frozen=True, slots=True)
class Header:
    """A recording's length and sample rate, known without decoding it."""

    seconds: float
    """The length of the segment."""
    rate: int
    """That of the file, or of its conversion in `wav.scp`; 0 for a command or precomputed frames."""
    channels: int = 1
    warning: str = ""
    """What is wrong with a file that is read all the same, worded for several of them."""


def probe(source: Source) -> Header:
    """Read a recording's length and rate from its header, and check it. No command is run."""
    if source.precomputed:
        return Header(precomputed.count_rows(source) / precomputed.FRAME_RATE, 0)
    if source.kind == "command":
        return Header(COMMAND_SECONDS if source.end is None else max(source.end - source.start, 0.0), 0)
    with blaming(source.location):
        layout = _find_layout(source)
        frame_count = sum(stop - first for first, stop in _get_frame_ranges(layout, source))
    return Header(frame_count / layout.rate, source.rate or layout.rate, layout.channels, layout.warning)


def stream(source: Source, rate: int) -> Iterator[np.ndarray]:
    """Decode a recording to float32 mono blocks in [-1, 1] at `rate` Hz. It may raise after the last."""
    name = f"the command `{source.location}`" if source.kind == "command" else source.location
    with blaming(name), _open(source) as (file, size, version):
        yield from _decoded(source, file, size, version, rate)


def from_file(file: BinaryIO, source: Source, rate: int) -> Iterator[np.ndarray]:
    """Decode an open file that can seek, as `stream` does. The location of `source` is only for messages."""
    with blaming(source.location):
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        yield from _decoded(source, file, size, uuid4().hex, rate)


def _decoded(source: Source, file: BinaryIO, size: int, version: str, rate: int) -> Iterator[np.ndarray]:
    key, find = (source.location, version, source.sph2pipe), partial(read_layout, file, size, source.sph2pipe)
    layout = find() if source.end is None else _last_layout.get(key, find)  # finding it may mean decoding
    ranges = _get_frame_ranges(layout, source)
    in_parts = ranges != [(0, layout.frames)] or (layout.channels > 1 and not source.mix)
    if in_parts and not layout.seekable:
        spool = _last_decoded.get(key, partial(Spool, partial(_write_decoded, layout, file)))
        file, frames = spool.open(), spool.size // (4 * layout.channels)
        layout = replace(layout, frames=frames, read=Pcm(0, layout.channels, "=f4").read)
        ranges = _get_frame_ranges(layout, source)
    channel = 0 if layout.channels == 1 else source.channel
    if channel is None and not source.mix:  # judged on the whole file, so that all of its segments agree
        voice = _last_voice.get(key, lambda: voice_channel(layout.read(file, 0, layout.frames), layout.rate))
        channel = _require_channel(voice, layout, _CHOOSE)
    listed_rate = source.rate or layout.rate

    def read() -> Iterator[np.ndarray]:
        for first, stop in ranges:
            yield from layout.read(file, first, stop)

    converted = mono.converted(read, layout, channel, listed_rate)
    yield from mono.resampled(report_native_blocks(converted, listed_rate), listed_rate, rate)


def _require_channel(channel: int | None, layout: Layout, advice: str) -> int:
    """Return `channel`, which is the result of `voice_channel`. Raise `ChannelsDiffer` if it is None."""
    if channel is None:
        error = ChannelsDiffer(f"its {layout.channels} {ChannelsDiffer.CAUSE}; {advice}")
        error.channel_count = layout.channels
        raise error
    return channel


def from_samples(
    samples: np.ndarray, rate_in: int, rate: int, channel: int | None = None, intervals: Intervals = ()
) -> Iterator[np.ndarray]:
    """Convert int16 or float samples as `stream` does.

    A matrix's shorter axis is its channels, and `channel` counts from 0. `intervals` are as in `Source`.
    """
    array = np.asarray(samples)
    with blaming("the array of samples"):
        if array.dtype.kind not in "if" or array.ndim not in (1, 2):
            raise BadRecording(f"expected a vector of int16 or floats, not {array.dtype} {array.shape}")
        if array.size == 0:
            raise BadRecording("empty: it holds no samples")
        array = array[:, None] if array.ndim == 1 else array.T if len(array) < array.shape[1] else array
        frames, channels = array.shape
        scale = 2.0**-15 if array.dtype.kind == "i" else 1.0

        ranges = [(round(start * rate_in), round(end * rate_in)) for start, end in intervals] or [(0, frames)]

        def read(*_: object) -> Iterator[np.ndarray]:
            for first, stop in ranges:
                for start, count in spans(first, min(stop, frames), channels):
                    yield np.multiply(array[start : start + count], scale, dtype=np.float32)

        layout = Layout(rate_in, channels, frames, read, floating=True)
        _segment(layout, Source("", channel=channel))
        if channel is None:
            channel = (
                _require_channel(voice_channel(read(), rate_in), layout, "pass one channel")
                if channels > 1
                else 0
            )
        yield from mono.converted(read, layout, channel, rate)


@contextmanager
def _open(source: Source) -> Iterator[tuple[BinaryIO, int, str]]:
    if source.kind == "command":
        (version,) = source_fingerprints([source])
        spool = _last_output.get(version, partial(Spool, partial(command.run, source.location)))
        with spool.open() as file:
            yield file, spool.size, version
    else:
        with _open_location(source.location, BLOCK) as found:
            yield found


def _open_location(
    location: str, read_ahead: int = 1 << 16
) -> AbstractContextManager[tuple[BinaryIO, int, str]]:
    if member := split_location(location):
        from rkhs_dask.corpus.shards.members import open_member

        return open_member(*member)
    return opened(location, read_ahead)


def _find_layout(source: Source) -> Layout:
    if member := split_location(source.location):
        from rkhs_dask.corpus.shards.members import get_member_layout

        if not source.sph2pipe:
            return get_member_layout(*member)
        version = member[0].fingerprint
    elif is_url(source.location):  # asking for a fingerprint would cost a request for each segment
        version = str(time.monotonic() // _REMOTE_HEADER_SECONDS)
    else:
        (version,) = fingerprints([source.location])
    return _remembered_layout(source.location, version, source.sph2pipe)


@lru_cache(maxsize=4096)
def _remembered_layout(location: str, version: str, as_sph2pipe: bool) -> Layout:
    with _open_location(location) as (file, size, _):
        return read_layout(file, size, as_sph2pipe)


def _get_frame_ranges(layout: Layout, source: Source) -> list[tuple[int, int]]:
    return [_segment(layout, part) for part in source.split_intervals()]


def _segment(layout: Layout, source: Source) -> tuple[int, int]:
    """Check that the file has the source's channel and times. Return the first and the stop frame."""
    channel = None if source.sph2pipe and layout.channels == 1 else source.channel
    if channel is not None and not 0 <= channel < layout.channels:
        has = "one channel" if layout.channels == 1 else f"{layout.channels} channels"
        raise BadRecording(f"no such channel: it has {has}, and channel {channel + 1} (from 1) was asked for")
    length = layout.frames / layout.rate
    end = length if source.end is None or source.end == -1 else source.end
    if 0 <= source.start < end and (source.open_end or end <= length + OVERSHOOT_SECONDS):
        first, stop = round(source.start * layout.rate), min(round(end * layout.rate), layout.frames)
        if first < stop:
            return first, stop
    raise BadRecording(f"the segment from {source.start:g} to {end:g} s is outside its {length:g} s of audio")


def _write_decoded(layout: Layout, file: BinaryIO, output: BinaryIO) -> None:
    for block in layout.read(file, 0, layout.frames):
        output.write(block.data)
