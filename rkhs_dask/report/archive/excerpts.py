"""Decoding parts of a recording, and encoding them as FLAC."""

import io
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
import soundfile

from rkhs_dask.corpus.audio.files import MEDIA_SUFFIXES
from rkhs_dask.corpus.audio.reader import stream
from rkhs_dask.corpus.records import Intervals, Source

SAMPLE_RATE = 16_000
GAP_SECONDS = 0.5
"""The silence between the excerpts of a clip."""
_SILENT_PEAK = 1e-3
_SEQUENTIAL_SUFFIXES = (".mp3", ".ogg", ".opus", *MEDIA_SUFFIXES)
"""To seek in these formats, `stream` first decodes the whole file."""


def mix_channels(source: Source) -> Source:
    """Return `source` with `mix` set, unless it has a `channel`."""
    return source._replace(mix=source.channel is None)


def read_excerpts(source: Source, ranges: Sequence[tuple[float, float]]) -> list[np.ndarray]:
    """Decode `source` once, and return the samples of the ascending `ranges`, in seconds from its start.

    Without a `channel`, the channels are mixed. If they cancel out, the first one is read instead.
    """
    spans = [(round(start * SAMPLE_RATE), round(end * SAMPLE_RATE)) for start, end in ranges]
    pieces = [[np.empty(0, np.float32)] for _ in spans]
    position = 0
    for block in stream(mix_channels(source), SAMPLE_RATE):
        for excerpt, (first, stop) in zip(pieces, spans, strict=True):
            if first < position + len(block) and stop > position:
                excerpt.append(block[max(first - position, 0) : stop - position].copy())
        if (position := position + len(block)) >= spans[-1][1]:
            break
    excerpts = list(map(np.concatenate, pieces))
    if source.channel is None and all(_measure_peak(excerpt) < _SILENT_PEAK for excerpt in excerpts):
        return read_excerpts(source._replace(channel=0), ranges)
    return excerpts


def read_intervals(source: Source, intervals: Intervals) -> list[np.ndarray]:
    """Return the samples of each of `intervals`, in seconds from the start of the file of `source`."""
    if source.location.lower().endswith(_SEQUENTIAL_SUFFIXES):
        return read_excerpts(source._replace(start=0.0, end=None, vad=None), intervals)
    offsets = accumulate((end - start for start, end in intervals), initial=0.0)
    return read_excerpts(source.with_intervals(intervals)._replace(open_end=True), list(pairwise(offsets)))


def encode_excerpts(excerpts: Sequence[np.ndarray]) -> bytes:
    """Return `excerpts` as one peak-normalized FLAC file, with GAP_SECONDS of silence between them."""
    gap = np.zeros(round(GAP_SECONDS * SAMPLE_RATE), np.float32)
    samples = np.concatenate([part for excerpt in excerpts for part in (gap, excerpt)][1:])
    samples *= 0.7 / max(_measure_peak(samples), _SILENT_PEAK)
    soundfile.write(content := io.BytesIO(), samples, SAMPLE_RATE, format="FLAC", compression_level=0)
    return content.getvalue()


def _measure_peak(samples: np.ndarray) -> float:
    return float(np.abs(samples).max(initial=0))
