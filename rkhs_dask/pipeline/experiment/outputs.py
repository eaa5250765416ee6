"""From a run's scores to what `report/run_files.py` writes."""

import platform
from collections import Counter, defaultdict
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import numpy as np

from rkhs_dask import __version__
from rkhs_dask.calibration.scored import Scored
from rkhs_dask.errors import BadRecording
from rkhs_dask.evaluation.assess import Assessment, assess
from rkhs_dask.pipeline.experiment.workload import Workload
from rkhs_dask.report.facts import RunFacts, RunWarning, Skipped
from rkhs_dask.report.results import Writers
from rkhs_dask.report.run_files import create_run_writers

_LIBRARIES = ("dask", "distributed", "numba", "numpy", "scikit-learn", "scipy", "soundfile", "zarr")


def assess_scores(workload: Workload, scored: Mapping[str, Mapping[str, Scored]]) -> Assessment:
    """Calibrate, fuse and measure `scored`, which is by system and trial list."""
    file = workload.config.file
    return assess(
        workload.keys,
        scored,
        copies={budget.name: trials.description for budget, trials in workload.calibration_trials.items()},
        fusions={name: fusion.systems for name, fusion in file.fusions.items()},
        criteria=file.cost.criteria,
        speakers={
            name: trials.speakers
            for lists in workload.trial_rows.values()
            for name, trials in lists.items()
            if trials.speakers
        },
    )


def list_skipped(workload: Workload, errors: Mapping[str, Mapping[int, BadRecording]]) -> list[Skipped]:
    """Return each bad recording as its manifests name it. `errors` is by system and segment id."""
    systems: dict[tuple[str, str, str, int], list[str]] = defaultdict(list)
    for system, system_errors in errors.items():
        lost_counts = _count_lost_trials(workload, list(system_errors)) if system_errors else Counter()
        for segment_id, entry in sorted(
            workload.find_entries(system_errors), key=lambda pair: (pair[1].id, pair[1].origin)
        ):
            systems[entry.id, entry.origin, str(system_errors[segment_id]), lost_counts[entry.origin]].append(
                system
            )
    return [Skipped(*fields, names) for fields, names in systems.items()]


def _count_lost_trials(workload: Workload, bad_ids: list[int]) -> Counter[str]:
    """Count, by the origin of a bad entry, its trials as a test, and those of models left without any."""
    counts = Counter[str]()
    for name, trial_set in workload.trial_lists.values():
        test_counts = np.bincount(
            trial_set.test_ids[trial_set.trials.test.codes], minlength=len(trial_set.test)
        )
        for entry_id in np.flatnonzero(np.isin(workload.segment_ids[f"{name}.test"], bad_ids)).tolist():
            counts[trial_set.test.get_record(entry_id).origin] += int(test_counts[entry_id])
        model_counts = np.bincount(
            trial_set.model_ids[trial_set.trials.model.codes], minlength=len(trial_set.models)
        )
        model_ids, entry_ids = (
            trial_set.models.enrollments[column].to_numpy() for column in ("model_id", "entry_id")
        )
        is_good = ~np.isin(workload.segment_ids[f"{name}.enroll"][entry_ids], bad_ids)
        for index in np.flatnonzero(np.bincount(model_ids, is_good)[model_ids] == 0).tolist():
            counts[trial_set.enroll.get_record(int(entry_ids[index])).origin] += int(
                model_counts[model_ids[index]]
            )
    return counts


def create_writers(
    workload: Workload,
    assessment: Assessment,
    skipped: list[Skipped],
    seconds: dict[str, float],
    warnings: list[RunWarning],
) -> Writers:
    """Return a writer for each result file. `seconds` is the work of each stage."""
    config, sweeps = workload.config, dict[str, dict[str, Any]]()
    for system in config.systems.values():
        if system.swept:
            sweeps.setdefault(system.family, {})[system.name] = system.swept
    settings = {name: spec.settings_read() for name, spec in workload.specs.items()}
    settings = {name: parts["main"] if list(parts) == ["main"] else parts for name, parts in settings.items()}
    versions = {"rkhs-dask": __version__, "python": platform.python_version()} | {
        name: version(name) for name in _LIBRARIES
    }
    facts = RunFacts(config.text, settings, sweeps, skipped, seconds, versions, warnings, workload.sets)
    return create_run_writers(assessment, workload.keys, facts, dict(config.file.submission or {}))
