"""As many batch jobs as the work can use. Dask's own `Adaptive` never notices that a job has ended."""

import asyncio
import getpass
import logging
import math
import os
import re
import subprocess
import time
from contextlib import suppress
from typing import Any

from distributed.deploy import Adaptive

from rkhs_dask.cluster.settings import Cluster
from rkhs_dask.errors import UserError

IDLE_SECONDS = 60
"""How long a job is kept without work."""
FAILURES = 3
"""The run stops when this many jobs in a row end before a worker joins."""
_LISTINGS = {"slurm": "squeue --all -h -o %i -u", "pbs": "qstat -u", "sge": "qstat -u", "lsf": "bjobs -u"}
_LISTED = re.compile(r"^\s*(\d+)\b(?!.* E\w*qw )", re.MULTILINE)
"""A job's line. SGE keeps one that could not start in its queue for ever, in the state Eqw."""

log = logging.getLogger("rkhs_dask")


class Scaling(Adaptive):
    """Adaptive scaling that replaces ended jobs, and detects jobs that keep failing."""

    cluster: Any

    def __init__(self, cluster: Any, settings: Cluster, **options: Any) -> None:
        self._settings = settings
        self._joined: set[str] = set()
        self._failures, self._refusals = 0, set[str]()
        self._fault: str | None = None
        self._changed = self._asked = time.monotonic()
        # One process of a job cannot be given back alone.
        key = _job_of if settings.cores > 1 else None
        super().__init__(cluster, interval="1s", wait_count=IDLE_SECONDS, worker_key=key, **options)

    def check(self) -> None:
        """Raise if the batch system refuses all jobs, or they keep ending before their workers join."""
        if self._fault:
            raise UserError(self._fault)

    async def target(self) -> int:
        """Return the number of workers wanted, in whole jobs."""
        await self._remove_ended()
        if not self._joined:  # tasks are held back until then, and all jobs should queue meanwhile
            return int(self.maximum)
        return math.ceil(await super().target() / self._settings.cores) * self._settings.cores

    async def _remove_ended(self) -> None:
        """Remove the jobs that have ended from the cluster, so that `Adaptive` submits others."""
        jobs, now = dict(self.cluster.workers), time.monotonic()
        workers = self.cluster.scheduler.workers.values()
        present = {_job_of(worker) if self._settings.cores > 1 else worker.name for worker in workers}
        self._joined |= present
        if present >= jobs.keys():
            self._changed = now
        if present:
            self._failures = 0
        if now - self._asked < min(60, 2 + (now - self._changed) / 10) or present >= jobs.keys():
            return  # the longer jobs have queued, the less often the batch system is asked
        self._asked = now
        absent = {name: job for name, job in jobs.items() if name not in present}
        clusters = {job.remote_cluster for job in absent.values()}
        listed = {cluster: await asyncio.to_thread(self._listed, cluster) for cluster in clusters}
        ended = {
            name: job
            for name, job in absent.items()
            if (ids := listed[job.remote_cluster]) is not None and job.job_id not in ids
        }
        for name, job in ended.items():
            if name not in self._joined:
                self._failed(job, hopeless=all(other.refusal for other in jobs.values()))
        if ended:
            await self.cluster.scale_down(list(ended))

    def _listed(self, cluster: str | None) -> set[str] | None:
        """Return the ids of the user's queued and running jobs, or None if the listing fails."""
        command = [*_LISTINGS[self._settings.kind].split(), getpass.getuser()]
        command += [f"--clusters={cluster}"] if cluster else []
        # A user's defaults for squeue, such as a partition, would hide jobs.
        env = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
        with suppress(OSError, subprocess.TimeoutExpired):
            answer = subprocess.run(
                command, capture_output=True, text=True, errors="replace", timeout=60, env=env
            )
            if answer.returncode == 0 or "No unfinished job" in answer.stderr:
                return set(_LISTED.findall(answer.stdout))
        return None

    def _failed(self, job: Any, hopeless: bool) -> None:
        if job.refusal:
            message = f"{job.submit_command} refused the job: {job.refusal}"
            if hopeless:
                self._fault = message
            elif job.refusal not in self._refusals:  # such as a limit on jobs; those accepted go on
                self._refusals.add(job.refusal)
                log.warning("%s", message)
            return
        self._failures += 1
        if self._failures >= FAILURES:
            try:
                tail = "\n".join(job.log.read_text(errors="replace").splitlines()[-5:])
                found = f"The log {job.log} ends:\n{tail}"
            except OSError:
                found = f"They wrote no log: can the compute nodes write in {job.log.parent}?"
            self._fault = f"jobs keep ending before their workers join. {found}"


def _job_of(worker: Any) -> str:
    return str(worker.name).rpartition("-")[0]
