"""What stands behind an `Archive`: its manifest, its model, and the jobs that embed and diarize it."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import polars as pl

from rkhs_dask.archive.embedded import EmbeddedArchive
from rkhs_dask.archive.inspection import Inspection
from rkhs_dask.archive.stored_vectors import load_stored_vectors
from rkhs_dask.config.load import Config
from rkhs_dask.corpus.archive import list_archive
from rkhs_dask.corpus.manifests.escapes import unescape_name
from rkhs_dask.corpus.manifests.kaldi import speakers_beside
from rkhs_dask.corpus.records import Source
from rkhs_dask.corpus.shards.discovery import find_shards
from rkhs_dask.corpus.source_columns import decode_text
from rkhs_dask.corpus.source_files import list_metadata_files, list_source_files
from rkhs_dask.corpus.tables import Manifest
from rkhs_dask.corpus.vector_files import is_vector_file, read_ids
from rkhs_dask.errors import UserError
from rkhs_dask.inference.model_format import open_recognizer
from rkhs_dask.inference.recognizer import Recognizer
from rkhs_dask.inference.speaker_store import FileSpeakerStore
from rkhs_dask.pipeline.archive_job import ArchiveJob, get_code_version, start_archive_job
from rkhs_dask.pipeline.job import Job
from rkhs_dask.pipeline.speakers import get_track_source
from rkhs_dask.report.archive.context import ReportContext
from rkhs_dask.storage.folder import Folder
from rkhs_dask.storage.inputs import InputFiles
from rkhs_dask.storage.model_file import ModelFile

if TYPE_CHECKING:
    from distributed import Client

type View = Literal["recordings", "speakers"]
"""The rows of an `EmbeddedArchive`: one for each recording and each side of a call, or one for each speaker
that diarization finds."""


@dataclass(eq=False)
class ArchiveSource:
    """The recordings of `path`. `channel` counts from 0."""

    path: Path | list[str]
    config: Config
    model_file: ModelFile | None
    channel: int | None
    allow_modules: Collection[str]
    client: "Client | None"
    quiet: bool
    columns: list[str] | None = None
    skipped: dict[str, str] = field(default_factory=dict)
    """By name, why a recording was unusable in any job so far."""
    has_run: bool = False
    inspections: dict[bool, Inspection] = field(default_factory=dict)
    """By whether every recording was diarized."""
    _views: dict[View, EmbeddedArchive] = field(default_factory=dict)

    @property
    def is_vector_file(self) -> bool:
        """Whether the source holds the vectors themselves, so that there is nothing to compute."""
        if not (isinstance(self.path, Path) and is_vector_file(self.path)) or self._has_shards:
            return False
        if self.columns:
            raise UserError(f"{self.path} holds vectors, so `columns=` does not apply")
        if self.model_file:
            raise UserError(
                f"{self.path} holds vectors, which a model file cannot embed again; "
                "name the audio as the source, or leave the model file out"
            )
        return True

    @cached_property
    def _has_shards(self) -> bool:
        """A pattern or a URL can end in `.parquet` too."""
        return isinstance(self.path, Path) and bool(find_shards(self.path, Path(self.config.work)))

    def _run_calls(
        self, stage_name: str, calls: Sequence[Callable[[], Any]], cpu_seconds: float
    ) -> list[Any]:
        """A `RunCalls` for the listing, which precedes the job that embeds."""
        with Job(self.config, self.client, self.quiet) as job:
            return job.run_calls(stage_name, calls, cpu_seconds)

    @cached_property
    def manifest(self) -> Manifest:
        """The recordings. It is empty for a vector file."""
        if self.is_vector_file:
            return Manifest.from_entries()
        allow_commands, work = self.config.file.data.allow_commands, Path(self.config.work)
        manifest = list_archive(
            self.path,
            channel=self.channel,
            allow_commands=allow_commands,
            skip=work,
            columns=self.columns,
            run_calls=self._run_calls,
        )
        if not manifest:
            raise UserError(f"{self.path}: holds no recordings")
        return manifest

    @property
    def names(self) -> list[str]:
        """The names of all recordings, usable or not."""
        if self.is_vector_file and isinstance(self.path, Path):
            return list(map(unescape_name, read_ids(self.path)[0]))
        return list(self.manifest)

    @cached_property
    def labels(self) -> dict[str, str]:
        """By recording, the speaker that the source gives it, if it gives any."""
        if self.is_vector_file and isinstance(self.path, Path):
            speakers = speakers_beside(self.path, *read_ids(self.path))
            return {unescape_name(name): unescape_name(speaker) for name, speaker in speakers.items()}
        labelled = self.manifest.table.select("name", "speaker").drop_nulls()
        return {decode_text(name): decode_text(speaker) for name, speaker in labelled.iter_rows() if speaker}

    @cached_property
    def files(self) -> list[str]:
        """The files that hold the audio, or the stored vectors."""
        return [str(self.path)] if self.is_vector_file else list_source_files(self.manifest)

    @cached_property
    def inputs(self) -> InputFiles:
        """The files that no output may replace."""
        metadata_files = list_metadata_files(self.path) if isinstance(self.path, Path) else []
        return InputFiles(
            [*self.files, *metadata_files, *([self.model_file.path] if self.model_file else [])]
        )

    @cached_property
    def model(self) -> Recognizer | None:
        """The recognizer of the model file."""
        segmentation = self.config.file.diarization.segmentation
        return open_recognizer(self.model_file, self.allow_modules, segmentation) if self.model_file else None

    def open_store(self) -> FileSpeakerStore:
        """Return the speakers of the model file."""
        if not (self.model_file and self.model):
            raise UserError("`identify` requires a model file, but `model` is None")
        return FileSpeakerStore(self.model_file, self.model.systems)

    def load_view(self, view: View) -> EmbeddedArchive:
        """Return the embeddings of `view`, computing them on first use. Raise if no recording is usable."""
        if not self._views and self.is_vector_file and isinstance(self.path, Path):
            stored = load_stored_vectors(self.path)
            self._views = {"recordings": stored, "speakers": stored}
            self.skipped, self.has_run = stored.skipped, True
        if view not in self._views:
            (self._views[view],) = run_jobs(
                [self], lambda _, job: job.embed(job.find_speakers() if view == "speakers" else None)
            )
        self.check_usable(len((embedded := self._views[view]).names))
        return embedded

    def check_usable(self, usable_count: int) -> None:
        """Raise `UserError`, with the first cause in `skipped`, if `usable_count` is 0."""
        if not usable_count:
            name, cause = next(iter(self.skipped.items()))
            raise UserError(
                f"none of the {len(self.skipped):,} recording(s) can be used, such as {name}: {cause}"
            )

    def create_report_context(self, recording_count: int) -> ReportContext:
        """Return what a page needs to know about this source."""
        work = Folder(self.config.work)
        return ReportContext(work, self.manifest, recording_count, self.skipped, self.inputs)

    def create_speaker_context(self, archive: EmbeddedArchive) -> ReportContext:
        """Return a context whose manifest also has an entry for each of the several speakers in `archive`."""
        manifest, entries = self.manifest, []
        for row in np.flatnonzero(archive.speaker_counts[archive.recordings] > 1).tolist():
            entry, track = manifest[archive.names[archive.recordings[row]]], archive.tracks[row]
            source = get_track_source(
                entry.source, track._replace(sample=track.turns) if len(track.sample) else track
            )
            entries.append(entry._replace(id=archive.row_names[row], source=source))
        table = pl.concat([manifest.table, Manifest.from_entries(entries).table])
        return self.create_report_context(len(archive.names))._replace(manifest=Manifest(table))

    def find_recording(self, names: list[str], query: str) -> int | None:
        """Return the index in `names` of `query`, which is a name or a path to one of the archive's files."""
        if query not in self.manifest:
            source = Source(os.path.abspath(query), channel=self.channel)  # noqa: PTH100
            query = next(
                (entry.id for entry in self.manifest.iter_entries() if entry.source == source), query
            )
        return names.index(query) if query in names else None


def run_jobs[Result](
    sources: Sequence[ArchiveSource], compute: Callable[[ArchiveSource, ArchiveJob], Result]
) -> list[Result]:
    """Return `compute` for each of `sources` with its job. Sources that can share one cluster do."""
    results = []
    for _, group in groupby(
        sources, lambda source: (source.config.work, source.config.file.cluster, source.client)
    ):
        first, *_ = members = list(group)
        manifests = [source.manifest for source in members]
        job = Job(first.config, first.client, first.quiet)
        job.set_code_version(get_code_version(first.config, first.model))
        with job:
            for source, manifest in zip(members, manifests, strict=True):
                model = (source.model, source.model_file.path) if source.model and source.model_file else None
                with start_archive_job(job, source.config, manifest, model, source.skipped) as archive_job:
                    results.append(compute(source, archive_job))
                source.has_run = True
    return results
