"""What an audit finds, and what `curate` is to do about each finding."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

import polars as pl

type Kind = Literal[
    "mislabelled",
    "same_speaker",
    "duplicate",
    "excerpt",
    "passage",
    "introduction",
    "multi_speaker",
    "overlap",
    "music",
    "clipping",
    "leaked_speaker",
    "leaked_recording",
    "skipped",
    "manual",
]
type Action = Literal["keep", "remove", "relabel", "merge"]
KINDS: tuple[Kind, ...] = get_args(Kind.__value__)
ACTIONS: tuple[Action, ...] = get_args(Action.__value__)


@dataclass(frozen=True, slots=True)
class Finding:
    """One row of an audit's table. Times are seconds from the start of the recording."""

    kind: Kind
    action: Action = "keep"
    recording: str | None = None
    label: str | None = None
    suggested: str | None = None
    """The label that `recording` should have, or into which `label` should be merged."""
    other: str | None = None
    """The recording that has the same audio or, for a leaked speaker, their label in the second archive."""
    score: float = 1.0
    """From 0 to 1. It orders the findings of one kind, and is not a probability."""
    start: float | None = None
    end: float | None = None
    """The passage of `recording` that is in question."""
    other_start: float | None = None
    """Where that passage starts in `other`."""
    detail: str | None = None
    archives: tuple[int, int] = (0, 0)
    """For `recording` or `label`, and for `other`: 0 if it is in the first archive, and 1 in the second."""


@dataclass(frozen=True)
class Mislabelled:
    """A recording that is an outlier for its `label`. `suggested` is the label that fits it, or None."""

    recording: str
    label: str
    suggested: str | None
    score: float


@dataclass(frozen=True)
class Excerpt:
    """A recording whose sound all lies in `source`, from `start` to `end` seconds of that."""

    recording: str
    source: str
    start: float
    end: float
    score: float


@dataclass(frozen=True)
class Audit:
    """The `findings` of an audit, by kind and then by decreasing score. The properties are views of them."""

    findings: list[Finding] = field(default_factory=list)
    measures: pl.DataFrame = field(default_factory=pl.DataFrame, compare=False)
    """A row for each usable recording of the first archive."""
    examples: Mapping[tuple[int, str], list[str]] = field(default_factory=dict, repr=False)
    """The most typical recordings of the labels in `findings`, by archive index and label."""

    @property
    def mislabelled(self) -> list[Mislabelled]:
        """The recordings that do not sound like their label."""
        return [
            Mislabelled(str(finding.recording), str(finding.label), finding.suggested, finding.score)
            for finding in self.select("mislabelled")
        ]

    @property
    def same_speaker(self) -> list[list[str]]:
        """Pairs of labels that are one person."""
        return [[str(finding.suggested), str(finding.label)] for finding in self.select("same_speaker")]

    @property
    def duplicates(self) -> list[list[str]]:
        """Lists of recordings with the same audio."""
        copies = defaultdict(list)
        for finding in self.select("duplicate"):
            copies[str(finding.other)].append(str(finding.recording))
        return sorted(sorted([original, *names]) for original, names in copies.items())

    @property
    def excerpts(self) -> list[Excerpt]:
        """The recordings that are a part of another one."""
        return [
            Excerpt(
                str(finding.recording),
                str(finding.other),
                round(max((finding.other_start or 0) - (finding.start or 0), 0), 3),
                round((finding.other_start or 0) + (finding.end or 0) - (finding.start or 0), 3),
                finding.score,
            )
            for finding in self.select("excerpt")
        ]

    @property
    def multi_speaker(self) -> list[str]:
        """The recordings with more than one speaker, in turn or at once."""
        return sorted({str(finding.recording) for finding in self.select("multi_speaker", "overlap")})

    @property
    def leaked_speakers(self) -> list[list[str]]:
        """Pairs of a label in the first archive and the same speaker's label in the second."""
        return [[str(finding.label), str(finding.other)] for finding in self.select("leaked_speaker")]

    @property
    def leaked_recordings(self) -> list[list[str]]:
        """Pairs of a recording in the first archive and its copy in the second."""
        return [[str(finding.recording), str(finding.other)] for finding in self.select("leaked_recording")]

    @property
    def skipped(self) -> dict[str, str]:
        """By name, why each unusable recording is so."""
        return {str(finding.recording): str(finding.detail) for finding in self.select("skipped")}

    def select(self, *kinds: Kind) -> Iterator[Finding]:
        """Yield the findings of `kinds`."""
        return (finding for finding in self.findings if finding.kind in kinds)
