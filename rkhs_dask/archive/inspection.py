"""All that an audit knows about one archive, and which recordings it takes to have several speakers."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rkhs_dask.archive.embedded import EmbeddedArchive
from rkhs_dask.archive.findings import Finding
from rkhs_dask.archive.group import group_batch
from rkhs_dask.archive.speaker_changes import ChangeOdds, compute_change_odds, suspect_overlap
from rkhs_dask.diarization.screen import SpeakerScreen, decode_screens
from rkhs_dask.diarization.speakers import MIN_EVIDENCE_SECONDS
from rkhs_dask.vector_math import unit_length

CHANGE_ODDS, CHANGE_MARGIN, CHANGE_ODDS_ALONE = -0.3, 2.5, 1.5
"""The screen alone makes a finding from the first log odds, if they exceed the archive's 90th percentile by
the margin. Without other recordings of the speaker, it takes the last."""
SHORT_SECONDS, ODDS_PER_SECOND, CERTAIN_ODDS = 5.0, 0.5, 4.0
"""With more speech, the screen errs more often and diarization misses less, so those thresholds rise. With
other recordings of the speaker, they stop at CERTAIN_ODDS."""
SUSPECT_ODDS, SUSPECT_ODDS_ALONE, CONVERSATION_SECONDS = -1.0, -2.0, 3.0
"""The log odds from which diarization decides. So it does where the shorter side has CONVERSATION_SECONDS
and the odds from the recording alone exceed 0, since a label may stand for the same two people throughout."""
MIN_COVERAGE = 0.5
MIN_OVERLAP_SECONDS, CERTAIN_OVERLAP_SECONDS = 0.5, 1.5
"""Overlap is a finding from the first if the screen suspects it, and otherwise from the second."""


@dataclass(frozen=True)
class Screening:
    """The speaker screens of an archive's recordings, and their odds."""

    screens: np.ndarray
    odds: ChangeOdds

    @classmethod
    def from_archive(cls, whole: EmbeddedArchive, labels: Mapping[str, str]) -> Screening | None:
        """Judge the screens of `whole`, if it has any, against its `labels` by name, or else its groups."""
        if SpeakerScreen not in whole.observations:
            return None
        screens = decode_screens(whole.observations.pop(SpeakerScreen))
        label_ids = (
            _number_labels(whole.names, labels) if labels else group_batch(whole.recognizer, whole.batch)
        )
        vectors = whole.recognizer.get_vectors(whole.batch)
        return cls(screens, compute_change_odds(screens, vectors, label_ids))

    @cached_property
    def has_change(self) -> np.ndarray:
        """The mask of the recordings whose screen shows a second speaker, without diarization."""
        _, odds, has_speaker = self.odds
        extra_odds = ODDS_PER_SECOND * np.maximum(self.screens["seconds"].sum(1) - SHORT_SECONDS, 0)
        usual_odds = np.quantile(odds[has_speaker], 0.9) if has_speaker.any() else 0
        thresholds = np.minimum(max(CHANGE_ODDS, usual_odds + CHANGE_MARGIN) + extra_odds, CERTAIN_ODDS)
        return odds > np.where(has_speaker, thresholds, CHANGE_ODDS_ALONE + 2 * extra_odds)

    @cached_property
    def may_overlap(self) -> np.ndarray:
        """The mask of the recordings in which two people may speak at once."""
        return suspect_overlap(self.screens)

    @property
    def is_doubtful(self) -> np.ndarray:
        """The mask of the recordings on which only diarization can decide."""
        part_seconds, (alone, odds, has_speaker) = self.screens["seconds"][:, 0], self.odds
        is_suspect = odds > np.where(has_speaker, SUSPECT_ODDS, SUSPECT_ODDS_ALONE)
        is_suspect &= part_seconds >= MIN_EVIDENCE_SECONDS
        is_suspect |= (alone > 0) & (part_seconds >= CONVERSATION_SECONDS)
        return (is_suspect | self.may_overlap | (self.screens["coverage"] < MIN_COVERAGE)) & ~self.has_change


@dataclass(frozen=True)
class Inspection:
    """One archive: `whole` has a row for each recording, and `speakers` one for each speaker that it has."""

    whole: EmbeddedArchive
    speakers: EmbeddedArchive
    source_labels: Mapping[str, str]
    screening: Screening | None = None
    overlaps: Mapping[str, np.ndarray] = field(default_factory=dict)
    """By name, the (intervals, 2) times of overlapped speech, for the diarized recordings that have any."""

    @cached_property
    def split_recordings(self) -> dict[int, int]:
        """By row of `whole`, the index in `speakers.names` of each recording that has several rows there."""
        indices = np.flatnonzero(self.speakers.speaker_counts > 1).tolist()
        by_name = {self.speakers.names[index]: index for index in indices}
        return {row: by_name[name] for row, name in enumerate(self.whole.names) if name in by_name}

    @cached_property
    def groups(self) -> np.ndarray:
        """The group of each row of `speakers`, from 0."""
        return group_batch(self.speakers.recognizer, self.speakers.batch)

    @cached_property
    def labels(self) -> dict[str, str]:
        """The labels of the recordings, and of each of their several speakers.

        A recording without a label in the source gets the commonest one in its main speaker's group, or else
        that group's own.
        """
        speakers, labels = self.speakers, self.source_labels
        if not self.split_recordings and all(name in labels for name in self.whole.names):
            return {name: labels[name] for name in self.whole.names}
        groups = [f"group-{number + 1}" for number in self.groups.tolist()]
        rows = np.argsort([track.seconds for track in speakers.tracks], kind="stable").tolist()
        main_groups = {speakers.names[speakers.recordings[row]]: groups[row] for row in rows}
        votes = Counter((group, labels[name]) for name, group in main_groups.items() if name in labels)
        group_labels = dict(pair for pair, _ in reversed(votes.most_common()))
        return dict(zip(speakers.row_names, groups, strict=True)) | {
            name: labels.get(name) or group_labels.get(group := main_groups.get(name, name), group)
            for name in self.whole.names
        }

    @cached_property
    def label_set(self) -> set[str]:
        """The labels that the source gives."""
        return set(self.source_labels.values())

    @cached_property
    def speaker_counts(self) -> np.ndarray:
        """The (recordings,) number of speakers. It is 2 where only the screen or overlap shows several."""
        counts = np.ones(len(self.whole.names), int)
        counts[[row for row, _ in self.find_multi_speaker_rows()]] = 2
        counts[list(self.split_recordings)] = self.speakers.speaker_counts[
            list(self.split_recordings.values())
        ]
        return counts

    def find_multi_speaker_rows(self) -> Iterator[tuple[int, Finding]]:
        """Yield the rows with several speakers, in turn or at once, each with its finding."""
        names, screening = self.whole.names, self.screening
        changed_rows = np.flatnonzero(screening.has_change).tolist() if screening else []
        for row in sorted({*changed_rows, *self.split_recordings}):
            score, start, end = 0.0, None, None
            if row in self.split_recordings:
                batch = self.speakers.get_speakers(self.split_recordings[row]).batch
                units = unit_length(self.speakers.recognizer.get_vectors(batch, whitened=True))
                score = float(np.clip(1 - (units @ units.T).min(), 0, 1))
            if screening and screening.has_change[row]:
                score = max(score, 1 / (1 + np.exp(-screening.odds.in_archive[row])))
                start, end = screening.screens["passage"][row].astype(float).round(2).tolist()
            yield row, Finding("multi_speaker", "remove", names[row], score=score, start=start, end=end)
        for row, name in enumerate(names if self.overlaps else ()):
            lengths = np.diff(self.overlaps[name]).ravel() if name in self.overlaps else np.zeros(0)
            is_suspect = row in self.split_recordings or (screening and screening.may_overlap[row])
            if (seconds := lengths.sum()) >= (MIN_OVERLAP_SECONDS if is_suspect else CERTAIN_OVERLAP_SECONDS):
                start, end = self.overlaps[name][lengths.argmax()].round(2).tolist()
                score, detail = seconds / (seconds + MIN_OVERLAP_SECONDS), f"{seconds:.1f} s in all"
                yield (
                    row,
                    Finding("overlap", "remove", name, score=score, start=start, end=end, detail=detail),
                )


def _number_labels(names: list[str], labels: Mapping[str, str]) -> np.ndarray:
    """Return an id from 0 for the label of each of `names`. A name without one gets an id of its own."""
    ids: dict[str, int] = {}
    return np.array([ids.setdefault(labels.get(name, name), len(ids)) for name in names])
