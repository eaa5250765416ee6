"""From a recording's subsegments to each speaker's track: their turns, and a sample of their voice."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rkhs_dask.diarization.assignment import assign_clusters
from rkhs_dask.diarization.crosstalk import detect_crosstalk
from rkhs_dask.diarization.speakers import CountLimits, find_speakers, select_non_speech, select_seeds
from rkhs_dask.diarization.subsegments import (
    CHANNEL,
    END,
    SPEAKER_COUNT,
    START,
)
from rkhs_dask.turns import Turn

MAX_GAP_SECONDS, MIN_TURN_SECONDS = 0.5, 0.15
"""A shorter pause does not end a turn, and a shorter turn is dropped."""
SAMPLE_SECONDS, SAMPLE_PADDING_SECONDS = 60.0, 0.25
"""A sample has about this much speech at most. It includes the pauses around it, which show the noise."""
NO_INTERVALS = np.zeros((0, 2))


class Track(NamedTuple):
    """One speaker of one recording. Intervals are (intervals, 2) starts and ends in seconds, in order."""

    turns: np.ndarray
    sample: np.ndarray = NO_INTERVALS
    """The intervals to embed: speech of this speaker alone. If there are none, it is all of the channel."""
    channel: int | None = None
    """The index of the channel of `sample`, if the recording's channels were diarized apart."""
    number: int = 1
    """The N of the label `speaker_N`."""

    @property
    def segments(self) -> tuple[tuple[float, float], ...]:
        """`turns`, rounded to milliseconds."""
        return _round_intervals(self.turns)

    @property
    def sample_intervals(self) -> tuple[tuple[float, float], ...]:
        """`sample`, rounded to milliseconds."""
        return _round_intervals(self.sample)

    @property
    def seconds(self) -> float:
        """The talk time."""
        return float(np.diff(self.turns).sum())


WHOLE_TRACK = Track(NO_INTERVALS)
"""The one speaker of a recording that was not diarized."""


def list_sides(track: Track, channel_count: int) -> list[Track]:
    """Return a copy of `track` for each channel of a call that was not diarized."""
    return [track._replace(channel=index, number=index + 1) for index in range(channel_count)]


def find_tracks(channels: Sequence[np.ndarray], limits: CountLimits) -> list[Track]:
    """Return the speakers in the subsegments of one or more `channels`, by channel and then by first turn."""
    rows = np.concatenate(channels)
    rows[:, CHANNEL] = np.repeat(np.arange(len(channels)), list(map(len, channels)))
    is_crosstalk = detect_crosstalk(rows)
    if not (is_seed := select_seeds(rows, is_crosstalk)).any():
        return []
    speakers = find_speakers(rows, is_seed, limits)
    is_active = assign_clusters(rows, is_crosstalk, speakers.clusters) & ~select_non_speech(rows)[:, None]
    times, padded_times = rows[:, [START, END]].astype(np.float64), _pad_into_pauses(rows)
    tracks = []
    for label in np.unique(speakers.labels):
        is_spoken = is_active[:, speakers.labels == label].any(1)
        turns = join_intervals(times[is_spoken], MAX_GAP_SECONDS)
        if (is_sample := is_spoken & is_seed).any():
            channel = int(np.bincount(rows[is_sample, CHANNEL].astype(int)).argmax())
            sample = padded_times[is_sample & (rows[:, CHANNEL] == channel)]
            sample = sample[:: math.ceil(np.diff(sample).sum() / SAMPLE_SECONDS)]
            turns = turns[np.diff(turns)[:, 0] >= MIN_TURN_SECONDS]
            tracks.append(Track(turns, join_intervals(sample, 0.01), channel if channels[1:] else None))
    if len(tracks) == len(channels) == 1:
        return [Track(tracks[0].turns)]
    tracks.sort(key=lambda track: (track.channel or 0, track.turns[0, 0]))
    return [track._replace(number=number) for number, track in enumerate(tracks, 1)]


def find_overlaps(channels: Sequence[np.ndarray], tracks: Sequence[Track]) -> np.ndarray:
    """Return the (intervals, 2) times at which two people speak: on one of `channels`, or on two."""
    parts = [rows[rows[:, SPEAKER_COUNT] > 1][:, [START, END]].astype(np.float64) for rows in channels]
    if channels[1:] and tracks:
        times = np.concatenate([track.turns for track in tracks]).ravel()
        order = np.argsort(times, kind="stable")
        active_counts = np.where(order % 2, -1, 1).cumsum()
        parts.append(np.column_stack([times[order[:-1]], times[order[1:]]])[active_counts[:-1] > 1])
    return join_intervals(np.concatenate(parts), 1e-3)


def label_turns(tracks: Sequence[Track], names: Mapping[int, str | None] | None = None) -> list[Turn]:
    """Return the turns of all `tracks` by time, labelled with `names` by number, or else `speaker_N`."""
    return sorted(
        Turn(start, end, (names or {}).get(track.number) or f"speaker_{track.number}")
        for track in tracks
        for start, end in track.segments
    )


def _pad_into_pauses(rows: np.ndarray) -> np.ndarray:
    """Return the (subsegments, 2) times of `rows`, extended into the first half of each adjacent pause."""
    times = rows[:, [START, END]].astype(np.float64)
    padding = ((times[1:, 0] - times[:-1, 1]) / 2).clip(0, SAMPLE_PADDING_SECONDS) * (
        np.diff(rows[:, CHANNEL]) == 0
    )
    times[1:, 0] -= padding
    times[:-1, 1] += padding
    return times


def join_intervals(intervals: np.ndarray, max_gap: float) -> np.ndarray:
    """Return the union of `intervals`, with the gaps below `max_gap` seconds closed."""
    intervals = intervals[np.argsort(intervals[:, 0], kind="stable")]
    starts, ends = intervals[:, 0], np.maximum.accumulate(intervals[:, 1])
    is_gap = starts[1:] - ends[:-1] >= max_gap
    return np.column_stack([np.r_[starts[:1], starts[1:][is_gap]], np.r_[ends[:-1][is_gap], ends[-1:]]])


def _round_intervals(intervals: np.ndarray) -> tuple[tuple[float, float], ...]:
    return tuple(map(tuple, intervals.round(3).tolist()))
