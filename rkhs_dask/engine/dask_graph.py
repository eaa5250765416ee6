"""Describing tasks to Dask, as bags and single calls under their stage's name."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from functools import partial
from typing import Any

import dask.bag
from dask import task_spec

from rkhs_dask.engine.tasks import Stage, Task, get_producers
from rkhs_dask.engine.worker_state import JobContext

Call = Callable[[], Any]
DaskKey = tuple[str, int]
Node = task_spec.TaskRef
"""Refers to a task of the same `DaskGraph`. A `Future` is one too, and refers to a submitted task."""


class DaskGraph:
    """One graph of Dask's tasks, which run in `context`. Unlike delayed objects, it grows in linear time."""

    def __init__(self, context: JobContext) -> None:
        self._context = context
        self.nodes: dict[Any, Any] = {}

    def add_calls(
        self, stage_name: str, calls: Sequence[Call], after: Sequence[Sequence[Node]]
    ) -> list[DaskKey]:
        """Add a task for each of `calls`, which starts once its nodes in `after` have ended."""
        name = _create_name(stage_name)
        for index, (call, nodes) in enumerate(zip(calls, after, strict=True)):
            self.nodes[name, index] = task_spec.Task(
                (name, index), _make_call, _OpaqueCall(partial(self._context.run, call)), *nodes
            )
        return [(name, index) for index in range(len(calls))]

    def add_bag(
        self, stage_name: str, calls: Sequence[Call], after: Sequence[Sequence[Node]]
    ) -> list[DaskKey]:
        """As `add_calls`, as a bag with a partition for each call. A partition gives a list of its result."""
        name = _create_name(f"await-{stage_name}")
        partitions: dict[Any, Any] = {
            (name, index): task_spec.Task((name, index), _wrap_call, _OpaqueCall(call), *nodes)
            for index, (call, nodes) in enumerate(zip(calls, after, strict=True))
        }
        bag = dask.bag.Bag(partitions, name, len(calls)).map(_NamedCaller(stage_name, self._context))
        self.nodes.update(bag.__dask_graph__())
        return bag.__dask_keys__()

    def add_tasks(
        self, tasks: Iterable[Task], nodes_by_key: MutableMapping[str, Node]
    ) -> dict[DaskKey, Task]:
        """Add those of `tasks` that workers run, with edges to `nodes_by_key`, which then has theirs too."""
        tasks_by_key: dict[DaskKey, Task] = {}
        for stage, stage_tasks in group_by_stage(tasks).items():
            if add := {"bag": self.add_bag, "task": self.add_calls}.get(stage.runs):
                after = [get_input_nodes(task, nodes_by_key) for task in stage_tasks]
                keys = add(stage.name, [partial(Task.run, task) for task in stage_tasks], after)
                for dask_key, task in zip(keys, stage_tasks, strict=True):
                    tasks_by_key[dask_key] = task
                    nodes_by_key.update(dict.fromkeys(task.keys, Node(dask_key)))
        return tasks_by_key


def _create_name(stage_name: str) -> str:
    """Return a name that Dask shows as `stage_name`, and that no earlier result has."""
    return f"{stage_name}-{uuid.uuid4().hex}"


def get_input_nodes(task: Task, nodes_by_key: Mapping[str, Node]) -> list[Node]:
    """Return the nodes that produce the inputs of `task`."""
    return [nodes_by_key[ref.key] for ref in task.inputs if ref.key in nodes_by_key]


def group_by_stage(tasks: Iterable[Task]) -> dict[Stage, list[Task]]:
    """Group `tasks` by stage, in the order of the data. No task may depend on its own or a later stage."""
    stages = defaultdict(list)
    for task in sorted(tasks, key=lambda task: task.stage.position):
        stages[task.stage].append(task)
    return stages


def split_levels(tasks: Sequence[Task]) -> list[list[Task]]:
    """Group `tasks`, which are in dependency order, by how many iterations precede them.

    Each group can be submitted as one graph.
    """
    depths: dict[Task, int] = {}
    for task in tasks:
        dependencies = (producer for producer in get_producers(task.inputs) if producer in depths)
        depths[task] = max(
            (depths[other] + (other.stage.runs == "iteration") for other in dependencies), default=0
        )
    return [[task for task in tasks if depths[task] == depth] for depth in range(max(depths.values()) + 1)]


class _OpaqueCall:
    """A call whose token is random. Dask would otherwise hash its arguments, and all tasks before those."""

    def __init__(self, call: Call) -> None:
        self._call = call

    def __call__(self) -> Any:
        return self._call()

    def __dask_tokenize__(self) -> str:
        return uuid.uuid4().hex


class _NamedCaller:
    """Makes a call on a worker. Dask names a bag's tasks after `__name__`."""

    def __init__(self, stage_name: str, context: JobContext) -> None:
        self.__name__, self._context = stage_name, context

    def __call__(self, call: Call) -> Any:
        return self._context.run(call)

    def __dask_tokenize__(self) -> str:
        return uuid.uuid4().hex


def _make_call(call: Call, *_: object) -> Any:
    return call()


def _wrap_call(call: Call, *_: object) -> list[Call]:
    return [call]
