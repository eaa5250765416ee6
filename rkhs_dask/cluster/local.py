"""A cluster on this machine: the scheduler in this process, and the workers under a child, on loopback."""

import json
import logging
import math
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from subprocess import PIPE, Popen
from threading import RLock
from typing import TYPE_CHECKING

from rkhs_dask.cluster.settings import Cluster
from rkhs_dask.errors import UserError

if TYPE_CHECKING:
    from distributed import LocalCluster

WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    # glibc would hand every large temporary back to the system, and fault it in again.
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
}
STRAGGLER_SECONDS = 60
_lock, _unused = RLock(), list[Popen[str]]()


def warm_up(preload: Sequence[str]) -> None:
    """Start the process for the next local cluster's workers, so that it imports `preload` meanwhile."""
    command = [sys.executable, "-P", "-Wignore:resource_tracker", "-m", "rkhs_dask.cluster.nannies", *preload]
    env = os.environ | WORKER_ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    with _lock:
        if not _unused:  # in a session of its own, which the terminal's Ctrl-C does not reach
            _unused.append(Popen(command, stdin=PIPE, text=True, env=env, start_new_session=True))


@contextmanager
def local_cluster(settings: Cluster, preload: Sequence[str] = ()) -> Iterator["LocalCluster"]:
    """Start a scheduler and single-threaded workers behind TLS, and wait for them to join."""
    from dask.system import CPU_COUNT
    from distributed import LocalCluster

    from rkhs_dask.cluster.scheduler import scheduler_options

    with ExitStack() as stack:
        with scheduler_options(settings) as options, _lock:
            warm_up(preload)
            cluster = LocalCluster(
                n_workers=0,
                host="127.0.0.1",
                security=True,
                scheduler_kwargs=options,
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(cluster)
            child = _unused.pop()
            stack.callback(child.communicate, "\n")  # which stops it
        count = settings.workers or CPU_COUNT
        assert child.stdin
        with suppress(BrokenPipeError):
            print(_request(cluster, count, settings.performance_report), file=child.stdin, flush=True)
        _await_workers(cluster, count, child)
        yield cluster


def _await_workers(cluster: "LocalCluster", count: int, child: Popen[str]) -> None:
    """Wait for the first worker as long as it takes, and then a limited time for the rest."""
    deadline = math.inf
    while (joined := len(cluster.scheduler.workers)) < count and time.monotonic() < deadline:
        if child.poll() is not None:
            raise UserError("the workers on this machine could not start")
        if joined:
            deadline = min(deadline, time.monotonic() + STRAGGLER_SECONDS)
        time.sleep(0.02)


def _request(cluster: "LocalCluster", count: int, profile: bool) -> str:
    """Return the line that starts the workers, with the state that may have changed since `warm_up`."""
    import dask.config

    tls = cluster.security.get_tls_config_for_role("worker")
    request = {
        "address": cluster.scheduler_address,
        "keys": {"tls_ca_file": tls["ca_file"], "tls_worker_cert": tls["cert"], "tls_worker_key": tls["key"]},
        "count": count,
        "folder": Path.cwd(),
        "path": sys.path,
        "env": {"PYTHONPATH": ""} | os.environ | WORKER_ENVIRONMENT,  # commands get the user's PYTHONPATH
        "config": {"distributed": dask.config.get("distributed")},
        "profile": profile,
    }
    return json.dumps(request, default=str)
