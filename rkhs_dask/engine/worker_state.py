"""What a worker process keeps for a job between tasks: a cache of loaded objects, and a limit on threads."""

import threading
import uuid
from collections import OrderedDict
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from threadpoolctl import threadpool_limits

from rkhs_dask.engine.tasks import Keyed, compute_key

MAX_CACHED_OBJECTS = 5
MAX_CACHED_JOBS = 4
"""Bounds the memory that jobs leave behind if their drivers are killed."""


class WorkerCache:
    """The objects that one job used most recently in this process."""

    def __init__(self) -> None:
        self._lock, self._objects = threading.RLock(), OrderedDict[str, Any]()

    def get[Value](self, key: str, build: Callable[[], Value]) -> Value:
        """Return the object `key`. If it is absent, evict the least recently used one and call `build`."""
        with self._lock:
            if key not in self._objects:
                while len(self._objects) >= MAX_CACHED_OBJECTS:
                    self._objects.popitem(last=False)
                self._objects[key] = build()
            self._objects.move_to_end(key)
            return self._objects[key]


_current_cache = ContextVar[WorkerCache | None]("current_cache", default=None)
_lock, _job_caches, _thread_limits = (
    threading.Lock(),
    OrderedDict[str, WorkerCache](),
    list[threadpool_limits](),
)


class Lazy[Value](Keyed):
    """`function(*args)`, which is expensive to build from entries. A worker builds it once for many tasks."""

    def __init__(self, function: Callable[..., Value], *args: Any) -> None:
        self._function, self._args = function, args
        self.key, self.refs = compute_key(function, args)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"refs": []}

    def build(self) -> Value:
        """Return a new object, without caching it."""
        return self._function(*self._args)

    def get(self) -> Value:
        """Return the object from the cache of the job whose task is running. Outside a task, build it."""
        cache = _current_cache.get()
        return cache.get(self.key, self.build) if cache else self.build()


@dataclass(frozen=True)
class JobContext:
    """Accompanies every call of one job to its worker, which calls `check` first."""

    check: Callable[[], object] = int
    job_id: str = field(default_factory=lambda: uuid.uuid4().hex)

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        """Return `function(*args)`, with the job's cache and with BLAS on one thread.

        Threaded BLAS would oversubscribe the cores, and round differently from one worker to the next.
        """
        self.check()  # a worker receives tasks from the moment that it joins
        with _current_cache.set(self.get_cache()):
            return function(*args)

    def get_cache(self) -> WorkerCache:
        """Return the job's cache in this process."""
        with _lock:
            if not _thread_limits:
                import scipy.linalg  # noqa: F401  (it brings a BLAS of its own)

                _thread_limits.append(threadpool_limits(1))
            cache = _job_caches.setdefault(self.job_id, WorkerCache())
            _job_caches.move_to_end(self.job_id)
            while len(_job_caches) > MAX_CACHED_JOBS:
                _job_caches.popitem(last=False)
            return cache

    def release(self) -> None:
        """Drop the job's cache in this process. After the last job, give BLAS its threads back."""
        with _lock:
            _job_caches.pop(self.job_id, None)
            while _thread_limits and not _job_caches:
                _thread_limits.pop().restore_original_limits()
