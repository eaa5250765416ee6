"""The audio that a page plays for a recording. Browsers play few of an archive's formats, so it is FLAC."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np

from rkhs_dask.corpus.audio.reader import probe, stream
from rkhs_dask.corpus.intervals import merge_intervals, sum_durations, truncate_intervals
from rkhs_dask.corpus.records import Intervals, Source
from rkhs_dask.errors import BadRecording
from rkhs_dask.report.archive.context import ReportContext
from rkhs_dask.report.archive.excerpts import (
    SAMPLE_RATE,
    encode_excerpts,
    mix_channels,
    read_excerpts,
    read_intervals,
)
from rkhs_dask.report.archive.listening import MAX_CLIPS_PER_CARD, Clip
from rkhs_dask.report.archive.times import describe_intervals

EXCERPT_SECONDS, MIN_PASSAGE_SECONDS = 10, 1.5
WHOLE_SECONDS = 60
"""Up to this duration, a clip with `is_whole` holds the entire recording."""


class ClipCollector:
    """Encodes the clips of one page, each once. `is_whole` is passed to `encode_clip`."""

    def __init__(self, is_whole: bool = False) -> None:
        self.files: dict[str, bytes] = {}
        """The FLAC content, by path relative to the page."""
        self.sources: list[Source] = []
        """The sources that the page reads or links to."""
        self._clips: dict[tuple[object, ...], tuple[str | None, str]] = {}
        """The path and the description of each clip, by its source and its limits."""
        self._is_whole = is_whole

    def add_recording(self, context: ReportContext, name: str, note: str = "") -> Clip:
        """Return the clip of the recording `name`, whose source is `get_source(context, name)`."""
        source = get_source(context, name)
        return Clip(name, note, *self._add_clip(source, partial(encode_clip, source, self._is_whole)))

    def add_turns(
        self,
        context: ReportContext,
        name: str,
        turn_times: Iterable[tuple[float, float]],
        note: str = "",
        max_seconds: float = EXCERPT_SECONDS,
    ) -> Clip:
        """Return a clip of the first `max_seconds` of `turn_times`, which are times in the file of `name`."""
        source, intervals = get_source(context, name), merge_intervals(turn_times)
        if not intervals:
            return Clip(name, note, None)
        encode = partial(_encode_turns, source, intervals, max_seconds)
        path, description = self._add_clip(source, encode, intervals, max_seconds)
        return Clip(name, note, path, description, describe_intervals(intervals))

    def add_passage(self, context: ReportContext, name: str, start: float, end: float, note: str) -> Clip:
        """Return a clip of the passage from `start` to `end` seconds of the recording `name`."""
        source = get_source(context, name)
        path, description = self._add_clip(source, partial(_encode_passage, source, start, end), start, end)
        return Clip(name, note, path, description)

    def add_sample(self, context: ReportContext, names: list[str]) -> list[Clip]:
        """Return the clips of `sample_names(names)`."""
        return [self.add_recording(context, name) for name in sample_names(names)]

    def add_file(self, content: bytes) -> str:
        """Add the FLAC `content`, and return its path relative to the page."""
        path = f"clips/{len(self.files) + 1}.flac"
        self.files[path] = content
        return path

    def _add_clip(
        self, source: Source, encode: Callable[[], tuple[bytes, str]], *limits: object
    ) -> tuple[str | None, str]:
        """Return the path and the description of the clip from `encode`. Without audio, the path is None."""
        if source.precomputed:
            return None, ""
        if (key := (source, *limits)) not in self._clips:
            self.sources.append(source)
            self._clips[key] = None, ""
            with suppress(BadRecording):
                content, description = encode()
                self._clips[key] = self.add_file(content), description
        return self._clips[key]


def get_source(context: ReportContext, name: str) -> Source:
    """Return the source of the recording `name` in `context` or, if it is absent, of the file `name`."""
    entry = context.manifest.get(name)
    return Source(str(Path(name).absolute())) if entry is None else entry.source


def sample_names(names: list[str]) -> list[str]:
    """Return at most MAX_CLIPS_PER_CARD of `names`, evenly spaced: adjacent names tend to share a session."""
    return names[:: -(-len(names) // MAX_CLIPS_PER_CARD)]


def encode_clip(source: Source, is_whole: bool) -> tuple[bytes, str]:
    """Return a FLAC clip of `source`, and a description of the parts that it holds.

    The clip is the recording's start. With `is_whole` it is the entire recording or, beyond WHOLE_SECONDS,
    its start, middle and end.
    """
    starts, seconds, description = [0.0], EXCERPT_SECONDS, f"up to the first {EXCERPT_SECONDS} s"
    if is_whole and (duration := _measure_duration(source)) <= WHOLE_SECONDS:
        seconds, description = WHOLE_SECONDS, f"all {duration:.1f} s"
    elif is_whole:
        starts = np.linspace(0, duration - seconds, 3).tolist()
        *times, total = (timedelta(seconds=round(time)) for time in (*starts, duration))
        description = f"{seconds} s each from {times[0]}, {times[1]} and {times[2]} of {total}"
    excerpts = read_excerpts(source, [(start, start + seconds) for start in starts])
    return encode_excerpts(excerpts), description


def _encode_passage(source: Source, start: float, end: float) -> tuple[bytes, str]:
    """Return a FLAC clip of up to EXCERPT_SECONDS from `start`, with a margin around a short one."""
    margin = max(MIN_PASSAGE_SECONDS - (end - start), 0) / 2
    excerpts = read_excerpts(source, [(max(start - margin, 0), min(end + margin, start + EXCERPT_SECONDS))])
    suffix = f"; the first {EXCERPT_SECONDS} s" * (end - start > EXCERPT_SECONDS)
    return encode_excerpts(excerpts), f"from {start:,.1f} to {end:,.1f} s{suffix}"


def _encode_turns(source: Source, intervals: Intervals, max_seconds: float) -> tuple[bytes, str]:
    """Return a FLAC clip of the first `max_seconds` of `intervals`, and its description."""
    content = encode_excerpts(read_intervals(source, truncate_intervals(intervals, max_seconds)))
    duration = sum_durations(intervals)
    extent = "all" if duration <= max_seconds else f"the first {max_seconds:g} s of"
    return content, f"{extent} {duration:,.1f} s at these times"


def _measure_duration(source: Source) -> float:
    if source.kind == "command":  # its output has no header to probe
        return sum(map(len, stream(mix_channels(source), SAMPLE_RATE))) / SAMPLE_RATE
    return probe(source).seconds
