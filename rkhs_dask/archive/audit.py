"""Auditing an archive for label errors, several speakers, shared audio, and leaks into a second archive."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rkhs_dask.archive.findings import KINDS, Audit, Finding
from rkhs_dask.archive.inspection import Inspection
from rkhs_dask.archive.label_check import LabelCheck, find_speaker_leaks
from rkhs_dask.archive.measures import create_measure_table, find_music_and_clipping
from rkhs_dask.archive.shared_audio import Match, SharedAudio


def audit_archives(inspections: Sequence[Inspection], check: LabelCheck | None = None) -> Audit:
    """Audit the first of `inspections`, and find what it shares with the second, if there is one.

    `check` is the `LabelCheck` of `inspections`, if the caller has it.
    """
    first, check = inspections[0], check or LabelCheck(inspections)
    first_count, shared = len(first.whole.names), SharedAudio(inspections, check.vectors)
    by_row = list(first.find_multi_speaker_rows())
    if first.source_labels:
        by_row += _find_splices(shared.matches, check, {row for row, _ in by_row})
        unsplit_rows = {row for row, _ in by_row} - first.split_recordings.keys()
        by_row += [(row, finding) for row, finding in check.find_mislabelled() if row not in unsplit_rows]

    removed_rows = {row for row, finding in by_row if finding.action == "remove"}
    findings = [
        *(finding for _, finding in by_row),
        *check.find_same_speakers(),
        *shared.find_copies({row for row, _ in by_row}),
        *shared.find_parts(removed_rows),
        *find_music_and_clipping(first),
    ]
    if inspections[1:] and any(inspection.split_recordings for inspection in inspections):
        known = {(finding.label, finding.other) for finding in findings if finding.kind == "leaked_speaker"}
        findings += [
            leak for leak in find_speaker_leaks(inspections) if (leak.label, leak.other) not in known
        ]
    for index, inspection in enumerate(inspections):
        findings += [
            Finding("skipped", "keep" if index else "remove", name, detail=cause, archives=(index, index))
            for name, cause in inspection.whole.skipped.items()
        ]
    findings = [_complete_finding(finding, inspections) for finding in findings]
    findings.sort(key=lambda finding: (KINDS.index(finding.kind), -finding.score))
    measures = create_measure_table(first, check.errors.similarities[:first_count])
    return Audit(findings, measures, check.list_examples(findings))


def _complete_finding(finding: Finding, inspections: Sequence[Inspection]) -> Finding:
    """Return `finding` with its recording's label, and a rounded score."""
    label = finding.label or inspections[finding.archives[0]].source_labels.get(finding.recording or "")
    return replace(finding, label=label, score=round(float(finding.score), 3))


def _find_splices(
    matches: Sequence[Match], check: LabelCheck, mixed_rows: set[int]
) -> Iterator[tuple[int, Finding]]:
    """Yield the recordings, besides `mixed_rows`, that contain a recording of another person."""
    reported_rows = set(mixed_rows)
    for row, source, kind, start, end, source_start, score in matches:
        if kind != "excerpt" or reported_rows & {row, source} or not check.are_different_people(row, source):
            continue
        reported_rows.add(source)
        stop = round((source_start or 0) + (end or 0) - (start or 0), 3)
        finding = Finding("multi_speaker", "remove", check.names[source], score=score)
        yield source, replace(finding, start=source_start, end=stop, detail=f"contains {check.names[row]}")
