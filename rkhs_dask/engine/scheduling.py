"""Choosing where work runs: in this process if it is small, and otherwise on the cluster."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rkhs_dask.cluster.progress import Progress
from rkhs_dask.engine.tasks import Ref, find_missing_tasks
from rkhs_dask.engine.worker_state import JobContext

if TYPE_CHECKING:
    from rkhs_dask.cluster.watchdog import Watchdog
    from rkhs_dask.engine.cluster_executor import ClusterExecutor
    from rkhs_dask.engine.local_executor import LocalExecutor

RunCalls = Callable[[str, Sequence[Callable[[], Any]], float], list[Any]]
"""Takes a stage's name, calls, and their estimated CPU seconds in total. Returns their results in order."""
MAX_LOCAL_CALL_SECONDS = 2.0
"""Starting or reaching a cluster takes about as long."""


def run_in_process(stage_name: str, calls: Sequence[Callable[[], Any]], _cpu_seconds: float = 0) -> list[Any]:
    """A `RunCalls` that never uses a cluster."""
    if len(calls) < 2:  # nothing to schedule, and Dask is slow to import
        return [call() for call in calls]
    scheduler = Scheduler(JobContext(), Progress(quiet=True))
    try:
        return scheduler.create_local_executor().run_calls(stage_name, calls)
    finally:
        scheduler.close()


class Scheduler:
    """Runs one job's work. `connect` starts or joins the cluster when there first is work for it."""

    def __init__(
        self,
        context: JobContext,
        progress: Progress,
        connect: Callable[[], Watchdog] | None = None,
        thread_count: int | None = None,
    ) -> None:
        self._context, self._progress, self._connect = context, progress, connect
        self._thread_count = thread_count or os.process_cpu_count() or 1
        self._cluster_executor: ClusterExecutor | None = None

    def store_entries(self, targets: Iterable[Ref], is_small: bool = False) -> None:
        """Run the tasks that `targets` lack. With `is_small`, do so in this process if possible."""
        if tasks := find_missing_tasks(targets):
            kinds = {task.stage.runs for task in tasks}
            is_local = kinds == {"driver"} or (
                is_small and not self._cluster_executor and "iteration" not in kinds
            )
            (self.create_local_executor() if is_local else self._get_cluster_executor()).run_tasks(tasks)

    def run_calls(self, stage_name: str, calls: Sequence[Callable[[], Any]], cpu_seconds: float) -> list[Any]:
        """A `RunCalls` that uses the cluster where `cpu_seconds` makes that worthwhile."""
        if cpu_seconds <= MAX_LOCAL_CALL_SECONDS or len(calls) < 2:
            return run_in_process(stage_name, calls)
        return self._get_cluster_executor().run_calls(stage_name, calls)

    def create_local_executor(self) -> LocalExecutor:
        """Return an executor for threads of this process."""
        from rkhs_dask.engine.local_executor import LocalExecutor

        return LocalExecutor(self._context, self._progress, self._thread_count)

    def close(self) -> None:
        """Cancel the job's tasks, and drop its state in this process. Later work connects again."""
        if self._cluster_executor:
            self._cluster_executor.close()
            self._cluster_executor = None
        self._context.release()

    def _get_cluster_executor(self) -> ClusterExecutor:
        if not self._cluster_executor:
            assert self._connect
            watchdog = self._connect()
            from rkhs_dask.engine.cluster_executor import ClusterExecutor

            self._cluster_executor = ClusterExecutor(self._context, self._progress, watchdog)
        return self._cluster_executor
