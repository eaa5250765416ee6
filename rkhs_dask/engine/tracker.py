"""Following a set of tasks to their end, for the progress display and for their warnings."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from rkhs_dask.cluster.progress import Progress
from rkhs_dask.engine.dask_graph import group_by_stage
from rkhs_dask.engine.tasks import Task, TaskResult, get_producers

log = logging.getLogger("rkhs_dask")


class TaskTracker:
    """Knows which of `tasks` are pending, and reports to `progress`."""

    def __init__(self, tasks: Sequence[Task], progress: Progress) -> None:
        self._progress, self._notes = progress, set[str]()
        self._pending = {stage: set(stage_tasks) for stage, stage_tasks in group_by_stage(tasks).items()}
        audio_seconds: dict[str, list[float]] = defaultdict(list)
        for stage, stage_tasks in self._pending.items():
            audio_seconds[stage.name] += [task.audio_seconds for task in stage_tasks]
        for name, seconds in audio_seconds.items():
            progress.expect(name, len(seconds), sum(seconds))

    def is_pending(self, task: Task) -> bool:
        """Return whether `task` has yet to end."""
        return task in self._pending.get(task.stage, ())

    def finish_task(self, task: Task, result: TaskResult | list[TaskResult] | None) -> None:
        """Record the end of `task`. `result` is in a list for a bag's partition, and None for a failure."""
        self._pending[task.stage].discard(task)
        if result is not None:
            seconds, notes = result[0] if isinstance(result, list) else result
            self._progress.finish(task.stage.name, seconds, task.audio_seconds)
            for note in set(notes) - self._notes:
                self._notes.add(note)
                log.warning(note)

    def start_ready_stages(self) -> None:
        """Start the clock of each stage that has a task whose inputs are all stored."""
        for stage, tasks in self._pending.items():
            if self._progress.stages[stage.name].started is None and any(map(self._is_ready, tasks)):
                self._progress.start(stage.name)

    def run_driver_tasks(self, tasks: Sequence[Task]) -> None:
        """Run those of `tasks` that belong in the driver. They have no inputs."""
        for task in tasks:
            if task.stage.runs == "driver":
                self._progress.start(task.stage.name)
                self.finish_task(task, task.run())

    def _is_ready(self, task: Task) -> bool:
        return not any(map(self.is_pending, get_producers(task.inputs)))
