"""Units of work. A task's key is the digest of its arguments, so no input can be left out of it."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, NamedTuple

from rkhs_dask.settings import Arrays
from rkhs_dask.storage.keys import digest
from rkhs_dask.storage.permissions import intersect_access
from rkhs_dask.storage.store import Entry, Store


class Stage(NamedTuple):
    """A kind of task. Its name labels the store's directory, the progress line and Dask's tasks."""

    name: str
    position: int
    """Its rank in the order of the data."""
    version: int = 1
    """Raise it when the stage's own code changes its output. Components have versions of their own."""
    runs: Literal["task", "bag", "driver", "iteration"] = "task"
    """As a Dask task; as an element of a Dask bag; in the driver; or in the driver, sending rounds of work
    to the workers through the `Iteration` that is its first argument."""


@dataclass(frozen=True)
class Ref:
    """An entry of the store. Tasks pass these to each other, never arrays in bulk."""

    store: Store
    key: str
    producer: Task | None = field(default=None, compare=False, repr=False)

    def load(self) -> Entry:
        """Read the entry. Raise `ChecksumError` if it does not match its record."""
        return self.store.read(self.key)

    def __reduce__(self) -> tuple[Any, ...]:
        return Ref, (self.store, self.key)  # the graph stays with the driver


class Keyed:
    """A task argument that counts by its `key` alone, wherever its data is stored. It reads `refs`."""

    key: str
    refs: list[Ref]


def load_arrays(*refs: Ref | None) -> Arrays:
    """Read the arrays of all `refs` into one mapping."""
    return {name: array for ref in refs if ref for name, array in ref.load().arrays.items()}


class TaskResult(NamedTuple):
    """What a task tells the driver."""

    seconds: float
    notes: list[str]
    """The `note` attributes of its entries, which are warnings for the user."""


@dataclass(frozen=True, eq=False)
class Task:
    """`function(*args)` returns an entry for each of `keys`, and reads the entries `inputs`."""

    stage: Stage
    store: Store
    keys: Sequence[str]
    function: Callable[..., Entry | list[Entry]]
    args: tuple[Any, ...]
    inputs: Sequence[Ref] = field(default=(), repr=False)
    audio_seconds: float = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return Task, (self.stage, self.store, self.keys, self.function, self.args)

    def run(self, *leading_args: Any) -> TaskResult:
        """Call `function(*leading_args, *args)` and store its entries, unless they are stored already."""
        start = time.perf_counter()
        if all(map(self.store.has, self.keys)):  # Dask repeats a task whose worker has left since
            return TaskResult(0.0, [])
        output = self.function(*leading_args, *self.args)
        entries = output if isinstance(output, list) else [output]
        for key, entry in zip(self.keys, entries, strict=True):
            self.store.write(key, entry)
        notes = [note for entry in entries if (note := entry.attributes.get("note"))]
        return TaskResult(time.perf_counter() - start, notes)


def compute_key(*values: Any) -> tuple[str, list[Ref]]:
    """Return the digest of `values`, and the distinct entries that they refer to."""
    refs: list[Ref] = []

    def describe(value: Any) -> str | None:
        if not isinstance(value, Ref | Keyed):
            return None
        refs.extend([value] if isinstance(value, Ref) else value.refs)
        return value.key

    return digest(values, describe), list(dict.fromkeys(refs))


class Graph:
    """The entries of a job, with the tasks that produce them. The same work always gives the same task."""

    def __init__(self, store: Store, is_plan: bool = False) -> None:
        """With `is_plan`, the graph is only inspected, and none of its tasks will run."""
        self.store, self.is_plan = store, is_plan
        self.entries: dict[str, tuple[Stage, Ref]] = {}
        """By key, every entry that the job may use, whether it is stored or not."""
        self.stale_keys: set[str] = set()
        """Stored entries that must be discarded before any task runs."""
        self.notes: set[str] = set()
        """Warnings from stored entries, whose tasks will not run again to give them."""

    def add_task(self, stage: Stage, function: Callable[..., Entry], *args: Any) -> Ref:
        """Add the task `function(*args)`, and return its entry, which is no more readable than its inputs."""
        name, inputs = compute_key(stage.version, function, args)
        access = intersect_access(ref.store.folder.access for ref in inputs)
        store, key = self.store.with_access(access), self.choose_key(f"{stage.name}/{name}")
        return self.add_entry(stage, Ref(store, key, Task(stage, store, [key], function, args, inputs)))

    def choose_key(self, key: str) -> str:
        """Return `key`; or if that is another user's private entry, one with another second half."""
        while self.store.is_forbidden(key):
            key = key[:-16] + digest(key)[:16]
        return key

    def add_entry(self, stage: Stage, ref: Ref) -> Ref:
        """Add `ref` unless its key is known, and return the graph's entry of that key."""
        return self.entries.setdefault(ref.key, (stage, ref))[1]

    def prepare_store(self) -> None:
        """Discard `stale_keys`, and restrict the stored entries whose sources have become private."""
        while self.stale_keys:
            self.store.discard(self.stale_keys.pop())
        for _, ref in self.entries.values():
            ref.store.restrict(ref.key)


def get_producers(refs: Iterable[Ref]) -> list[Task]:
    """Return the tasks that produce `refs`."""
    return [ref.producer for ref in refs if ref.producer]


def find_missing_tasks(targets: Iterable[Ref]) -> list[Task]:
    """Return the tasks that must run to store `targets`, each after those that it depends on."""
    list_finished = cache(Store.finished)
    visited: set[Task] = set()
    order: list[Task] = []

    def visit(task: Task) -> None:
        if task not in visited:
            visited.add(task)
            if not list_finished(task.store, task.stage.name).issuperset(task.keys):
                for dependency in get_producers(task.inputs):
                    visit(dependency)
                order.append(task)

    for target in get_producers(targets):
        visit(target)
    return order
