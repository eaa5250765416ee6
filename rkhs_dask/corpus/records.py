"""What every list format is read into."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import polars as pl

Gender = Literal["m", "f"]
Intervals = tuple[tuple[float, float], ...]
"""Starts and ends in seconds, in order and without overlap."""
MAX_CONDITION_VALUES = 50
"""A column with more distinct values gets no figures of its own."""


class Source(NamedTuple):
    """Where one recording's samples, or its precomputed frames, lie."""

    location: str
    """An absolute path or a URL; for a command, its shell line."""
    kind: Literal["audio", "command", "ark", "npy", "row"] = "audio"
    channel: int | None = None
    """Counted from 0. None demands mono, or channels that all carry one voice."""
    start: float = 0.0
    end: float | None = None
    """Seconds; for a matrix, its rows in hundreds. None is the end of the file."""
    offset: int = 0
    """The byte at which the matrix starts in a Kaldi archive; or the row, in a file of vectors."""
    rate: int | None = None
    """The sample rate to which a `wav.scp` conversion takes the audio, before any system hears it."""
    mix: bool = False
    """Whether a conversion asks for the mean of all channels."""
    open_end: bool = False
    """Whether `end` is a conversion's, which stops at the end of the file."""
    sph2pipe: bool = False
    """Whether to read as that program does: it ignores `channel` in a mono file, and takes one cut short."""
    columns: tuple[int, int] | None = None
    """The first and the stop column to take from a matrix."""
    vad: Source | Intervals | None = None
    """What is kept. For a matrix, a vector with 1 for each row that is kept, and 0 for the others.
    For audio, the intervals of the file that are joined, which `start` and `end` enclose."""

    @property
    def vad_vector(self) -> Source | None:
        """The `vad` of a matrix."""
        return self.vad if isinstance(self.vad, Source) else None

    @property
    def intervals(self) -> Intervals:
        """The `vad` of audio, or an empty tuple."""
        return () if isinstance(self.vad, Source | None) else self.vad

    def with_intervals(self, intervals: Intervals) -> Source:
        """Return this audio source, limited to one or more `intervals` of its file."""
        vad = intervals if len(intervals) > 1 else None
        return self._replace(start=intervals[0][0], end=intervals[-1][1], vad=vad)

    def split_intervals(self) -> list[Source]:
        """Return a contiguous source for each of `intervals`, or only this source if it has none."""
        return [self.with_intervals((interval,)) for interval in self.intervals] or [self]

    @property
    def precomputed(self) -> bool:
        """Whether this is a matrix of frames or an embedding, and not audio."""
        return self.kind in ("ark", "npy", "row")


@dataclass(frozen=True, slots=True)
class Copy:
    """An augmented recording, made from real ones, for training a system or its calibration."""

    sources: tuple[Source, ...]
    """An excerpt of each is taken, and the excerpts are joined."""
    seconds: float | None = None
    """The length of each excerpt. None is all of the recording."""
    sound: str = ""
    """What `augmentation.noise` adds, if anything."""
    snr: float = 0.0
    channel: int = 0
    """From 1 up, the number of a random equaliser and noise of `augmentation.channel`."""
    seed: int = 0
    """Decides where the excerpts start, and the sound's details."""


class ManifestEntry(NamedTuple):
    """One recording of a corpus, with its speaker and gender where they are known."""

    id: str
    source: Source
    origin: str
    """The list line that names it, as `FILE:LINE`; from memory, `ARGUMENT:ID`."""
    speaker: str | None = None
    gender: Gender | None = None


class Model(NamedTuple):
    """A speaker model to enrol, with the ids of its recordings."""

    id: str
    recordings: tuple[str, ...]
    gender: Gender | None = None


class Column:
    """A text column as its distinct `names` and (rows,) int32 `codes` that index them."""

    def __init__(self, names: pl.Series | Sequence[str], codes: np.ndarray) -> None:
        self._names, self.codes = names, codes

    @cached_property
    def names(self) -> pl.Series:
        """The distinct values, as a String series."""
        import polars as pl  # workers import this module, and do not need polars

        return pl.Series("name", self._names, pl.String)

    def text(self, row: int) -> str:
        """Return the value in one row."""
        return self.names[int(self.codes[row])]


@dataclass(frozen=True)
class Trials:
    """A trial list, in the order of its file."""

    model: Column
    test: Column
    target: np.ndarray | None = None
    """One bool per trial; None for a list without labels."""
    conditions: dict[str, Column] = field(default_factory=dict)
    spoofs: Spoofs | None = None
    """The list's spoof trials, which are not among the rows above."""

    def __len__(self) -> int:
        return len(self.model.codes)


@dataclass(frozen=True)
class Spoofs:
    """The spoof `trials` of a list. `listed` has the ids of all its rows, and `mask` (rows,) marks these."""

    trials: Trials
    listed: Trials
    mask: np.ndarray

    def merge_values(self, bona_fide_values: np.ndarray, spoof_values: np.ndarray) -> np.ndarray:
        """Return a value for each of `listed`, from those of the other trials and those of `trials`."""
        merged = np.empty(len(self.mask), bona_fide_values.dtype)
        merged[~self.mask], merged[self.mask] = bona_fide_values, spoof_values
        return merged


NO_TRIALS = Trials(Column([], np.empty(0, np.int32)), Column([], np.empty(0, np.int32)))
