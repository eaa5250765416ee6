"""Running a small job's graph on Dask's local scheduler, in threads of this process."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import dask.threaded

from rkhs_dask.cluster.progress import Progress
from rkhs_dask.engine.dask_graph import Call, DaskGraph, DaskKey
from rkhs_dask.engine.tasks import Task
from rkhs_dask.engine.tracker import TaskTracker
from rkhs_dask.engine.worker_state import JobContext


class LocalExecutor:
    """Runs tasks on `thread_count` threads. It cannot run the stages that iterate."""

    def __init__(self, context: JobContext, progress: Progress, thread_count: int) -> None:
        self._context, self._progress, self._thread_count = context, progress, thread_count

    def run_tasks(self, tasks: Sequence[Task]) -> None:
        """Run `tasks`, which are in dependency order. Raise the first error once no task is running."""
        tracker = TaskTracker(tasks, self._progress)
        tracker.run_driver_tasks(tasks)
        tasks_by_key = (graph := DaskGraph(self._context)).add_tasks(tasks, {})

        def finish_task(key: Any, result: Any, *_: object) -> None:
            if key in tasks_by_key:
                tracker.finish_task(tasks_by_key[key], result)
                tracker.start_ready_stages()
                self._progress.tick()

        tracker.start_ready_stages()
        self._compute(graph, list(tasks_by_key), finish_task)

    def run_calls(self, stage_name: str, calls: Sequence[Call]) -> list[Any]:
        """Return the results of `calls`, in order."""
        keys = (graph := DaskGraph(self._context)).add_bag(stage_name, calls, [()] * len(calls))
        return [result for (result,) in self._compute(graph, keys)]

    def _compute(
        self, graph: DaskGraph, keys: list[DaskKey], on_result: Callable[..., None] | None = None
    ) -> Any:
        with ThreadPoolExecutor(self._thread_count) as pool:
            return dask.threaded.get(
                graph.nodes, keys, pool=pool, callbacks=[(None, None, None, on_result, None)]
            )
