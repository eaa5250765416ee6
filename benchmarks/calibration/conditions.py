"""Clips of same-gender speakers that share a channel, with their embeddings: the data of the calibration."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.calibration.channels import COMMON_SETTINGS
from benchmarks.calibration.corpora import RATE, Speaker, estimate_gender
from benchmarks.calibration.sound_packages import load_words
from rkhs_dask import quality
from rkhs_dask.errors import BadRecording
from rkhs_dask.inference.recognizer import MIN_SPEECH, Recognizer

PARTS = 4
"""A speaker's sessions are dealt into so many parts. A target trial takes its sides from different parts."""


class Condition(NamedTuple):
    """Clips of about `seconds` from up to `speaker_count` speakers, through `channels` in order."""

    corpus: str
    gender: str
    channel_names: tuple[str, ...]
    seconds: float
    speaker_count: int = 12
    clips_per_speaker: int = 2


class ClipTable(NamedTuple):
    """A row for each clip. `condition` indexes the conditions. A refused clip has a zero embedding."""

    condition: np.ndarray
    speaker: np.ndarray
    part: np.ndarray
    embedding: np.ndarray
    quality: np.ndarray

    def select(self, rows: np.ndarray | list[int]) -> ClipTable:
        return ClipTable(*(column[rows] for column in self))


def load_word_speakers(packages: Path) -> list[Speaker]:
    """Return all speakers of the spoken words. Each word counts as a session."""
    groups = load_words(packages, held_out=False) + load_words(packages, held_out=True)
    sessions = [{str(index): [trim_silence(clip)] for index, clip in enumerate(clips)} for clips in groups]
    return [Speaker(f"words-{index}", estimate_gender(clips), clips) for index, clips in enumerate(sessions)]


def trim_silence(clip: np.ndarray) -> np.ndarray:
    loud = np.flatnonzero(np.abs(clip) >= 0.05 * np.abs(clip).max())
    return clip[max(loud[0] - RATE // 20, 0) : loud[-1] + RATE // 10]


def draw_clip(
    corpus: str, speaker: Speaker, part: int, seconds: float, rng: np.random.Generator
) -> np.ndarray:
    """Return about `seconds` of audio from one part of a speaker's sessions, at a random level."""
    sessions, length = list(speaker.recordings.values())[part::PARTS], round(seconds * RATE)
    recordings = [recording for index in rng.permutation(len(sessions)) for recording in sessions[index]]
    samples = recordings[0].astype(np.float32)
    if corpus in ("an4", "words"):
        count = np.searchsorted(np.cumsum(list(map(len, recordings))), 0.8 * length) + 1
        samples = np.concatenate(recordings[:count])[:length]
    elif corpus != "calls":
        samples = samples[rng.integers(max(1, len(samples) - length)) :][:length]
    elif seconds < 10:  # a longer clip is a whole side of the call
        levels = np.convolve(np.abs(samples[::16]), np.ones(length // 16), "valid")
        samples = samples[16 * rng.choice(np.flatnonzero(levels >= 0.6 * levels.max())) :][:length]
    return (samples * rng.uniform(0.1, 0.8) / np.abs(samples).max()).astype(np.float32)


def embed_clip(recognizer: Recognizer, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the embedding and the quality row of `samples`, or zeros if `compare` would refuse them."""
    try:
        batch = recognizer.embed((samples, RATE), None, MIN_SPEECH)
        recognizer.check_duration("the clip", batch, MIN_SPEECH)
    except BadRecording:
        return np.zeros(recognizer.systems[0].design.size(), np.float32), quality.of_length(0)
    return batch.items[0][0], batch.quality[0]


def embed_conditions(
    conditions: list[Condition], corpora: dict, channel_table: dict, recognizer: Recognizer
) -> ClipTable:
    def embed_condition(index: int) -> Iterator[tuple]:
        condition, rng = conditions[index], np.random.default_rng(index)
        speakers = [speaker for speaker in corpora[condition.corpus] if speaker.gender == condition.gender]
        chosen = [
            (speakers[row], part)
            for row in rng.permutation(len(speakers))[: condition.speaker_count]
            for part in rng.permutation(min(PARTS, len(speakers[row].recordings)))[
                : condition.clips_per_speaker
            ]
        ]
        durations = condition.seconds * np.exp(rng.normal(0, 0.25, len(chosen)))
        clips = [
            draw_clip(condition.corpus, *pair, seconds, rng)
            for pair, seconds in zip(chosen, durations, strict=True)
        ]
        for name in condition.channel_names:
            clips = [np.asarray(clip, np.float32) for clip in channel_table[name](clips, rng)]
        for (speaker, part), clip in zip(chosen, clips, strict=True):
            yield index, speaker.name, part, *embed_clip(recognizer, clip)

    with ThreadPoolExecutor(2) as pool, threadpool_limits(1):
        rows = [row for rows in pool.map(list, map(embed_condition, range(len(conditions)))) for row in rows]
    return ClipTable(*map(np.array, zip(*rows, strict=True)))


def plan_training_conditions(channel_names: list[str]) -> list[Condition]:
    """Every channel on each wideband corpus, pairs of channels, and plain and degraded telephone speech."""
    rng, conditions = np.random.default_rng(0), []

    def add(
        corpus: str, names: tuple[str | None, ...], durations: tuple[float, ...] = (2, 4, 4, 4, 8)
    ) -> None:
        drawn = tuple(name or str(rng.choice(channel_names[1:])) for name in names)
        sizes = {"meetings": (8, 3), "calls": (8, 4), "libri-phone": (24, 2)}.get(corpus, (12, 2))
        conditions.append(
            Condition(corpus, str(rng.choice(["f", "m"])), drawn, float(rng.choice(durations)), *sizes)
        )

    frequent = [
        "clean",
        "clean",
        "clean",
        "8 kHz",
        "8 kHz",
        "opus-narrow",
        "mp3",
        "speex",
        "aac",
        "clipped",
        "room",
    ]
    for repetition in range(10):
        for corpus in ("an4", "meetings", *["words"] * 2 * (repetition < 4)):
            for name in channel_names + frequent:
                add(corpus, (name,))
            for _ in range(14):
                add(corpus, (None, None))
        for names in [("clean",)] * 6 + [(None,)] * 2:
            add("calls", names, (3, 6, 20, 20))
        for names in [("clean",)] * 6 + [(None,)] * 3 + [("hum",), ("music",)]:
            add("libri-phone", names, (2.5, 5, 12, 20))
    for corpus, name, _ in product(("an4", "meetings", "words"), COMMON_SETTINGS, range(10)):
        add(corpus, (name,))
    return conditions
