"""What a run would compute and need. Nothing here decodes audio."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from rkhs_dask.engine.tasks import find_missing_tasks
from rkhs_dask.pipeline.experiment.checks import check_workload
from rkhs_dask.pipeline.experiment.estimates import estimate_disk, estimate_memory
from rkhs_dask.pipeline.experiment.graph import ExperimentGraph
from rkhs_dask.pipeline.experiment.split_tests import plan_split
from rkhs_dask.pipeline.experiment.workload import Workload


@dataclass(frozen=True)
class StagePlan:
    """How many entries a stage has, and how many of them a run would compute."""

    name: str
    tasks: int
    cached: int
    to_compute: int
    """Fewer than those not cached where later stages are cached already."""


@dataclass(frozen=True)
class Plan:
    """What a run would do. Sizes are estimates in bytes, and count pauses as speech."""

    recordings: int
    hours: float
    trials: int
    bad: int
    stages: list[StagePlan]
    disk: float
    worker_memory: float
    driver_memory: float
    keys: frozenset[str]
    """Every entry that serves this config."""
    awaits_diarization: bool = False
    """Whether some tests are still to be diarized. All else then assumes one speaker for each channel."""


def plan_run(workload: Workload) -> Plan:
    """Return the stages of `workload` in the order of the data, and estimates of its needs."""
    check_workload(workload)
    diarization = plan_split(workload)
    experiment = ExperimentGraph(workload := diarization.workload, is_plan=True)
    targets = [*experiment.networks.values(), *experiment.add_frames()]
    targets += experiment.add_scores() if workload.sets else experiment.add_vectors()
    tasks = diarization.missing_tasks + find_missing_tasks(targets)
    missing = Counter(task.stage.name for task in tasks for _ in task.keys)
    entries = {
        key: entry
        for graph in (*diarization.graphs, experiment.graph)
        for key, entry in graph.entries.items()
    }
    keys: dict[str, set[str]] = {}
    for stage, ref in sorted(entries.values(), key=lambda entry: entry[0].position):
        keys.setdefault(stage.name, set()).add(ref.key)
    worker_memory, driver_memory = estimate_memory(workload)
    listed_ids = np.flatnonzero(np.bincount(np.concatenate(list(workload.segment_ids.values()))))
    return Plan(
        recordings=len(listed_ids),
        hours=float(workload.scan.metadata.seconds[listed_ids].sum()) / 3600,
        trials=sum(len(trial_set.trials) for _, trial_set in workload.trial_lists.values()),
        bad=len(experiment.get_errors()),
        stages=[
            StagePlan(name, len(stage_keys), len(stage_keys & workload.store.finished(name)), missing[name])
            for name, stage_keys in keys.items()
        ],
        disk=estimate_disk(workload),
        worker_memory=worker_memory,
        driver_memory=driver_memory,
        keys=frozenset(entries),
        awaits_diarization=not diarization.is_complete,
    )
