"""What the schedulers that a run starts have in common."""

import signal
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import current_thread, main_thread
from typing import Any

import dask.config

from rkhs_dask.cluster import tls
from rkhs_dask.cluster.settings import Cluster
from rkhs_dask.errors import STOP_SIGNALS


@contextmanager
def scheduler_options(settings: Cluster) -> Iterator[dict[str, Any]]:
    """Yield the options of a scheduler, and configure Dask for one that is started in the block."""
    config = {
        "distributed.scheduler.work-stealing-interval": "100ms",
        # Dask blames a worker's death on every task that was queued on it, and gives up at the fourth.
        "distributed.scheduler.allowed-failures": 12,
        "distributed.worker.profile.enabled": settings.performance_report,
    }
    with signals_deferred(), dask.config.set(config), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Port \d+ is already in use")  # Dask then takes a free one
        yield {
            "dashboard": True,
            "dashboard_address": f"127.0.0.1:{settings.dashboard_port}",
            "preload": tls.preloads("scheduler"),
        }


@contextmanager
def signals_deferred() -> Iterator[None]:
    """Hold back stop signals until the block ends: a half-started cluster or client cannot be closed."""
    with ExitStack() as caught, ExitStack() as restore:
        for number in STOP_SIGNALS:
            if callable(before := signal.getsignal(number)) and current_thread() is main_thread():
                signal.signal(number, lambda number, _: caught.callback(signal.raise_signal, number))
                restore.callback(signal.signal, number, before)
        yield
