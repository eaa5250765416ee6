"""The Python interface to a whole archive: a method for each of the commands that take one."""

import logging
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rkhs_dask.api.archive_audit import inspect_sources, write_findings_page
from rkhs_dask.api.archive_curation import CurationOptions, CurationResult, curate_archive
from rkhs_dask.api.archive_diarization import diarize_archive
from rkhs_dask.api.archive_source import ArchiveSource
from rkhs_dask.api.turn_output import TurnOutput
from rkhs_dask.api.vector_saving import VectorOutput
from rkhs_dask.archive.audit import audit_archives
from rkhs_dask.archive.findings import Audit
from rkhs_dask.archive.group import group_batch
from rkhs_dask.archive.identify import Identification, identify_speakers
from rkhs_dask.archive.search import Match, search_archive
from rkhs_dask.calibration.decision import check_false_accept
from rkhs_dask.config.load import config_of
from rkhs_dask.corpus.manifests.words import parse_columns
from rkhs_dask.corpus.shards.locations import get_file_location
from rkhs_dask.corpus.utterance_texts import read_utterance_texts
from rkhs_dask.corpus.vector_files import is_vector_file
from rkhs_dask.diarization.speakers import CountLimits
from rkhs_dask.errors import BadRecording, UserError
from rkhs_dask.inference.audio_input import Audio, buffer_recording, get_recording_name, to_channel_index
from rkhs_dask.inference.bulk_enrollment import add_speakers, create_model, group_by_speaker
from rkhs_dask.inference.recognizer import MIN_SPEECH
from rkhs_dask.inference.shared_speaker import select_shared_speaker
from rkhs_dask.inference.track_batch import TrackBatch, embed_speakers
from rkhs_dask.pipeline.archive_job import SYSTEM
from rkhs_dask.report.archive.diarization_page import write_diarization_page
from rkhs_dask.report.archive.group_page import write_group_page
from rkhs_dask.report.archive.search_page import write_search_page
from rkhs_dask.report.text import escape_unprintable
from rkhs_dask.storage.model_file import ModelFile, check_free
from rkhs_dask.turns import Turn

if TYPE_CHECKING:
    from distributed import Client

PathLike = str | os.PathLike[str]
DEFAULT_TOP = 10_000

log = logging.getLogger("rkhs_dask")


class Archive:
    """Recordings without a trial list. They are embedded on Dask on first use, and cached in `work`.

    `source` is a directory of audio, a Kaldi data directory, a manifest, a vector file, Parquet, tar or
    zip shards, or a list of files and directories.
    It is embedded with `network` (by default CAM++) or with the model file `model`.
    `changes` overrides config keys, as in `{"cluster.workers": 4}`; the network is `systems.net`.
    `channel` counts from 1. Unusable recordings are excluded from every result, and listed in `skipped`.
    `columns` names a manifest's columns in order, or some by name, as in `["speaker=client"]`.
    `segmentation` and `allow_modules` are as for `Verifier`.
    """

    def __init__(
        self,
        source: PathLike | Sequence[PathLike],
        *,
        network: PathLike | None = None,
        model: PathLike | None = None,
        segmentation: PathLike | None = None,
        work: PathLike = "work",
        channel: int | None = None,
        columns: str | Sequence[str] | None = None,
        changes: Mapping[str, Any] | None = None,
        client: "Client | None" = None,
        quiet: bool = False,
        allow_modules: Collection[str] = (),
    ) -> None:
        if network is not None and model is not None:
            raise UserError("give a network or a model file, not both: the model file has its own front end")
        system = {"preset": "neural", "network": network}
        tables = {"work": work, "data": {"background": "(an archive)"}, "systems": {SYSTEM: system}}
        config = config_of(
            tables | {"diarization": {"segmentation": segmentation}}, changes or {}, Path.cwd()
        )
        path = Path(source) if isinstance(source, str | os.PathLike) else list(map(str, source))
        model_file = None if model is None else ModelFile(Path(model))
        self._source = ArchiveSource(
            path,
            config,
            model_file,
            to_channel_index(channel),
            allow_modules,
            client,
            quiet,
            parse_columns(columns),
        )
        self._channel, self._groups = channel, dict[str, int]()

    @property
    def recordings(self) -> list[str]:
        """The names of the usable recordings: a file's path, or its id in a list.

        The sides of a stereo call are `NAME#speaker=1` and `NAME#speaker=2`.
        """
        return self._source.load_view("recordings").row_names

    @property
    def vectors(self) -> np.ndarray:
        """The (recordings, size) vectors, in the order of `recordings`. They are not diarized."""
        archive = self._source.load_view("recordings")
        return archive.recognizer.get_vectors(archive.batch)

    @property
    def skipped(self) -> dict[str, str]:
        """By name, why each of the other recordings cannot be used."""
        return self._source.skipped if self._source.has_run else self._source.load_view("recordings").skipped

    @property
    def speakers(self) -> dict[str, str]:
        """By recording, the speaker that the source gives it, if it gives any."""
        return self._source.labels

    @property
    def turns(self) -> dict[str, list[Turn]]:
        """The turns of the recordings with several speakers, as `search`, `group` and `audit` see them."""
        return self._source.load_view("speakers").turns

    def diarize(
        self,
        *,
        num_speakers: int | None = None,
        min_speakers: int | None = None,
        max_speakers: int | None = None,
        link: bool = False,
        false_accept: float | None = None,
        output: PathLike | None = None,
        transcripts: PathLike | None = None,
    ) -> dict[str, list[Turn]]:
        """Return each recording's speaker turns, by name. The speaker counts apply to each recording.

        Speakers who are enrolled in the archive's model file get their names. The others are `speaker_N`
        within a recording, or with `link` they are `person_N` across all. The directory `output` gets an RTTM
        file for each recording, and labelled copies of the files in the directory `transcripts`.
        """
        limits, source = CountLimits.from_options(num_speakers, min_speakers, max_speakers), self._source
        check_false_accept(false_accept)
        if false_accept is not None and not source.model_file:
            raise UserError(
                "`false_accept=` applies to the names of enrolled people, so it needs `model=MODEL`"
            )
        if transcripts and not output:
            raise UserError("`transcripts=` needs `output=`, a directory for the labelled copies")
        if source.is_vector_file:
            raise UserError(f"diarization needs audio, and {source.path} holds vectors")
        transcript_path = Path(transcripts) if transcripts else None
        files = TurnOutput(Path(output), source.manifest, transcript_path, source.inputs) if output else None
        turns = diarize_archive(source, limits, link, false_accept)
        if files:
            files.write(turns)
        return turns

    def save(self, path: PathLike) -> None:
        """Write the vectors to `path`: `X.ark` with `X.scp`, `X.npy` with `X.ids`, or `X.parquet`."""
        output = VectorOutput(Path(path), self._source.inputs)
        names = self.recordings if self._source.is_vector_file else list(self._source.manifest)
        output.check_overwrites(names, self.speakers)  # before embedding, which is slow
        output.write(self.recordings, self.vectors, self.speakers, self._source.files)

    def search(
        self,
        *voice: Audio,
        top: int = DEFAULT_TOP,
        speaker: int | None = None,
        min_speech: float = MIN_SPEECH,
    ) -> list[Match]:
        """Rank the recordings by their speaker who is most like `voice`.

        `voice` is recordings that share one speaker, with `min_speech` seconds of speech; `speaker` is as for
        `Verifier.enroll`. Return the best `top` matches and all further accepted ones, best first, excluding
        `voice` itself.
        """
        if not voice or top < 1:
            raise UserError("a search needs a recording of the voice to look for, and `top` of 1 or more")
        source, voice = self._source, tuple(map(buffer_recording, voice))
        paths = [os.fspath(audio) if isinstance(audio, str | os.PathLike) else "" for audio in voice]
        for path in filter(None, paths):
            if not (
                source.is_vector_file
                or path in source.manifest
                or "://" in path
                or Path(get_file_location(path)).exists()
            ):
                raise BadRecording(f"{path}: no such file")  # before the archive is embedded, which is slow
        archive = source.load_view("speakers")
        indices = [source.find_recording(archive.names, path) if path else None for path in paths]
        clips = [
            self._embed_query(recording, min_speech) if index is None else archive.get_speakers(index)
            for recording, index in zip(voice, indices, strict=True)
        ]
        names = [path or get_recording_name(audio) for path, audio in zip(paths, voice, strict=True)]
        query = select_shared_speaker(archive.recognizer, clips, names, speaker)
        archive.recognizer.check_duration("the voice to look for", query, min_speech)
        return search_archive(archive, query, top, [index for index in indices if index is not None])

    def group(self) -> dict[str, int]:
        """Return a number for each recording's speaker, from 1 for the one with the most recordings.

        A recording with several speakers has a key for each: `NAME#speaker=1` and so on.
        """
        if not self._groups:
            archive = self._source.load_view("speakers")
            self._groups = dict(
                zip(
                    archive.row_names,
                    (group_batch(archive.recognizer, archive.batch) + 1).tolist(),
                    strict=True,
                )
            )
        return dict(self._groups)

    def audit(self, other: "Archive | None" = None) -> Audit:
        """Check labels, measure recordings, and find shared audio, several speakers and leaks into `other`.

        Where an archive has no labels, its groups serve as labels: `group-1` and so on.
        """
        return audit_archives(
            inspect_sources([archive._source for archive in filter(None, [self, other])], True)
        )

    def curate(
        self,
        output_directory: PathLike,
        *,
        splits: Mapping[str, float] | None = None,
        minimum: Mapping[str, float] | None = None,
        maximum: Mapping[str, float] | None = None,
        findings: PathLike | None = None,
        diarize_all: bool = False,
        seed: int = 0,
        rename_utterances: bool = False,
    ) -> CurationResult:
        """Write the source without its faults to `output_directory`, in its own format, and what changed.

        `splits` has each split's share of the recordings, and `minimum` and `maximum` limit measures; all by
        name. `findings` is a table to follow; by default, `findings.csv` in the output if it was edited.
        Without `diarize_all`, only the recordings that may have several speakers are diarized.
        `rename_utterances` lets Kaldi's ids change so that they sort by their new speakers.
        """
        corrections = Path(findings) if findings else None
        options = CurationOptions(
            splits or {}, minimum or {}, maximum or {}, corrections, diarize_all, seed, rename_utterances
        )
        return curate_archive(self._source, Path(output_directory), options)

    def enroll(self, model: PathLike, *, replace: bool = False, min_speech: float = MIN_SPEECH) -> list[str]:
        """Enrol the archive's speakers, and return the names of those that were added.

        If the archive was opened with a network, `model` is a new file, whose calibration allows for these
        speakers. Otherwise it is the archive's own model file, whose speakers stay as they are
        without `replace`.
        """
        if not self._source.model_file:
            check_free(Path(model))
        elif not (Path(model).exists() and Path(model).samefile(self._source.model_file.path)):
            raise UserError(
                f"the recordings are embedded with {self._source.model_file.path}, "
                "so they can only be enrolled there"
            )
        if not self.speakers:
            raise UserError(
                f"{self._source.path}: needs one folder for each speaker, and no recording outside those"
            )
        archive, path = self._source.load_view("speakers"), Path(model)
        if unlabelled := [name for name in archive.names if name not in self.speakers]:
            raise UserError(
                f"{self._source.path}: {len(unlabelled):,} recording(s) have no speaker, "
                f"first {unlabelled[0]}; label or remove them"
            )
        labels = [escape_unprintable(self.speakers[name]) for name in archive.names]
        clips = {name: archive.get_speakers(index) for index, name in enumerate(archive.names)}
        batches, causes = group_by_speaker(archive.recognizer, clips, labels, min_speech)
        archive.skipped.update(causes)
        for speaker in sorted(set(map(escape_unprintable, self.speakers.values())) - set(labels)):
            log.warning("not enrolling %s, who has too little usable speech", speaker)
        if not batches:
            raise UserError("nobody has enough speech of one speaker to be enrolled")
        if self._source.model_file:
            return add_speakers(
                archive.recognizer, self._source.open_store(), batches, replace, self._source.files
            )
        create_model(path, archive.recognizer, batches, self._source.files)
        return list(batches)

    def identify(
        self, *, false_accept: float | None = None, min_speech: float = MIN_SPEECH
    ) -> list[Identification]:
        """Identify each speaker of each recording as one of the model file's speakers, or as none of them.

        `false_accept` is the permitted false-accept rate. A speaker with less than `min_speech` seconds of
        speech gets no decision.
        """
        check_false_accept(false_accept)
        gallery = self._source.open_store().load_gallery()
        return identify_speakers(self._source.load_view("speakers"), gallery, false_accept, min_speech)

    def write_search(self, matches: Sequence[Match], *voice: PathLike) -> str:
        """Write the table and the page of the `matches` for `voice`, and return the page's path."""
        recording_count = len(self._source.load_view("speakers").names)
        return write_search_page(self._source.create_report_context(recording_count), matches, voice)

    def write_groups(self, groups: Mapping[str, int]) -> str:
        """Write the table, the page and the data directory of `groups`, and return the page's path."""
        source = self._source
        texts = read_utterance_texts(source.path, source.manifest, source.columns)
        return write_group_page(
            self._source.create_speaker_context(self._source.load_view("speakers")), groups, texts
        )

    def write_audit(self, audit: Audit, other: "Archive | None" = None) -> str:
        """Write the table and the page of `audit`, and return the page's path. `other` is as for `audit`."""
        sources = [archive._source for archive in filter(None, [self, other])]
        return write_findings_page(sources, inspect_sources(sources, True), audit, "audit")

    def write_diarization(self, turns: Mapping[str, Sequence[Turn]]) -> str:
        """Write the table and the page of `turns`, which `diarize` returns, and return the page's path."""
        return write_diarization_page(self._source.create_report_context(len(turns)), turns)

    def _embed_query(self, recording: Audio, min_speech: float) -> TrackBatch:
        source = self._source
        if (
            source.is_vector_file
            and isinstance(recording, str | os.PathLike)
            and not is_vector_file(Path(recording))
        ):
            raise UserError(
                f"{recording} is not an id in {source.path}, which holds only vectors; "
                "to search with audio, name the audio as the source"
            )
        return embed_speakers(source.load_view("speakers").recognizer, recording, self._channel, min_speech)
