"""Finding where a voice is, and where tones, music or clicks are.

A vowel is a series of harmonics under formants, whose pitch glides. Tones and notes hold their frequencies,
and clicks have no harmonics. Speech has single frames of those kinds too, so each frame only casts a vote,
and the recording is cut into the segments that collect the most votes.

The votes reject some real voices, such as those with a flat pitch or weak upper harmonics. So where they
reject much of a recording, `speech_classifier` checks the rejected segments.
"""

import math
from typing import NamedTuple

import numpy as np

from rkhs_dask.compiled.jit import jit
from rkhs_dask.dsp.spectrum import Spectrum
from rkhs_dask.vad.partials import HOP_SECONDS, Partials
from rkhs_dask.vad.speech_classifier import compute_features, compute_speech_log_odds

SWITCH_PENALTY = 4.0
"""The cost in votes of a change between a voice and another sound."""
VOWEL_RADIUS_SECONDS = 0.7
"""Speech lies within this of a vowel."""
AUDIBLE = 0.02
"""A frame with less than this share of the vowels' energy has no vote."""
LONGEST_LEVEL_SECONDS = 0.4
"""Not even a synthesised vowel holds its pitch for longer."""
CHECKED_BELOW = 0.5
"""Rejected segments are classified if the votes keep less than this share of the audible frames."""
SEGMENT_FRAMES, MIN_AUDIBLE_FRAMES = 125, 10
"""The maximum length of a classified segment (4 s), and the minimum of audible frames in it."""
SEGMENT_LOG_ODDS, RECORDING_LOG_ODDS = 1.0, -1.5
"""The log odds of speech from which a segment is restored: normally, and if the recording would be lost."""


class Voice(NamedTuple):
    """Two (frames,) masks, for the frames of `Partials` unless `align_to` returned them."""

    near: np.ndarray
    """Within VOWEL_RADIUS_SECONDS of a vowel, and not `foreign`: the only frames that can be speech."""
    foreign: np.ndarray
    """Neither speech nor a pause in it: another sound, the silence around that, or padding."""

    def align_to(self, spectrum: Spectrum, frame_count: int, partials: Spectrum) -> Voice:
        """Return the masks for `frame_count` frames of `spectrum`, from the nearest frames of `partials`."""
        if not len(self.near):
            return Voice(*np.zeros((2, frame_count), bool))
        start = (spectrum.window - partials.window) / 2
        return Voice(*(_resample_mask(mask, frame_count, start, spectrum.hop, partials.hop) for mask in self))


@jit
def _resample_mask(mask: np.ndarray, frame_count: int, start: float, hop: int, mask_hop: int) -> np.ndarray:
    """Sample `mask`, whose frames are `mask_hop` samples apart, every `hop` samples from `start`."""
    resampled = np.empty(frame_count, np.bool_)
    for t in range(frame_count):
        resampled[t] = mask[np.uint64(min(max(np.rint((start + t * hop) / mask_hop), 0), len(mask) - 1))]
    return resampled


def find_voice(partials: Partials) -> Voice:
    """Return, for each frame of `partials`, whether it is near a voice or belongs to another sound."""
    energy = partials.bands.sum(0)
    voice = _find_voice_by_votes(partials, energy)
    if voice.near.all():
        return voice
    audible = energy > AUDIBLE * _compute_quantile(energy, 0.95)
    kept_count = np.sum(voice.near & audible)
    if kept_count < CHECKED_BELOW * audible.sum():
        is_lost = kept_count * HOP_SECONDS < 0.5 and len(energy) < 4 * SEGMENT_FRAMES
        restored = _classify_rejected(
            partials, ~voice.near, audible, RECORDING_LOG_ODDS if is_lost else SEGMENT_LOG_ODDS
        )
        restored &= _dilate_mask(audible) & (energy > 1e-7 * energy.max())
        return Voice(voice.near | restored, voice.foreign & ~restored)
    return voice


def _classify_rejected(
    partials: Partials, rejected: np.ndarray, audible: np.ndarray, min_log_odds: float
) -> np.ndarray:
    """Return a (frames,) mask of the `rejected` segments whose log odds of speech reach `min_log_odds`."""
    restored = np.zeros(len(rejected), bool)
    for start, stop in np.flatnonzero(np.diff(rejected, prepend=False, append=False)).reshape(-1, 2):
        edges = np.linspace(start, stop, math.ceil((stop - start) / SEGMENT_FRAMES) + 1).astype(int)
        for segment in map(slice, edges[:-1], edges[1:], strict=True):
            if audible[segment].sum() >= MIN_AUDIBLE_FRAMES:
                features = compute_features(Partials(*(values[..., segment] for values in partials)))
                restored[segment] = compute_speech_log_odds(features) >= min_log_odds
    return restored


def _find_voice_by_votes(partials: Partials, energy: np.ndarray) -> Voice:
    votes = _compute_votes(partials)
    if not (votes > 0).any():
        return Voice(votes > 0, votes <= 0)
    loud = _compute_quantile(energy[votes > 0], 0.75)
    votes[~_dilate_mask(votes > 0.15) & (votes < 0)] -= 1  # speech has vowels nearby
    votes *= energy > max(AUDIBLE * loud, min(2 * _compute_quantile(energy, 0.05), 0.2 * loud))
    foreign = _compute_margins(votes) < 0.01
    vowel = (votes > 0) & ~foreign
    if vowel.any():
        floor = _compute_quantile(_compute_running_minimum(energy)[vowel], 0.5)
        foreign |= energy < min(floor / 30, loud * 1e-5)
    return Voice(~foreign & _dilate_mask(vowel), foreign)


@jit
def _compute_votes(p: Partials) -> np.ndarray:
    """Return each frame's vote for a voice: about its log-likelihood ratio of speech."""
    steadiness, exact = np.maximum(p.steadiness, _shift_left(p.steadiness)), 0.9
    voiced, high = p.voicing > 0.12, p.pitch > 320
    pure = (p.purity > 0.95) & (p.harmonics <= 2)
    shaped = voiced & (p.harmonics >= 4) & (p.formant > 2) & (p.pitch < 520)
    step = _shift_left(p.pitch) / p.pitch
    gliding = shaped & _shift_left(shaped) & (step < np.exp(0.15)) & (step > np.exp(-0.15))
    for t in range(len(gliding) - 1, 0, -1):
        gliding[t] |= gliding[t - 1]
    clear = gliding & (steadiness < 0.1) & (p.in_tune >= 3)

    # Formant synthesisers hold the pitch through a syllable. Beside gliding vowels or chords, that is music.
    note = np.cumsum(p.steadiness < 0.6)
    level = shaped & (p.in_tune >= 6) & (np.bincount(note)[note] * HOP_SECONDS < LONGEST_LEVEL_SECONDS)
    levels, chords = np.sum(level & (steadiness > exact)), np.sum(shaped & ~level & (steadiness > exact))
    synthesised = levels / (levels + 3 * (clear.sum() + chords) + 1)

    votes = np.zeros(len(steadiness))
    for t, steady in enumerate(steadiness):
        for fits, vote in (
            (pure[t] and steady > exact, -3.0),
            (pure[t] and high[t], -2.0),
            (level[t] and steady > exact, max(1.5 * synthesised - 0.5, -0.3)),
            (level[t] and steady > 0.3, 0.3),
            (high[t] and steady > exact, -2.5),
            (steady > exact, -1.2),
            (steady > 0.6, -0.45),
            (steady > 0.3, 0.0),
            (clear[t], 1.5),
            (gliding[t], 0.8),
            (not voiced[t], -0.2),
            (high[t], -0.6),
            (p.harmonics[t] >= 3, 0.1),
        )[::-1]:  # so the first that fits counts
            votes[t] = vote if fits else votes[t]
    return votes


@jit
def _compute_margins(votes: np.ndarray) -> np.ndarray:
    """Return, per frame, the best total of `votes` with it as voice, minus the best without.

    This is Viterbi's algorithm for two states, forwards and backwards, on the difference of their totals.
    """
    margins = np.empty(len(votes))
    forward = backward = 0.75 * SWITCH_PENALTY
    for t in range(len(votes)):
        margins[t] = forward + votes[t]
        forward = min(max(margins[t], -SWITCH_PENALTY), SWITCH_PENALTY)
    for t in range(len(votes) - 1, -1, -1):
        margins[t] += backward
        backward = min(max(backward + votes[t], -SWITCH_PENALTY), SWITCH_PENALTY)
    return margins


def _compute_quantile(values: np.ndarray, quantile: float) -> float:
    """Return `np.quantile(values, quantile)` without its overhead, which dominates for one recording."""
    ordered, position = np.sort(values), quantile * (len(values) - 1)
    below, above = float(ordered[math.floor(position)]), float(ordered[math.ceil(position)])
    return below + (above - below) * (position % 1)


@jit
def _shift_left(values: np.ndarray) -> np.ndarray:
    following = values.copy()
    for t in range(len(values) - 1):
        following[t] = values[t + 1]
    return following


def _dilate_mask(mask: np.ndarray) -> np.ndarray:
    return ~_compute_running_minimum(~mask)


@jit
def _compute_running_minimum(values: np.ndarray) -> np.ndarray:
    minimum = values.copy()
    for shift in range(1, min(round(VOWEL_RADIUS_SECONDS / HOP_SECONDS) + 1, len(values))):
        for target, shifted in ((minimum[shift:], values[:-shift]), (minimum[:-shift], values[shift:])):
            for t in range(len(target)):
                target[t] = min(target[t], shifted[t])
    return minimum
