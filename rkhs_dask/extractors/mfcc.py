"""Mel-frequency cepstra of a recording's speech, with pitch if asked for."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import chain
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, StrictFloat, StrictInt, model_validator

from rkhs_dask.augmentation.channel import augment_energies
from rkhs_dask.dsp.cepstra import compute_deltas, compute_static_tracks
from rkhs_dask.dsp.mel import create_mel_filter_bank
from rkhs_dask.dsp.pitch import PitchComb, interpolate_pitch_tracks
from rkhs_dask.dsp.spectrum import Analyser, FilterBank, Spectrum, join_rows
from rkhs_dask.dsp.warping import warp_features
from rkhs_dask.errors import BadRecording
from rkhs_dask.extractors.base import Extractor, Speech
from rkhs_dask.extractors.spans import compute_spans
from rkhs_dask.precision import ByteFrames
from rkhs_dask.quality import SECONDS
from rkhs_dask.settings import Count, Positive, Share
from rkhs_dask.vad.detection import check_speech_duration, detect_voice
from rkhs_dask.vad.energy import detect_speech
from rkhs_dask.vad.partials import get_partials_spectrum

_mel_spectrum, _pitch_comb = cache(create_mel_filter_bank), cache(PitchComb)
_VALUES_AT_ONCE = 1 << 20
"""A long recording is normalised a few tracks at a time."""


class Mfcc(Extractor):
    """Cepstra and their deltas, without pauses, warped or less their mean. The defaults are the paper's."""

    window_ms: Annotated[StrictFloat, Field(ge=4, le=128)] = 16.0
    hop_ms: Annotated[StrictFloat, Field(ge=2, le=100)] = 10.0
    preemphasis: Share = 0.97
    filters: Annotated[StrictInt, Field(ge=2, le=256)] = 24
    low_hz: Annotated[StrictFloat, Field(ge=0)] = 100.0
    high_hz: Positive = 3800.0
    exact_filters: bool = False
    cepstra: Count = 12
    energy: bool = False
    deltas: Annotated[StrictInt, Field(ge=0, le=2)] = 1
    speech_threshold: Share = 0.3
    voice_only: bool = True
    min_speech: Annotated[StrictFloat, Field(ge=0)] = 0.2
    normalise: Literal["uniform", "gaussian", "mean"] = "uniform"
    mean_share: Share = 1.0
    pitch: bool = False
    warp_frames: Annotated[StrictInt, Field(ge=2, le=10_000)] = 300
    frame_bits: Literal[8, 32] = 32

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.low_hz < self.high_hz <= self.sample_rate / 2:
            raise ValueError(
                f"the band from low_hz = {self.low_hz:g} to high_hz = {self.high_hz:g} must rise, "
                f"and end by half of sample_rate = {self.sample_rate}"
            )
        if self.cepstra >= self.filters:
            raise ValueError(f"cepstra = {self.cepstra} must be fewer than filters = {self.filters}")
        if self.hop_ms > self.window_ms:
            raise ValueError(f"hop_ms = {self.hop_ms:g} must not exceed window_ms = {self.window_ms:g}")
        return self

    @property
    def width(self) -> int:
        return (self.cepstra + 1) * (self.deltas + 1) - (not self.energy) + 2 * self.pitch

    @property
    def frame_rate(self) -> float:
        return 1000 / self.hop_ms

    @property
    def bounded(self) -> bool:
        return self.normalise == "uniform" and not self.pitch

    @property
    def frame_bytes(self) -> int:
        return self.width * self.frame_bits // 8

    def unread(self) -> set[str]:
        return {"warp_frames" if self.normalise == "mean" else "mean_share"}

    def check(self) -> None:
        self.spectrum()

    def spectrum(self) -> FilterBank:
        """Return the filter bank: one object for all extractors that differ only in what they do with it."""
        framing = (self.sample_rate, self.window_ms, self.hop_ms, self.preemphasis)
        return _mel_spectrum(*framing, self.filters, self.low_hz, self.high_hz, self.exact_filters)

    @classmethod
    def extract(
        cls,
        extractors: Sequence[Self],
        blocks: Iterable[np.ndarray],
        channel: int = 0,
        prepared: Sequence[Any] = (),
    ) -> list[Speech | BadRecording]:
        rate, mels = extractors[0].sample_rate, [extractor.spectrum() for extractor in extractors]
        fine, comb = get_partials_spectrum(rate), _pitch_comb(rate)
        others: list[Spectrum] = [fine, *[comb] * any(extractor.pitch for extractor in extractors)]
        cepstra = max(extractor.cepstra for extractor in extractors)

        def reduce_block(mel: FilterBank, energies: np.ndarray) -> np.ndarray:
            return compute_static_tracks(
                augment_energies(energies, mel, channel) if channel else energies, cepstra
            )

        analysers = {spectrum: Analyser(spectrum) for spectrum in others}
        analysers |= {mel: Analyser(mel, partial(reduce_block, mel)) for mel in mels}
        for block in blocks:
            for analyser in analysers.values():
                analyser.feed(block)
        static = {mel: analysers.pop(mel).finish_blocks() for mel in dict.fromkeys(mels)}
        combed = analysers.pop(comb).finish() if comb in analysers else None
        choices = {extractor.voice_only for extractor in extractors}
        shared = _Analysis(static, analysers.pop(fine).finish(), choices, combed)
        return [
            extractor._compute_speech(shared, mel) for extractor, mel in zip(extractors, mels, strict=True)
        ]

    def _compute_speech(self, shared: _Analysis, mel: FilterBank) -> Speech | BadRecording:
        voice, measures = shared.voices[self.voice_only]
        try:
            kept = shared.find_speech_frames(self, mel)
            check_speech_duration(voice, seconds := len(kept) * self.hop_ms / 1000, self.min_speech)
        except BadRecording as error:
            return error.with_traceback(None)  # a traceback would keep the spectra alive
        shape = len(kept), self.width
        frames = ByteFrames.empty(*shape) if self.frame_bits == 8 else np.empty(shape, np.float32)
        runs = self._compute_tracks(shared.static[mel], kept)
        if self.pitch and shared.combed is not None:
            pitch = interpolate_pitch_tracks(
                _pitch_comb(self.sample_rate), shared.combed, kept * mel.hop + mel.window / 2
            )
            runs = chain(runs, [(self.width - 2, pitch)])
        for column, tracks in runs:
            if isinstance(frames, ByteFrames):
                frames.fill(slice(column, column + len(tracks)), tracks)
            else:
                frames[:, column : column + len(tracks)] = tracks.T
        measures = measures.copy()
        measures[SECONDS] = seconds
        spans = compute_spans(kept, mel.hop / self.sample_rate, mel.frame_offset / self.sample_rate)
        return Speech(frames, measures, spans)

    def _compute_tracks(self, static: list[np.ndarray], kept: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Yield normalised (some, kept) tracks, with the column of the first.

        The columns are log energy if asked for, then cepstra; then the deltas of both, and theirs.
        """
        count, step = self.cepstra + 1, max(1, _VALUES_AT_ONCE // sum(block.shape[1] for block in static))
        for first in range(0, count, step):
            tracks = join_rows(static, slice(2 + first, 2 + min(first + step, count)))
            for order in range(self.deltas + 1):
                tracks = compute_deltas(tracks) if order else tracks
                skipped = int(not (order or first or self.energy))
                rows = np.arange(first + skipped, first + len(tracks))
                column = order * count + first + skipped - (not self.energy)
                yield (
                    column,
                    self._normalise_tracks(tracks[skipped:].take(kept, axis=1), (rows > 0) & (not order)),
                )

    def _normalise_tracks(self, tracks: np.ndarray, cepstral: np.ndarray) -> np.ndarray:
        if self.normalise == "mean":
            means = tracks.mean(axis=1, keepdims=True)
            means[cepstral] *= self.mean_share
            return tracks - means
        warped = warp_features(tracks, self.warp_frames)
        if self.normalise == "uniform":
            return warped
        from scipy.special import ndtri

        return ndtri(warped + np.float32(0.5))


class _Analysis:
    """One recording's spectra, and what several extractors would each work out from them."""

    def __init__(
        self,
        static: dict[FilterBank, list[np.ndarray]],
        partials: np.ndarray,
        voice_only: set[bool],
        combed: np.ndarray | None,
    ) -> None:
        """`static` has blocks from `compute_static_tracks`, and `voice_only` that setting's values."""
        self.static, self.combed = static, combed
        self.voices = {choice: detect_voice(partials, choice) for choice in voice_only}
        self._kept: dict[object, np.ndarray] = {}

    def find_speech_frames(self, extractor: Mfcc, mel: FilterBank) -> np.ndarray:
        """Return the indices of the frames of `mel` that are speech with the settings of `extractor`."""
        if (key := (mel, extractor.speech_threshold, extractor.voice_only)) not in self._kept:
            energies = join_rows(self.static[mel], slice(2))
            fine = get_partials_spectrum(extractor.sample_rate)
            voice = self.voices[extractor.voice_only][0].align_to(mel, energies.shape[1], fine)
            self._kept[key] = np.flatnonzero(detect_speech(energies, key[1], voice.foreign) & voice.near)
        return self._kept[key]
