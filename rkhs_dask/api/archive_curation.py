"""`curate`: acting on an archive's findings, or on the user's corrections of them."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rkhs_dask.api.archive_audit import inspect_sources, write_findings_page
from rkhs_dask.api.archive_source import ArchiveSource
from rkhs_dask.api.curation_output import REMOVED, CurationOutput
from rkhs_dask.archive.audit import audit_archives
from rkhs_dask.archive.curation import Relabelling, apply_findings
from rkhs_dask.archive.findings import Audit, Finding
from rkhs_dask.archive.inspection import Inspection
from rkhs_dask.archive.label_check import LabelCheck
from rkhs_dask.archive.measures import SPEAKER_MEASURES, check_limits, find_limit_violations
from rkhs_dask.archive.voice_splits import split_recordings
from rkhs_dask.corpus.source_columns import decode_text
from rkhs_dask.corpus.splits import normalise_shares
from rkhs_dask.errors import UserError
from rkhs_dask.report.archive.findings_table import read_findings

DEFAULT_SPLIT = "clean"

log = logging.getLogger("rkhs_dask")


class CurationOptions(NamedTuple):
    """The arguments of `Archive.curate`."""

    shares: Mapping[str, float]
    minimum: Mapping[str, float]
    maximum: Mapping[str, float]
    corrections: Path | None
    diarize_all: bool
    seed: int
    rename_utterances: bool


@dataclass(frozen=True)
class CurationResult:
    """What `Archive.curate` did."""

    splits: dict[str, list[str]]
    """The names of each split's recordings."""
    removed: dict[str, str]
    """By name, why each other recording was removed."""
    relabelled: dict[str, Relabelling]
    paths: list[Path]
    """The manifests that were written."""
    audit: Audit
    """The findings before any corrections."""
    corrections: Path | None
    """The table of findings that was followed in their place."""
    page: str


def curate_archive(source: ArchiveSource, output_directory: Path, options: CurationOptions) -> CurationResult:
    """See `Archive.curate`. The options, the output and the corrections are checked before any slow work."""
    shares, names = normalise_shares(options.shares or {DEFAULT_SPLIT: 1}), source.names
    check_limits(options.minimum, options.maximum)
    output = CurationOutput(source, output_directory, list(shares), options.corrections)
    corrections = output.corrections
    corrected = read_findings(corrections, names, set(source.labels.values())) if corrections else []

    limits_speakers = any(name in {*options.minimum, *options.maximum} for name in SPEAKER_MEASURES)
    inspections = inspect_sources([source], options.diarize_all or limits_speakers)
    audit = audit_archives(inspections, check := LabelCheck(inspections))
    inspections[0].whole.observations.clear()  # the fingerprints would add to the peak memory of writing
    source.inspections.clear()
    findings = _apply_corrections(audit.findings, corrected, corrections) if corrections else audit.findings
    _warn_of_channels(source, inspections[0])
    curation = apply_findings(names, source.labels, findings)
    curation.remove(find_limit_violations(audit.measures, options.minimum, options.maximum))
    if len(shares) > 1 and curation.splits:
        rows = source.manifest.table.select("name", "gender").drop_nulls().iter_rows()
        genders = {decode_text(name): gender for name, gender in rows}
        labels = {**source.labels, **inspections[0].labels}
        split_recordings(curation, check, audit.findings + corrected, labels, genders, shares, options.seed)
    else:
        curation.splits = dict.fromkeys(curation.splits, next(iter(shares)))

    paths = output.write(curation, findings, audit.measures, options.rename_utterances)
    if not curation.splits:
        raise UserError(f"every recording was removed; {output_directory / REMOVED} says why")
    splits: dict[str, list[str]] = {name: [] for name in shares}
    for name, split in curation.splits.items():
        splits[split].append(name)
    page = write_findings_page([source], inspections, audit, "curate")
    return CurationResult(splits, curation.removed, curation.relabelled, paths, audit, corrections, page)


def _apply_corrections(computed: Iterable[Finding], listed: list[Finding], path: Path) -> list[Finding]:
    """Return `listed`, which is from the table `path`, and the unusable recordings that it does not name."""
    subjects = {finding.recording or finding.label for finding in listed}
    unlisted = [f for f in computed if f.action != "keep" and (f.recording or f.label) not in subjects]
    if ignored := [finding for finding in unlisted if finding.kind != "skipped"]:
        message = "%s lacks %d finding(s), such as %s for %s, so they are not acted on"
        log.warning(message, path, len(ignored), ignored[0].kind, ignored[0].recording or ignored[0].label)
    return listed + [finding for finding in unlisted if finding.kind == "skipped"]


def _warn_of_channels(source: ArchiveSource, inspection: Inspection) -> None:
    if call_count := sum(track.channel is not None for track in inspection.whole.tracks):
        log.warning(
            "%d recording(s) have channels that differ, as the sides of a call do, so they have several "
            "speakers. To curate the sides, give `channel=`, or a table with a `channel` column",
            call_count,
        )
