"""Reading an experiment's lists, and the checks on them that come before any decoding."""

from pathlib import Path

import numpy as np

from rkhs_dask.config.load import Config
from rkhs_dask.config.presets import Traits
from rkhs_dask.corpus.audio.files import is_url
from rkhs_dask.corpus.load import SetPaths, inspect_corpus
from rkhs_dask.corpus.manifests.submission import check_submission
from rkhs_dask.corpus.manifests.validation import ValidationErrors
from rkhs_dask.corpus.tables import Corpus
from rkhs_dask.errors import BadRecording, UserError
from rkhs_dask.evaluation.key import check_partitions
from rkhs_dask.pipeline.experiment.background import check_background
from rkhs_dask.pipeline.experiment.workload import Workload
from rkhs_dask.pipeline.stages.frames import count_expected_frames


def read_corpus(config: Config) -> tuple[Corpus, list[str]]:
    """Return what can be read of the lists that `config` names, and every problem."""

    def resolve(location: str) -> Path:
        return Path(location) if is_url(location) else config.path(location)  # shards can be remote

    data = config.file.data
    sets = {
        name: SetPaths(
            resolve(paths.enroll),
            resolve(paths.test),
            resolve(paths.trials) if paths.trials else None,
            paths.columns,
        )
        for name, paths in (("dev", data.dev), ("eval", data.eval))
        if paths
    }
    extractors = (
        extractor for table in config.systems.values() for extractor in table.design(Traits()).extractors
    )
    return inspect_corpus(
        list(map(resolve, data.background)),
        sets,
        adaptation=resolve(data.adaptation) if data.adaptation else None,
        allow_commands=data.allow_commands,
        allow_shared_speaker_ids=data.allow_shared_speaker_ids,
        with_features=not all(extractor.reads_audio for extractor in extractors),
    )


def list_config_problems(workload: Workload) -> list[str]:
    """Return what keeps the lists from serving the config's fusions, cost, submission and diarization."""
    file, errors = workload.config.file, ValidationErrors()
    if (file.fusions or file.submission) and (reason := workload.uncalibrated_reason):
        errors.note(f"fusions and submissions need both target and nontarget trials in dev, where {reason}")
    if workload.splits_tests and workload.scan.table.is_precomputed.any():
        errors.note(
            "multi_speaker_tests diarizes audio, and cannot split precomputed features or embeddings; "
            "give every system audio alone, or set multi_speaker_tests = false"
        )
    for trial_set in workload.sets.values() if file.submission else []:
        with errors.catching():
            check_submission(trial_set, **dict(file.submission or {}))
    with errors.catching():
        if file.cost.partitions and workload.sets:
            check_partitions(file.cost.partitions, list(workload.keys.values()))
    return errors.lines()


def get_header_errors(workload: Workload) -> dict[int, BadRecording]:
    """Return, by segment id, the error in the header of a segment or else in that of its matrix."""
    errors, matrix_ids = workload.scan.metadata.errors, workload.scan.table.matrix_ids
    with_bad_matrix = np.flatnonzero(np.isin(matrix_ids, list(errors))).tolist()
    return {segment_id: errors[int(matrix_ids[segment_id])] for segment_id in with_bad_matrix} | errors


def check_workload(workload: Workload) -> None:
    """Raise now what the headers already show that the stages would raise."""
    errors = get_header_errors(workload)
    for name, segment_ids in workload.segment_ids.items():
        if errors and len(segment_ids) and np.isin(segment_ids, list(errors)).all():
            first = workload.corpus.manifests[name].get_record(0)
            raise UserError(
                f"none of the {len(segment_ids):,} recording(s) of {name} can be read, such as "
                f"{first.origin}: {first.id}: {errors[int(segment_ids[0])]}"
            )
    check_systems(workload)


def check_systems(workload: Workload) -> None:
    """Raise for settings that cannot work, or a background that is too small for them."""
    for spec in workload.specs.values():
        spec.size()
        for part in spec.parts.values():
            part.extractor.check()
            if spec.needs_background:
                seconds = workload.layout.rows.seconds[workload.layout.background]
                check_background(part, count_expected_frames(part.extractor, seconds))
