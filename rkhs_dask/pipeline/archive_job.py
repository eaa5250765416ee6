"""The job under every command on an archive: diarizing and embedding all recordings of a manifest."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rkhs_dask.archive.embedded import EmbeddedArchive
from rkhs_dask.cluster.code_check import CodeVersion
from rkhs_dask.config.load import Config
from rkhs_dask.config.presets import Traits
from rkhs_dask.corpus.segments import SegmentTable
from rkhs_dask.corpus.source_columns import decode_text
from rkhs_dask.corpus.tables import Manifest
from rkhs_dask.diarization.speakers import CountLimits
from rkhs_dask.errors import BadRecording, UserError
from rkhs_dask.inference.diarizer import require_diarizer
from rkhs_dask.inference.network_recognizer import build_recognizer
from rkhs_dask.inference.recognizer import Recognizer
from rkhs_dask.pipeline.diarize import DiarizedSegments, diarize_segments
from rkhs_dask.pipeline.experiment.background import check_background
from rkhs_dask.pipeline.job import Job
from rkhs_dask.pipeline.log import write_log
from rkhs_dask.pipeline.scan import Scan
from rkhs_dask.pipeline.speakers import embed_tracks, find_speakers
from rkhs_dask.pipeline.split import split_segments
from rkhs_dask.pipeline.stages.headers import derive_traits, log_file_warnings
from rkhs_dask.storage.permissions import Access, derive_access

SYSTEM = "net"
"""The name of the one system in an archive's config."""

log = logging.getLogger("rkhs_dask")


def get_code_version(config: Config, recognizer: Recognizer | None) -> CodeVersion:
    """Return the code that embeds with `recognizer`, or without one with the system of `config`."""
    specs = (
        [system.design for system in recognizer.systems]
        if recognizer
        else [config.systems[SYSTEM].design(Traits())]
    )
    return CodeVersion.from_process(
        {path: version for spec in specs for path, version in spec.versions().items()}
    )


class ArchiveJob(NamedTuple):
    """The steps on one `manifest`, whose entries are the segments `segment_ids` of `scan`.

    Each step skips bad recordings. It adds their causes to `skipped` by name, with a warning for new ones.
    """

    job: Job
    manifest: Manifest
    scan: Scan
    segment_ids: np.ndarray
    recognizer: Recognizer
    model_access: Access
    skipped: dict[str, str]

    def diarize(self, limits: CountLimits) -> DiarizedSegments:
        """Return the speakers of every recording."""
        if self.scan.table.is_precomputed.any():
            raise UserError("diarization needs audio, and the source holds precomputed features")
        diarizer = require_diarizer(self.recognizer.diarizer)
        diarized = diarize_segments(self.job, self.scan, self.segment_ids, diarizer, limits)
        self._skip_recordings(diarized.errors)
        return diarized

    def find_speakers(self) -> DiarizedSegments:
        """Return the speakers of every recording, as far as the recognizer can tell them apart."""
        diarized = find_speakers(self.job, self.scan, self.segment_ids, self.recognizer.diarizer)
        return split_segments(self.job, self.scan, diarized, self.recognizer, self.model_access)

    def embed(self, diarized: DiarizedSegments | None = None) -> EmbeddedArchive:
        """Return the result of `embed_tracks`. Without `diarized`, each recording is embedded whole."""
        return self._embed_tracks(diarized, with_observations=False)[0]

    def observe(self) -> tuple[EmbeddedArchive, np.ndarray]:
        """Return one row for each recording, with its observations, and the rows' segment ids."""
        return self._embed_tracks(None, with_observations=True)

    def embed_available(self, diarized: DiarizedSegments) -> EmbeddedArchive | None:
        """Return `embed(diarized)`, or None if it has no rows. A recording without any is not skipped."""
        embedded = self._replace(skipped=dict.fromkeys(self.manifest, "")).embed(diarized)
        return embedded if embedded.names else None

    def _embed_tracks(
        self, diarized: DiarizedSegments | None, with_observations: bool
    ) -> tuple[EmbeddedArchive, np.ndarray]:
        owners, tracks, batch, observations, errors = embed_tracks(
            self.job,
            self.scan,
            self.segment_ids,
            self.recognizer,
            diarized or DiarizedSegments({}, {}, {}),
            self.model_access,
            with_observations,
        )
        self._skip_recordings(errors)
        entries, recordings = np.unique(owners, return_inverse=True)
        names = list(map(decode_text, self.manifest.table["name"].gather(entries).to_list()))
        archive = EmbeddedArchive(
            names, batch, recordings, tracks, self.recognizer, self.skipped, observations
        )
        return archive, self.segment_ids[owners]

    def _skip_recordings(self, errors: dict[int, BadRecording]) -> None:
        for row in np.flatnonzero(np.isin(self.segment_ids, list(errors))).tolist():
            if (entry := self.manifest.get_record(row)).id not in self.skipped:
                self.skipped[entry.id] = str(errors[int(self.segment_ids[row])])
                log.warning("skipping %s: %s: %s", entry.origin, entry.id, self.skipped[entry.id])


@contextmanager
def start_archive_job(
    job: Job,
    config: Config,
    manifest: Manifest,
    model: tuple[Recognizer, Path] | None,
    skipped: dict[str, str],
) -> Iterator[ArchiveJob]:
    """Scan `manifest`, and yield its job with the recognizer of a `model` file, or else of `config`."""
    table, (segment_ids,) = SegmentTable.from_manifests([manifest])
    job.audio = table
    scan = Scan(table, job.work, job.run_calls)
    with write_log(job.work.with_access(scan.access), job.progress):
        if len(scan.metadata.errors) == len(table):
            first = manifest.get_record(0)
            raise UserError(
                f"none of the {len(manifest):,} recording(s) of the archive can be read, such as "
                f"{first.origin}: {first.id}: {scan.metadata.errors[int(segment_ids[0])]}"
            )
        log_file_warnings(table, scan.metadata.warnings)
        recognizer = (
            model[0]
            if model
            else _create_recognizer(config, derive_traits(table, scan.metadata, [segment_ids]))
        )
        model_access = derive_access([model[1]] if model else [], job.work.url)
        yield ArchiveJob(job, manifest, scan, segment_ids, recognizer, model_access, skipped)


def _create_recognizer(config: Config, traits: Traits) -> Recognizer:
    spec = config.systems[SYSTEM].design(traits)
    for part in spec.parts.values():
        part.extractor.check()
        if spec.needs_background:
            check_background(part, np.zeros(0))
    return build_recognizer(spec, config.folder, config.file.diarization.segmentation)
