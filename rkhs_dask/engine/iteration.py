"""What k-means and EM need from the cluster: data that stays on the workers, and rounds of work on it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from distributed import Future

from rkhs_dask.engine.dask_graph import Call, DaskGraph, Node
from rkhs_dask.engine.submitter import Submitter


class Iteration:
    """The workers, as one task that runs in the driver sees them. Its work starts after the nodes `after`."""

    def __init__(
        self, submitter: Submitter, stage_name: str, after: Sequence[Node], on_round: Callable[[], None]
    ) -> None:
        self._submitter, self._stage_name, self._after, self._on_round = (
            submitter,
            stage_name,
            after,
            on_round,
        )

    def persist(self, calls: Sequence[Call]) -> list[Future]:
        """Make each of `calls` on a worker, and leave its result there. Dask recomputes a lost one."""
        graph = DaskGraph(self._submitter.context)
        return self._submitter.compute(
            graph, graph.add_calls(self._stage_name, calls, [self._after] * len(calls))
        )

    def map(self, function: Callable[..., Any], values: Sequence[Future], *args: Any) -> list[Any]:
        """Return `function(value, *args)` for each of the persisted `values`, in order."""
        self._on_round()
        return self.gather(self._submitter.map(self._stage_name, partial(_apply, function, args), values))

    def gather(self, futures: list[Future]) -> list[Any]:
        """Wait for `futures`, and return their results."""
        return list(self._submitter.client.gather(futures))


def _apply(function: Callable[..., Any], args: tuple[Any, ...], value: Any) -> Any:
    return function(value, *args)
