"""Findings about audio that recordings share, and the choice of which copy is kept."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rkhs_dask.archive.excerpts import find_shared_audio
from rkhs_dask.archive.findings import Finding, Kind
from rkhs_dask.archive.inspection import Inspection
from rkhs_dask.archive.measures import read_signal_measures
from rkhs_dask.clustering.neighbours import nearest
from rkhs_dask.extractors.fingerprint import HOP_SECONDS, LEVEL_MASK, Fingerprint
from rkhs_dask.vector_math import unit_length

SAME_VECTOR, VECTOR_CANDIDATES = 0.995, 6
"""Without audio, this centred cosine with one of so many nearest neighbours makes a copy."""
SECONDS_TOLERANCE, BANDWIDTH_TOLERANCE_HZ = 0.25, 500
"""Copies that differ by less are equally long, apart from digital silence, and equally wide."""
LOSSLESS_SUFFIXES = (".wav", ".flac", ".sph")


class Match(NamedTuple):
    """A row of `excerpts.find_shared_audio`."""

    recording: int
    source: int
    kind: str
    start: float | None
    end: float | None
    source_start: float | None
    score: float


class SharedAudio:
    """The `matches` among the recordings of one or two `inspections`, by audio or else by their `vectors`."""

    def __init__(self, inspections: Sequence[Inspection], vectors: np.ndarray) -> None:
        wholes = [inspection.whole for inspection in inspections]
        self._names, self._first_count = (
            [name for whole in wholes for name in whole.names],
            len(wholes[0].names),
        )
        self._bandwidths = np.nan_to_num(read_signal_measures(inspections[0])["bandwidth_hz"])
        self._fingerprints: list[np.ndarray] = []
        if all(Fingerprint in whole.observations for whole in wholes):
            self._fingerprints = [frames for whole in wholes for frames in whole.observations[Fingerprint]]
            self.matches = list(map(Match._make, find_shared_audio(self._fingerprints).iter_rows()))
        else:
            self.matches = _match_vectors(vectors)

    def find_copies(self, flawed_rows: Collection[int]) -> Iterator[Finding]:
        """Yield the duplicates and their leaks. A copy whose silence was trimmed is an excerpt too."""
        for offsets, scores in self._group_copies():
            if not (rows := sorted(row for row in offsets if row < self._first_count)):
                continue
            seconds = {row: self._measure_seconds(row) for row in offsets}
            original = self._choose_original([row for row in rows if row not in flawed_rows] or rows, seconds)
            pairs: list[tuple[Kind, int, int]] = [
                ("duplicate", row, original) for row in rows if row != original
            ]
            pairs += [
                ("leaked_recording", row, leak) for row in rows for leak in sorted(offsets)[len(rows) :]
            ]
            for row in sorted(offsets):
                shorter, longer = sorted([row, original], key=seconds.__getitem__)
                if seconds[longer] - seconds[shorter] > SECONDS_TOLERANCE:
                    pairs.append(("excerpt", shorter, longer))
            for kind, row, other in pairs:
                offset, is_trimmed = round(offsets[row] - offsets[other], 3), kind == "excerpt"
                yield replace(
                    self._create_finding(kind, row, other, scores[row]),
                    action="keep" if is_trimmed else "remove",
                    start=max(0.0, -offset),
                    end=round(max(-offset, 0) + seconds[row], 3) if is_trimmed else None,
                    other_start=max(0.0, offset),
                    detail="only silence is missing, so it counts as a copy" if is_trimmed else None,
                )

    def find_parts(self, removed_rows: Collection[int]) -> Iterator[Finding]:
        """Yield the matches that are not copies. An excerpt is kept if its source is in `removed_rows`."""
        for recording, source, name, start, end, source_start, score in self.matches:
            if name == "copy" or min(recording, source) >= self._first_count:
                continue
            kind: Kind = (
                "excerpt" if name == "excerpt" else "passage" if name == "passage" else "introduction"
            )
            is_leak = max(recording, source) >= self._first_count
            is_redundant = kind == "excerpt" and not is_leak and source not in removed_rows
            yield replace(
                self._create_finding(kind, recording, source, score),
                action="remove" if is_redundant else "keep",
                start=start,
                end=end,
                other_start=source_start,
            )
            if kind == "excerpt" and is_leak:
                leak = self._create_finding(
                    "leaked_recording", min(recording, source), max(recording, source), score
                )
                yield replace(leak, action="remove", detail="one is an excerpt of the other")

    def _measure_seconds(self, row: int) -> float:
        """Return the length of a recording without digital silence, or 0 if there is no audio."""
        if not self._fingerprints:
            return 0.0
        return int(np.count_nonzero(self._fingerprints[row][:, -1] & LEVEL_MASK)) * HOP_SECONDS

    def _choose_original(self, rows: list[int], seconds: Mapping[int, float]) -> int:
        """Return the longest of the copies `rows`, then the widest, then a lossless one, then the first."""
        longest = max(seconds[row] for row in rows)
        rows = [row for row in rows if seconds[row] >= longest - SECONDS_TOLERANCE]
        widest = self._bandwidths[rows].max()
        rows = [row for row in rows if self._bandwidths[row] >= widest - BANDWIDTH_TOLERANCE_HZ]
        return min(rows, key=lambda row: not self._names[row].lower().endswith(LOSSLESS_SUFFIXES))

    def _create_finding(self, kind: Kind, row: int, other: int, score: float) -> Finding:
        archives = int(row >= self._first_count), int(other >= self._first_count)
        return Finding(
            kind, recording=self._names[row], other=self._names[other], score=score, archives=archives
        )

    def _group_copies(self) -> Iterator[tuple[dict[int, float], dict[int, float]]]:
        """Yield each set of copies as, by row, its start on a common time axis, and its best score."""
        edges: dict[int, list[tuple[int, float, float]]] = defaultdict(list)
        for match in (match for match in self.matches if match.kind == "copy"):
            offset = (match.source_start or 0) - (match.start or 0)
            edges[match.source].append((match.recording, offset, match.score))
            edges[match.recording].append((match.source, -offset, match.score))
        visited = set[int]()
        for root in sorted(edges):
            if root in visited:
                continue
            offsets, pending = {root: 0.0}, [root]
            for row in pending:
                for other, offset, _ in edges[row]:
                    if other not in offsets:
                        offsets[other] = offsets[row] + offset
                        pending.append(other)
            visited |= offsets.keys()
            yield offsets, {row: max(score for *_, score in edges[row]) for row in offsets}


def _match_vectors(vectors: np.ndarray) -> list[Match]:
    """Return the pairs of (recordings, size) `vectors` that are nearly equal, as copies."""
    units = unit_length(vectors - vectors.mean(0) * len(vectors) / (len(vectors) + 20))
    cosines, neighbours = nearest(units, VECTOR_CANDIDATES)
    return [
        Match(row, int(neighbours[row, rank]), "copy", None, None, None, min(float(cosines[row, rank]), 1))
        for row, rank in np.argwhere(cosines > SAME_VECTOR).tolist()
    ]
