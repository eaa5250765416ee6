"""Sending a job's work to a Dask client."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import Any
from weakref import WeakSet

import dask
from distributed import Client, Future

from rkhs_dask.engine.dask_graph import DaskGraph, DaskKey
from rkhs_dask.engine.worker_state import JobContext


class Submitter:
    """Sends work to `client` from any thread, until `cancel` is called."""

    def __init__(self, client: Client, context: JobContext) -> None:
        self.client, self.context = client, context
        self._futures: WeakSet[Future] = WeakSet()
        self._lock, self._is_cancelled = threading.Lock(), False

    def compute(self, graph: DaskGraph, keys: list[DaskKey]) -> list[Future]:
        """Give Dask `graph`, and return the futures of its tasks `keys`."""
        # A graph holds the names of the recordings, about 70 bytes each, and never their data.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
            return self._submit(lambda: self.client.get(graph.nodes, keys, sync=False))

    def map(self, stage_name: str, function: Callable[..., Any], values: Sequence[Future]) -> list[Future]:
        """Start `function(value)` on the worker that holds each of `values`, ahead of other work."""
        call = partial(self.context.run, function)
        return self._submit(lambda: self.client.map(call, values, key=stage_name, pure=False, priority=1))

    def cancel(self) -> None:
        """Release all that was submitted, so that Dask drops it, and refuse more."""
        with self._lock:
            self._is_cancelled = True
            for future in list(self._futures):
                future.release()

    def _submit(self, submit: Callable[[], list[Future]]) -> list[Future]:
        with self._lock:
            if self._is_cancelled:
                raise CancelledError
            self._futures.update(futures := submit())
            return futures
