"""The entry points of voice activity detection: from a recording's samples to masks and quality measures."""

from typing import NamedTuple

import numpy as np

from rkhs_dask.dsp.spectrum import FilterBank
from rkhs_dask.errors import BadRecording, TooLittleSpeech
from rkhs_dask.quality import NON_SPEECH, SECONDS
from rkhs_dask.vad.acoustics import measure_acoustics
from rkhs_dask.vad.energy import detect_speech
from rkhs_dask.vad.partials import HOP_SECONDS, Partials, get_partials_spectrum
from rkhs_dask.vad.speech_classifier import rate_non_speech
from rkhs_dask.vad.voice import Voice, find_voice

NO_VOICE = "no speech: tones, music, clicks or noise, but no voice"


class SpeechActivity(NamedTuple):
    """The result of voice activity detection, on the frames of a filter bank."""

    energies: np.ndarray
    """(filters + 1, frames): the output of the filter bank."""
    speech_mask: np.ndarray
    """(frames,): speech, without its pauses."""
    voice_mask: np.ndarray
    """(frames,): speech and its pauses, without other sounds and long silences."""
    quality: np.ndarray
    """The row of `quality`."""


def detect_voice(partial_rows: np.ndarray, voice_only: bool = True) -> tuple[Voice, np.ndarray]:
    """Return the voice masks, and a row of `quality` without its seconds.

    `partial_rows` (values, frames) is the output of `get_partials_spectrum`. Without `voice_only`, every
    sound counts as a voice.
    """
    if not np.isfinite(partial_rows).all():
        partial_rows = np.nan_to_num(partial_rows, posinf=0)
    partials = Partials.from_rows(partial_rows)
    all_frames = np.ones(len(partials.pitch), bool)
    voice = find_voice(partials) if voice_only else Voice(all_frames, ~all_frames)
    measures = measure_acoustics(partials, voice.near)
    measures[NON_SPEECH] = rate_non_speech(partials, voice.near) if voice_only else 0
    return voice, measures


def detect_speech_activity(
    samples: np.ndarray,
    sample_rate: int,
    filter_bank: FilterBank,
    hop_ms: float,
    threshold: float,
    voice_only: bool = True,
    min_speech: float = 0.0,
) -> SpeechActivity:
    """Return which frames of `filter_bank` are speech, for mono float32 `samples` at `sample_rate`.

    A frame counts as `hop_ms` of speech. `threshold` is that of `detect_speech`, and `voice_only` that of
    `detect_voice`. Raise `BadRecording` if there is no speech, or under `min_speech` seconds of it.
    """
    partials_spectrum = get_partials_spectrum(sample_rate)
    energies = filter_bank.analyse(samples)
    voice, measures = detect_voice(partials_spectrum.analyse(samples), voice_only)
    aligned = voice.align_to(filter_bank, energies.shape[1], partials_spectrum)
    speech_mask = detect_speech(energies, threshold, aligned.foreign) & aligned.near
    measures[SECONDS] = seconds = speech_mask.sum() * hop_ms / 1000
    check_speech_duration(voice, seconds, min_speech)
    return SpeechActivity(energies, speech_mask, aligned.near, measures)


def check_speech_duration(voice: Voice, seconds: float, min_speech: float) -> None:
    """Raise the error of `create_no_speech_error` if `seconds` is 0 or below `min_speech`."""
    if not seconds or seconds < min_speech:
        message = f"too little speech: {seconds:.2f} s, and {min_speech:g} s are needed"
        raise create_no_speech_error(voice, message)


def create_no_speech_error(voice: Voice, message: str) -> BadRecording:
    """Return `TooLittleSpeech` with `message`, or NO_VOICE if most frames of `voice` are other sounds."""
    if voice.foreign.sum() * HOP_SECONDS > 1 and voice.foreign.mean() > 0.5:
        return BadRecording(NO_VOICE)
    return TooLittleSpeech(message)
