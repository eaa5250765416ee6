"""Inspecting the sources of `audit` and `curate`, and writing the page of their findings."""

import logging
from collections.abc import Sequence

from rkhs_dask.api.archive_source import ArchiveSource, run_jobs
from rkhs_dask.archive.findings import Audit
from rkhs_dask.archive.inspection import Inspection
from rkhs_dask.errors import UserError
from rkhs_dask.pipeline.archive_job import ArchiveJob
from rkhs_dask.pipeline.inspect import inspect_archive
from rkhs_dask.report.archive.audit_page import write_audit_page

log = logging.getLogger("rkhs_dask")


def inspect_sources(sources: Sequence[ArchiveSource], diarize_all: bool) -> list[Inspection]:
    """Return the inspection of each of `sources`, computing those that they lack in one job."""

    def inspect(source: ArchiveSource, job: ArchiveJob) -> None:
        source.inspections[diarize_all] = inspect_archive(job, _list_real_labels(source), diarize_all)

    for source in sources:
        if source.is_vector_file:
            stored = source.load_view("recordings")
            source.inspections.setdefault(diarize_all, Inspection(stored, stored, _list_real_labels(source)))
    run_jobs([source for source in dict.fromkeys(sources) if diarize_all not in source.inspections], inspect)
    inspections = [source.inspections[diarize_all] for source in sources]
    for source, inspection in zip(sources, inspections, strict=True):
        source.check_usable(len(inspection.whole.names))
    settings = {
        repr([system.design.settings() for system in inspection.whole.recognizer.systems])
        for inspection in inspections
    }
    if len(settings) > 1:
        raise UserError("two archives must be embedded with the same network or model to be compared")
    if not inspections[0].source_labels:
        log.warning("%s names no speakers, so there are no labels to check", sources[0].path)
    return inspections


def write_findings_page(
    sources: Sequence[ArchiveSource], inspections: Sequence[Inspection], audit: Audit, name: str
) -> str:
    """Write the page and the table `name` for the `audit` of one or two `sources`. Return the page's path."""
    context, *others = (
        source.create_speaker_context(inspection.speakers)
        for source, inspection in zip(sources, inspections, strict=True)
    )
    return write_audit_page(context, audit, next(iter(others), None), inspections[0].speakers.turns, name)


def _list_real_labels(source: ArchiveSource) -> dict[str, str]:
    """An id as its own speaker is Kaldi's way to give none."""
    return {name: label for name, label in source.labels.items() if label != name}
