"""A recording's signal measures for `audit`: speech, noise, bandwidth, clipping and music."""

from functools import cached_property

import numpy as np

from rkhs_dask import quality
from rkhs_dask.dsp.bandwidth import LongTermSpectrum
from rkhs_dask.dsp.clipping import find_clipped_samples
from rkhs_dask.extractors.base import Speech
from rkhs_dask.extractors.tap import NativeTap, TapExtractor
from rkhs_dask.extractors.windows import ChunkBuffer
from rkhs_dask.vad.music import MusicDetector
from rkhs_dask.vad.speech_level import measure_speech_level

MEASURE_NAMES = (
    "speech_seconds",
    "snr_db",
    "bandwidth_hz",
    "clipping",
    "clipping_start",
    "music",
    "music_start",
)
"""The columns of the frame. docs/measures.md defines them."""
CLIPPING_THRESHOLD, MUSIC_THRESHOLD = 0.001, 0.5
"""The values of `clipping` and `music` from which they are findings."""
PASSAGE_SECONDS = 3
"""The length of the passages that begin at `clipping_start` and `music_start`."""
CHUNK_SECONDS = 30
SNR_RANGE_DB = (-20.0, 80.0)
_STEPS_PER_SECOND = 4
"""The resolution of `clipping_start`."""


class Measures(TapExtractor):
    """One float32 frame for each recording, with the columns MEASURE_NAMES. An undefined value is NaN."""

    version = 3

    @property
    def width(self) -> int:
        return len(MEASURE_NAMES)

    @property
    def frame_rate(self) -> float:
        """An upper bound for estimates of size."""
        return 1

    def create_tap(self) -> MeasuresTap:
        return MeasuresTap(self.sample_rate)


class MeasuresTap(NativeTap):
    """Measures one recording, whose blocks are at `sample_rate`.

    Bandwidth and clipping are measured on the blocks of `feed_native`, if a reader reports any.
    """

    def __init__(self, sample_rate: int) -> None:
        self._sample_rate, self._chunks = sample_rate, ChunkBuffer(CHUNK_SECONDS * sample_rate)
        self._chunk_count, self._music = 0, MusicDetector(sample_rate)
        self._speech_seconds = self._speech_energy = self._noise_energy = 0.0
        self._native: _WaveformMeter | None = None

    def feed_native(self, block: np.ndarray, sample_rate: int) -> None:
        self._native = self._native or _WaveformMeter(sample_rate)
        self._native.feed(block)

    def feed(self, block: np.ndarray) -> None:
        if not self._native:
            self._fallback.feed(block)
        for chunk in self._chunks.push(block):
            self._add_chunk(chunk)

    def finish(self) -> Speech:
        self._add_chunk(self._chunks.pending)
        snr_db = np.nan
        if self._speech_seconds:
            ratio = (self._speech_energy + 1e-30) / (self._noise_energy + 1e-30)
            snr_db = min(max(10 * np.log10(ratio), SNR_RANGE_DB[0]), SNR_RANGE_DB[1])
        waveform = (self._native or self._fallback).finish()
        frame = [self._speech_seconds, snr_db, *waveform, *self._music.find_music()]
        return Speech(np.array([frame], np.float32), quality.of_length(self._speech_seconds))

    @cached_property
    def _fallback(self) -> _WaveformMeter:
        return _WaveformMeter(self._sample_rate)

    def _add_chunk(self, samples: np.ndarray) -> None:
        level = measure_speech_level(samples, self._sample_rate)
        self._speech_seconds += level.seconds
        self._speech_energy += level.seconds * level.speech_power
        self._noise_energy += level.seconds * level.noise_power
        self._music.add_chunk(samples, self._chunk_count * CHUNK_SECONDS)
        self._chunk_count += 1


class _WaveformMeter:
    """Measures what resampling would alter, on blocks at `sample_rate`."""

    def __init__(self, sample_rate: int) -> None:
        self._sample_rate, self._chunks = sample_rate, ChunkBuffer(CHUNK_SECONDS * sample_rate)
        self._spectrum = LongTermSpectrum(sample_rate)
        self._sample_count = self._clipped_count = 0
        self._worst_count, self._worst_start = 0, np.nan

    def feed(self, block: np.ndarray) -> None:
        for chunk in self._chunks.push(block):
            self._add_chunk(chunk)

    def finish(self) -> tuple[float, float, float]:
        """Return `bandwidth_hz`, `clipping` and `clipping_start`."""
        if not len(self._chunks.pending):
            return np.nan, np.nan, np.nan
        self._add_chunk(self._chunks.pending)
        return (
            self._spectrum.estimate_bandwidth(),
            self._clipped_count / self._sample_count,
            self._worst_start,
        )

    def _add_chunk(self, samples: np.ndarray) -> None:
        self._spectrum.add_chunk(samples)
        if len(indices := find_clipped_samples(samples, self._sample_rate)):
            self._clipped_count += len(indices)
            counts = np.bincount(indices * _STEPS_PER_SECOND // self._sample_rate)
            passage_steps = PASSAGE_SECONDS * _STEPS_PER_SECOND
            totals = np.convolve(counts, np.ones(passage_steps, int))[passage_steps - 1 :]
            step = int((totals * (counts > 0)).argmax())  # a passage begins with a clipped step
            if totals[step] > self._worst_count:
                self._worst_count = totals[step]
                self._worst_start = self._sample_count / self._sample_rate + step / _STEPS_PER_SECOND
        self._sample_count += len(samples)
