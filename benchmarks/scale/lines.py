"""The two kinds of line in the table."""

import math
from dataclasses import asdict

from benchmarks.harness.jobs import Job
from benchmarks.harness.report import Record, figure


def job_line(name: str, job: Job, note: str) -> Record:
    finished, (driver, worker) = job.finished, job.planned.values()
    covered = finished.driver_gb <= driver and finished.worker_gb <= worker
    return {
        "measurement": name,
        "value": f"{figure(finished.seconds)} s; {finished.memory}",
        "target": f"within `plan`'s {driver:.2f} and {worker:.2f} GB",
        "result": "met" if covered else "missed",
        "Notes": [note, f"The work folder has {job.files:,} files, of {job.work_gb:.2f} GB."],
        "Data": asdict(finished) | {"eer": job.metrics["eer"]},
    }


def check_line(name: str, value: float, at_least: float = -math.inf, at_most: float = math.inf) -> Record:
    return {
        "measurement": name,
        "value": figure(value),
        "target": f"at most {at_most:g}" if math.isfinite(at_most) else f"at least {at_least:g}",
        "result": "met" if at_least <= value <= at_most else "missed",
    }
