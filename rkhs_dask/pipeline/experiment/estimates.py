"""Estimates of the memory and the disk that a job needs, in bytes. They count pauses as speech."""

import numpy as np

from rkhs_dask.backends.svm import SHARED_GRAM_LIMIT
from rkhs_dask.config.system_spec import SystemSpec
from rkhs_dask.pipeline.experiment.workload import Workload
from rkhs_dask.pipeline.memory import (
    DRIVER_BYTES,
    DRIVER_BYTES_PER_ROW,
    DRIVER_BYTES_PER_TRIAL,
    NETWORK_COPIES,
    WORKER_BYTES_PER_ROW,
    estimate_decoding,
)
from rkhs_dask.pipeline.stages.frames import count_expected_frames
from rkhs_dask.pipeline.stages.projection import MAX_NAP_ROWS
from rkhs_dask.pipeline.stages.scores import TEST_BLOCK_BYTES


def estimate_memory(workload: Workload) -> tuple[float, float]:
    """Return the bytes that each worker needs at most for `workload`, and those that the driver needs."""
    rows, trial_count = (
        workload.layout.rows,
        sum(len(trial_set.trials) for trial_set in workload.sets.values()),
    )
    networks = NETWORK_COPIES * sum(map(len, workload.network_loader.contents.values()))
    worker = (
        networks + WORKER_BYTES_PER_ROW * len(rows) + estimate_decoding(workload.required_rows, rows.seconds)
    )
    driver = (
        networks
        + DRIVER_BYTES_PER_ROW * len(rows)
        + trial_count * (DRIVER_BYTES_PER_TRIAL + 16 * len(workload.specs))
    )
    system = max(_estimate_system(workload, spec) for spec in workload.specs.values())
    in_process = system * workload.traits.short_embeddings  # a small run has no workers
    return worker + system, DRIVER_BYTES + driver + in_process


def estimate_disk(workload: Workload) -> float:
    """Return the bytes of the frames, vectors, speaker models and scores of `workload`."""
    rows = workload.layout.rows
    disk = sum(
        extractor.frame_bytes * count_expected_frames(extractor, rows.seconds).sum()
        for extractor in workload.required_rows
    )
    for name, spec in workload.specs.items():
        model_count = sum(len(trials.model_genders) for trials in workload.trial_rows[name].values())
        disk += len(rows) * sum(
            np.dtype(part.mapping.vector_type).itemsize * part.size for part in spec.mapped_parts
        )
        disk += 4 * spec.size() * (model_count + min(len(workload.layout.background), spec.norm.cohort))
        disk += 90 * sum(len(trial_set.trials) for trial_set in workload.sets.values())
    return float(disk)


def _estimate_system(workload: Workload, spec: SystemSpec) -> float:
    """What a worker keeps of the system, with the larger of fitting it and scoring a block of tests."""
    size, background = spec.size(), len(workload.layout.get_background_rows(spec.background.augment))
    fitted_count = min(background + min(background, spec.background.degraded), spec.backend.background_limit)
    # A whitened back end, the one that is `compact`, works with several float64 matrices of that size.
    gram = min(fitted_count, SHARED_GRAM_LIMIT) ** 2 * (2 if spec.backend.compact else 1)
    resident = sum(part.mapping.memory() for part in spec.mapped_parts) + 6 * size * fitted_count + 16 * gram
    if spec.norm.sides:
        cohort = min(background, spec.norm.cohort)
        resident += (0 if spec.compact else 12) * size * cohort + 16_000 * cohort
    fitting = 6 * size * fitted_count + 24 * gram
    if any(part.projection.nap for part in spec.mapped_parts):
        fitting += 16 * size * min(background, MAX_NAP_ROWS)
    test_count = max(
        (len(trials.test_rows) for lists in workload.trial_rows.values() for trials in lists.values()),
        default=0,
    )
    blocks = 16 * size * min(len(workload.layout.rows), workload.layout.shards.group_size)
    return resident + max(fitting, blocks + min(2.4 * size * test_count, 1.2 * TEST_BLOCK_BYTES))
