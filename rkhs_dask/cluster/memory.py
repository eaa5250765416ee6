"""How many workers this machine has the memory for."""

from collections.abc import Callable

import dask.system
import distributed.system
from rich.filesize import decimal

from rkhs_dask.cluster.settings import Cluster

USABLE = 0.95
"""The share of its limit at which Dask restarts a worker."""


def count_workers(
    settings: Cluster, worker_bytes: float, driver_bytes: float, say: Callable[[str], None]
) -> int:
    """Return how many of the workers of `settings` fit in memory. If not all do, `say` gets the reason."""
    requested, total = settings.workers or dask.system.CPU_COUNT, distributed.system.MEMORY_LIMIT
    count = min(requested, max(1, int(USABLE * (total - driver_bytes) / worker_bytes)))
    if count < requested:
        say(
            f"Starting {count} of {requested} workers: each needs about {decimal(int(worker_bytes))} "
            f"of memory, this process {decimal(int(driver_bytes))}, and there is {decimal(total)}"
        )
    return count
