"""Stopping a run whose scheduler or workers are gone, where Dask would wait for ever."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from rich.filesize import decimal

from rkhs_dask.cluster.connect import Connection
from rkhs_dask.errors import UserError

ANSWER_SECONDS = 60
PAUSE_SECONDS = 60
MORE_MEMORY = "Give each worker more memory, or use fewer workers; `rkhs-dask plan` estimates the need"
KEPT = "Finished work is kept; run again to resume"
LOST = f"the scheduler was lost, or it cancelled the tasks. {KEPT}"


class Watchdog:
    """Watch a cluster, and raise after `timeout` seconds without workers. Notices go to `say`."""

    def __init__(self, connection: Connection, timeout: float, say: Callable[[str], None]) -> None:
        self.client, self._check_cluster = connection.client, connection.check
        self._timeout, self._say = timeout, say
        self.admit: Callable[[list[str]], list[str]] = list
        """Check new workers by address. Raise if one is unfit; return those that passed."""
        self._admitted: set[str] = set()
        self._staffed, self._remind_after = time.monotonic(), 2.0
        self._stalled_since: float | None = None
        self.workers = 0

    def await_workers(self, count: int) -> None:
        """Wait until `count` workers have joined."""
        if self.check(count):
            return
        demand = self.client.submit(int, key="waiting", pure=False)  # an adaptive cluster needs a reason
        try:
            while not self.check(count):
                time.sleep(0.2)
        finally:
            demand.release()

    def check(self, count: int = 1) -> bool:
        """Return whether at least `count` workers have joined. Raise if the run cannot go on."""
        if self._check_cluster:
            self._check_cluster()
        workers = self._worker_states()
        if new := sorted(workers.keys() - self._admitted):
            self._admitted.update(self.admit(new))
        self.workers = len(workers)
        self._check_paused(_stalling(list(workers.values())))
        if self.workers >= count:
            self._staffed, self._remind_after = time.monotonic(), 2.0
            return True
        waited = time.monotonic() - self._staffed
        state = f"only {self.workers} of {count} workers" if self.workers else "no workers"
        limit = f"{self._timeout:g} s (`cluster.wait`)"
        if waited > self._timeout:
            raise UserError(f"{state} for {limit}. {KEPT}")
        if waited > self._remind_after:
            self._remind_after = waited + max(20, min(waited, 600))
            self._say(f"Waiting: {state} for {waited:.0f} s; giving up at {limit}")
        return False

    def _check_paused(self, paused: list[dict[str, Any]]) -> None:
        """Raise if the run has long been held up by workers that Dask paused for lack of memory."""
        if not paused:
            self._stalled_since = None
            return
        limit = min(self._timeout, PAUSE_SECONDS)
        state = f"{len(paused)} of {self.workers} workers are paused for lack of memory"
        if self._stalled_since is None:
            self._stalled_since = time.monotonic()
            self._say(f"Waiting: {state}; giving up in {limit:g} s")
        elif time.monotonic() - self._stalled_since > limit:
            used, allowed = paused[0]["metrics"].get("memory", 0), paused[0]["memory_limit"] or 0
            raise UserError(
                f"{state}, and no task has run for {limit:g} s (one uses {decimal(used)} of "
                f"{decimal(allowed)}). {MORE_MEMORY}. {KEPT}"
            )

    def _worker_states(self) -> dict[str, dict[str, Any]]:
        """Ask the scheduler. `Client.scheduler_info` has no timeout, and hides a lost connection."""
        if self.client.status == "running" and (scheduler := self.client.scheduler) is not None:
            with suppress(OSError, RuntimeError):
                answer = self.client.sync(scheduler.identity, n_workers=-1, callback_timeout=ANSWER_SECONDS)
                return answer["workers"]
        raise UserError(LOST)


def _stalling(workers: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the paused workers if no task runs, and they are all the workers or have tasks waiting."""
    paused = [worker for worker in workers if worker["status"] == "paused"]
    if _has_tasks(workers, "executing", "long-running"):
        return []
    return paused if len(paused) == len(workers) or _has_tasks(paused, "ready", "waiting") else []


def _has_tasks(workers: list[dict[str, Any]], *states: str) -> bool:
    return any(worker["metrics"].get("task_counts", {}).get(state) for worker in workers for state in states)
