"""Running a job's graph on a Dask cluster. Dask schedules the tasks; this only submits and watches."""

import contextvars
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from distributed import Future, KilledWorker, as_completed
from distributed.client import ClosedClientError
from distributed.comm import CommClosedError

from rkhs_dask.cluster.progress import Progress
from rkhs_dask.cluster.watchdog import KEPT, LOST, MORE_MEMORY, Watchdog
from rkhs_dask.engine import dask_graph
from rkhs_dask.engine.iteration import Iteration
from rkhs_dask.engine.submitter import Submitter
from rkhs_dask.engine.tasks import Task
from rkhs_dask.engine.tracker import TaskTracker
from rkhs_dask.engine.worker_state import JobContext
from rkhs_dask.errors import UserError
from rkhs_dask.storage.store import ChecksumError

MAX_CONCURRENT_ITERATIONS = 4
"""Each keeps its sample of frames in the workers' memory."""
POLL_SECONDS, WATCHDOG_SECONDS = 0.02, 1.0


class ClusterExecutor:
    """Runs tasks through the client that `watchdog` watches."""

    def __init__(self, context: JobContext, progress: Progress, watchdog: Watchdog) -> None:
        self._context, self._progress, self._watchdog = context, progress, watchdog
        self._submitter = Submitter(watchdog.client, context)
        self._completed = as_completed(loop=watchdog.client.loop, with_results=True, raise_errors=False)
        self._nodes: dict[str, dask_graph.Node] = {}
        """By the key of the entry that each produces. They are kept, so that later tasks have edges."""
        self._futures: dict[Future, Task] = {}
        self._iteration_results: SimpleQueue[tuple[Task, Any]] = SimpleQueue()
        self._checksum_errors: list[ChecksumError] = []
        self._last_check = time.monotonic()

    def run_tasks(self, tasks: Sequence[Task]) -> None:
        """Run `tasks`, which are in dependency order. A `ChecksumError` is raised once no task is running."""
        tracker, self._checksum_errors = TaskTracker(tasks, self._progress), []
        with self._cancel_on_error():
            for level in dask_graph.split_levels(tasks):
                tracker.run_driver_tasks(level)
                self._submit(level)
                self._run_iterations([task for task in level if task.stage.runs == "iteration"], tracker)
                if self._checksum_errors:
                    break
            while self._futures:
                self._collect_results(tracker)
        if self._checksum_errors:
            self._nodes.clear()
            raise self._checksum_errors[0]

    def run_calls(self, stage_name: str, calls: Sequence[dask_graph.Call]) -> list[Any]:
        """Return the results of `calls`, in order."""
        self._progress.expect(stage_name, len(calls))
        self._progress.start(stage_name)
        with self._cancel_on_error():
            graph = dask_graph.DaskGraph(self._context)
            futures = self._submitter.compute(graph, graph.add_bag(stage_name, calls, [()] * len(calls)))
            for future in futures:
                while not future.done():
                    time.sleep(POLL_SECONDS)
                    self._check_cluster()
                if future.status == "error":
                    raise _explain_error(future.exception(), stage_name)
                self._progress.finish(stage_name, 0, 0)
            return [result for (result,) in self._submitter.client.gather(futures)]

    def close(self) -> None:
        """Leave none of the job's tasks on the scheduler."""
        self._submitter.cancel()

    def _submit(self, tasks: list[Task]) -> None:
        graph = dask_graph.DaskGraph(self._context)
        if tasks_by_key := graph.add_tasks(tasks, self._nodes):
            futures = dict(
                zip(self._submitter.compute(graph, list(tasks_by_key)), tasks_by_key.values(), strict=True)
            )
            self._nodes |= {key: future for future, task in futures.items() for key in task.keys}
            self._futures |= futures
            self._completed.update(list(futures))

    def _run_iterations(self, tasks: list[Task], tracker: TaskTracker) -> None:
        """Run each of `tasks` in a thread, a few at a time, and return when all have ended."""
        tracker.start_ready_stages()
        started_count = 0
        while any(map(tracker.is_pending, tasks)):
            running_count = sum(map(tracker.is_pending, tasks[:started_count]))
            for task in tasks[started_count:][: MAX_CONCURRENT_ITERATIONS - running_count]:
                self._start_iteration(task)
                started_count += 1
            self._collect_results(tracker)

    def _start_iteration(self, task: Task) -> None:
        name, after = task.stage.name, dask_graph.get_input_nodes(task, self._nodes)
        iteration = Iteration(self._submitter, name, after, partial(self._progress.round, name))
        self._nodes |= dict.fromkeys(task.keys, *iteration.persist([int]))  # for the edges to later tasks

        def run_task() -> None:
            try:
                self._iteration_results.put((task, task.run(iteration)))
            except BaseException as error:
                self._iteration_results.put((task, error))

        threading.Thread(target=run_task, daemon=True, context=contextvars.copy_context()).start()

    def _collect_results(self, tracker: TaskTracker) -> None:
        """Record the tasks that have ended, waiting up to POLL_SECONDS if there are none."""
        results = [
            (self._futures.pop(future), result[1] if future.status == "error" else result)
            for future, result in self._completed.next_batch(block=False)
        ]
        with suppress(Empty):
            results.append(self._iteration_results.get(timeout=0 if results else POLL_SECONDS))
        for task, result in results:
            if isinstance(result, ChecksumError):
                # The other tasks end first, or a second attempt would write beside them.
                self._checksum_errors.append(result)
            elif isinstance(result, BaseException):
                self._watchdog.check()  # a new worker that is unfit may be the better explanation
                raise _explain_error(result, task.stage.name)
            tracker.finish_task(task, None if isinstance(result, ChecksumError) else result)
        if results:
            tracker.start_ready_stages()
        self._check_cluster()

    def _check_cluster(self) -> None:
        if time.monotonic() - self._last_check >= WATCHDOG_SECONDS:
            self._watchdog.check()
            self._progress.tick()
            self._last_check = time.monotonic()

    @contextmanager
    def _cancel_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._submitter.cancel()
            if isinstance(error, CancelledError | ClosedClientError | CommClosedError):
                raise UserError(LOST) from None
            raise


def _explain_error(error: BaseException, stage_name: str) -> BaseException:
    if not isinstance(error, KilledWorker):
        return error
    return UserError(
        f"workers died again and again in the stage {stage_name}, most likely out of memory (the last was "
        f"{error.last_worker.address}; one without rkhs-dask dies too). {MORE_MEMORY}. {KEPT}"
    )
