"""Diarizing the tests of a workload with `multi_speaker_tests`, or looking their speakers up in the cache."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from rkhs_dask.diarization.speakers import MIN_SPLIT_SECONDS, CountLimits
from rkhs_dask.diarization.tracks import WHOLE_TRACK, list_sides
from rkhs_dask.engine.tasks import Graph, Ref, Task, find_missing_tasks
from rkhs_dask.pipeline.diarize import DiarizedSegments, diarize_segments
from rkhs_dask.pipeline.experiment.speaker_manifests import split_manifest
from rkhs_dask.pipeline.experiment.split_workload import SplitWorkload
from rkhs_dask.pipeline.experiment.workload import Workload
from rkhs_dask.pipeline.job import Job
from rkhs_dask.storage.store import ChecksumError


class DiarizationPlan(NamedTuple):
    """What `plan_split` returns."""

    workload: Workload
    graphs: list[Graph]
    missing_tasks: list[Task]
    is_complete: bool
    """Whether the speakers are cached. If not, `workload` has one for each channel of each test."""


def split_tests(job: Job, workload: Workload) -> Workload:
    """Return `workload` with its tests split by speaker, if its config asks for that."""
    return _split_workload(workload, _diarize_tests(job, workload)) if workload.splits_tests else workload


def plan_split(workload: Workload) -> DiarizationPlan:
    """Return what `split_tests` gives as far as the cache shows it, without running any task."""
    if not workload.splits_tests:
        return DiarizationPlan(workload, [], [], True)
    job = _LookupJob(workload)
    try:
        diarized, is_complete = _diarize_tests(job, workload), True
    except _NotCachedError, ChecksumError:
        diarized, is_complete = DiarizedSegments({}, {}, {}), False
    return DiarizationPlan(_split_workload(workload, diarized), job.graphs, job.missing_tasks, is_complete)


def _diarize_tests(job: Job, workload: Workload) -> DiarizedSegments:
    """Unlike `find_speakers`, this diarizes a short test too if it may be a call."""
    metadata, test_ids = workload.scan.metadata, workload.test_ids
    can_split = (metadata.seconds[test_ids] >= MIN_SPLIT_SECONDS) | (metadata.channel_counts[test_ids] > 1)
    return diarize_segments(job, workload.scan, test_ids[can_split], workload.diarizer, CountLimits())


def _split_workload(workload: Workload, diarized: DiarizedSegments) -> SplitWorkload:
    """A test with one speaker stays whole. A call without any is split by channel, for the systems to try."""
    tracks = {
        key: speakers for key, speakers in diarized.tracks.items() if speakers and len(speakers[0].sample)
    }
    scan, test_ids = workload.scan, workload.test_ids
    channel_counts = scan.metadata.channel_counts
    is_multichannel = (channel_counts[test_ids] > 1) & (scan.table.sources.channels[test_ids] < 0)
    for key in test_ids[is_multichannel].tolist():
        if not (diarized.tracks.get(key) or key in diarized.errors or scan.table.sources[key].mix):
            tracks[key] = list_sides(WHOLE_TRACK, int(channel_counts[key]))
    speakers = {
        name: split_manifest(trial_set.test, workload.segment_ids[f"{name}.test"], tracks)
        for name, trial_set in workload.corpus.sets.items()
    }
    return SplitWorkload(
        workload.config,
        workload.corpus,
        workload.run_calls,
        listed=workload,
        speakers=speakers,
        diarization_errors=diarized.errors,
    )


class _NotCachedError(Exception):
    """A `_LookupJob` would have to run a task on the workers."""


class _LookupJob(Job):
    """A job that records its `graphs` and `missing_tasks`, and changes nothing in the store."""

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload.config, None, quiet=True)
        self.graphs: list[Graph] = []
        self.missing_tasks: list[Task] = []

    @property
    def starts_workers(self) -> bool:
        return False

    def store_entries(self, graph: Graph, targets: Iterable[Ref], is_small: bool = False) -> None:
        self.graphs.append(graph)
        self.missing_tasks += (tasks := find_missing_tasks(targets))
        if any(task.stage.runs != "driver" for task in tasks):
            raise _NotCachedError

    def retry_damaged[Result](self, compute: Callable[[], Result]) -> Result:
        return compute()
