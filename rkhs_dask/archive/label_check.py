"""Checking the labels of one or two archives, and naming what is found."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from rkhs_dask import quality
from rkhs_dask.archive.embedded import EmbeddedArchive
from rkhs_dask.archive.findings import Action, Finding
from rkhs_dask.archive.inspection import Inspection
from rkhs_dask.archive.label_errors import SUSPECT_SIMILARITY, LabelErrors, find_label_errors
from rkhs_dask.archive.llr_line import fit_llr_line
from rkhs_dask.clustering.projection import reduce_dimensions
from rkhs_dask.inference.embeddings import EmbeddingBatch
from rkhs_dask.mappings.blocks import grouped
from rkhs_dask.vector_math import cluster_means, unit_length

RELABEL_SIMILARITY, RELABEL_MARGIN, RELABEL_ODDS = 0.7, 0.35, -1.0
"""A recording is relabelled, and not removed, if it has this similarity with the suggested label, this much
more than with its own, and lower log odds of a change of speaker."""
MERGE_MARGIN = 0.1
"""Two labels are merged if they exceed the threshold of the finding by this similarity."""
CONFUSED_SHARE, STRAY_ROWS, EXAMPLE_COUNT = 0.25, 2, 2


class LabelCheck:
    """The label errors of all recordings of `inspections`, whose rows are numbered consecutively."""

    def __init__(self, inspections: Sequence[Inspection]) -> None:
        self._inspections = inspections
        self._first, wholes = inspections[0], [inspection.whole for inspection in inspections]
        self.names = [name for whole in wholes for name in whole.names]
        self.label_ids, self._archives, self.label_names = _number_labels(inspections, wholes)
        first_rows = np.cumsum([0, *(len(whole.names) for whole in wholes)]).tolist()
        speakers = {
            first_row + row: inspection.speakers.get_speakers(index).batch
            for first_row, inspection in zip(first_rows, inspections, strict=False)
            for row, index in inspection.split_recordings.items()
        }
        batches, recognizer = [*(whole.batch for whole in wholes), *speakers.values()], wholes[0].recognizer
        batch = EmbeddingBatch.concatenate(batches) if batches[1:] else batches[0]
        vectors = reduce_dimensions(recognizer.get_vectors(batch, whitened=True))
        self.vectors = vectors[: len(self.names)]
        speaker_counts = {row: len(speaker_batch.quality) for row, speaker_batch in speakers.items()}
        self.errors: LabelErrors = find_label_errors(
            _select_labelled_speakers(vectors, self.label_ids, speaker_counts),
            self.label_ids,
            fit_llr_line(recognizer, batch, vectors),
            batch.quality[: len(self.names), quality.SECONDS],
        )
        self._mislabelled_rows = {outlier.row for outlier in self.errors.mislabelled}
        self._similar_pairs = {(pair.first, pair.second) for pair in self.errors.pairs}

    def find_mislabelled(self) -> Iterator[tuple[int, Finding]]:
        """Yield the first archive's rows that do not fit their label, each with its finding."""
        screening, similarities = self._first.screening, self.errors.similarities
        for row, label_id, fit in self.errors.mislabelled:
            if self._archives[self.label_ids[row]] or self.names[row] not in self._first.source_labels:
                continue
            suggested = (
                self.label_names[label_id]
                if label_id is not None and self._is_source_label(label_id)
                else None
            )
            is_certain = suggested and fit >= max(RELABEL_SIMILARITY, similarities[row] + RELABEL_MARGIN)
            is_pure = not screening or screening.odds.in_archive[row] < RELABEL_ODDS
            action: Action = "relabel" if is_certain and is_pure else "remove"
            label, score = self.label_names[self.label_ids[row]], np.clip(1 - similarities[row], 0, 1)
            yield row, Finding("mislabelled", action, self.names[row], label, suggested, score=score)

    def find_same_speakers(self) -> Iterator[Finding]:
        """Yield the labels that are one person: within the first archive, and across both."""
        counts = np.bincount(self.label_ids)
        for first, second, similarity, margin in self.errors.pairs:
            if margin < 0 or self._archives[first]:
                continue
            score = min(similarity, 1.0)
            if self._archives[second]:
                yield _create_leak(self.label_names[first], self.label_names[second], score)
            elif all(map(self._is_source_label, (first, second))):
                kept, merged = (first, second) if counts[first] >= counts[second] else (second, first)
                yield Finding(
                    "same_speaker",
                    "merge" if margin >= MERGE_MARGIN else "keep",
                    label=self.label_names[merged],
                    suggested=self.label_names[kept],
                    score=score,
                )

    def are_different_people(self, row: int, other_row: int) -> bool:
        """Return whether two rows have the source's labels for two people, and `row` fits its own."""
        first, second = sorted(self.label_ids[[row, other_row]].tolist())
        return (
            first != second
            and {self.names[row], self.names[other_row]} <= self._first.source_labels.keys()
            and (first, second) not in self._similar_pairs
            and self.errors.similarities[row] >= SUSPECT_SIMILARITY
            and not (other_row in self._mislabelled_rows and self.errors.similarities[other_row] < 0.2)
        )

    def list_examples(self, findings: Iterable[Finding]) -> dict[tuple[int, str], list[str]]:
        """Return `Audit.examples`. A recording with a finding of its own serves only if nothing else does."""
        examples, flawed = dict[tuple[int, str], list[str]](), set[tuple[int, str | None]]()
        for finding in findings:
            first, second = finding.archives
            labels = [(first, finding.label), (first, finding.suggested), (second, finding.other)]
            examples |= {(index, label): [] for index, label in labels if label}
            flawed.add((first, finding.recording))
        archives = np.array(self._archives)[self.label_ids].tolist()
        is_flawed = [key in flawed for key in zip(archives, self.names, strict=True)]
        order = np.argsort(-np.nan_to_num(self.errors.similarities), kind="stable").tolist()

        def add_example(index: int, name: str, limit: int) -> None:
            names = examples.get((index, self._inspections[index].labels[name]))
            if names is not None and len(names) < limit:
                names.append(name)

        for row in (row for row in order if not is_flawed[row]):
            add_example(archives[row], self.names[row], EXAMPLE_COUNT)
        for index, inspection in enumerate(self._inspections):
            for recording in inspection.split_recordings.values():
                for row in inspection.speakers.get_rows(recording):
                    add_example(index, inspection.speakers.row_names[row], EXAMPLE_COUNT)
        for row in (row for row in order if is_flawed[row] and row not in self._mislabelled_rows):
            add_example(archives[row], self.names[row], 1)
        return {key: names for key, names in examples.items() if names}

    def list_similar_labels(self) -> list[tuple[int, int]]:
        """Return the ids of the labels that may be one person, the likeliest first.

        They include a label of which CONFUSED_SHARE, and two recordings, fit one other label better.
        """
        counts = np.bincount(self.label_ids)
        confusions = Counter((int(self.label_ids[row]), rival) for row, rival in self.errors.rivals.items())
        confused = [
            pair for pair, count in confusions.items() if count >= max(CONFUSED_SHARE * counts[pair[0]], 2)
        ]
        return [*confused, *((pair.first, pair.second) for pair in self.errors.pairs)]

    def list_strays(self) -> list[tuple[int, int]]:
        """Return the id of each unusually small group, as short clips form, and the nearest one."""
        counts = np.bincount(self.label_ids)
        small_ids = np.flatnonzero(counts <= min(STRAY_ROWS, np.median(counts[self.label_ids]) / 2)).tolist()
        return [
            (id_, int(self.errors.neighbours[id_])) for id_ in small_ids if not self._is_source_label(id_)
        ]

    def list_minor_speakers(self, kept: Collection[str]) -> Iterator[tuple[str, int]]:
        """Yield, for each speaker of the `kept` recordings that have several, the name and a label id.

        The labels are those of the recordings that share the speaker's group.
        """
        speakers, rows = self._first.speakers, {name: row for row, name in enumerate(self.names)}
        if not any(self.names[row] in kept for row in self._first.split_recordings):
            return
        names = [speakers.names[index] for index in speakers.recordings.tolist()]
        for members in grouped(self._first.groups):
            kept_names = [names[member] for member in members.tolist() if names[member] in kept]
            mixed = [name for name in kept_names if rows[name] in self._first.split_recordings]
            yield from ((mixed[0], int(self.label_ids[rows[name]])) for name in kept_names if mixed)

    def _is_source_label(self, label_id: int) -> bool:
        """Return whether the first archive's source gives this label. Any other is a group."""
        return not self._archives[label_id] and self.label_names[label_id] in self._first.label_set


def find_speaker_leaks(inspections: Sequence[Inspection]) -> Iterator[Finding]:
    """Yield the labels of one person in two archives, among all speakers of all recordings."""
    archives = [inspection.speakers for inspection in inspections]
    recognizer, batch = archives[0].recognizer, EmbeddingBatch.concatenate([a.batch for a in archives])
    label_ids, is_second, names = _number_labels(inspections, archives)
    vectors = reduce_dimensions(recognizer.get_vectors(batch, whitened=True))
    line = fit_llr_line(recognizer, batch, vectors)
    errors = find_label_errors(vectors, label_ids, line, batch.quality[:, quality.SECONDS])
    for first, second, similarity, margin in errors.pairs:
        if margin >= 0 and is_second[second] and not is_second[first]:
            yield _create_leak(names[first], names[second], min(similarity, 1.0))


def _create_leak(label: str, other_label: str, score: float) -> Finding:
    return Finding("leaked_speaker", label=label, other=other_label, score=score, archives=(0, 1))


def _number_labels(
    inspections: Sequence[Inspection], archives: Sequence[EmbeddedArchive]
) -> tuple[np.ndarray, tuple[int, ...], tuple[str, ...]]:
    """Return the label id of each row of all `archives`, and by id its archive's index and its name."""
    ids_by_label: dict[tuple[int, str], int] = {}
    label_ids = [
        ids_by_label.setdefault((index, inspections[index].labels.get(name, name)), len(ids_by_label))
        for index, archive in enumerate(archives)
        for name in archive.row_names
    ]
    archive_indices, names = zip(*ids_by_label, strict=True)
    return np.array(label_ids), archive_indices, names


def _select_labelled_speakers(
    vectors: np.ndarray, labels: np.ndarray, speaker_counts: dict[int, int]
) -> np.ndarray:
    """Return a vector for each of `labels`. Of several speakers, it is the nearest to the label's other rows.

    After a row for each label, `vectors` has `speaker_counts[row]` rows for each of its keys.
    """
    if not speaker_counts:
        return vectors
    selected, start = vectors[: len(labels)].copy(), len(labels)
    units = unit_length(vectors - vectors.mean(0))
    means, counts = cluster_means(units[: len(labels)], labels)
    for row, count in speaker_counts.items():
        others = means[labels[row]] * counts[labels[row]] - units[row] * (counts[labels[row]] > 1)
        selected[row] = vectors[start + (units[start : start + count] @ others).argmax()]
        start += count
    return selected
