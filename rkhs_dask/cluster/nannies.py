"""The process that runs a local cluster's workers: `python -m rkhs_dask.cluster.nannies [MODULE...]`.

It imports the modules once for all workers, and starts these when it reads a line of JSON from standard
input. Anything more on that input, or its end, stops this process and all that it started.
"""

import asyncio
import json
import logging
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import threading
import traceback
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread
from typing import Any

import psutil

from rkhs_dask.cluster import tls

START_METHOD = "forkserver" if sys.platform == "linux" else "spawn"


def _follow_driver(request: Future[Any], scratch: str) -> None:
    try:
        if line := sys.stdin.readline():
            request.set_result(json.loads(line))
            sys.stdin.read(1)
        # Asked to close, a worker would finish its task. The store ignores a half-written entry.
        for child in psutil.Process().children():
            for process in child.children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
    finally:
        _stop(scratch)


def _stop(scratch: str) -> None:
    threading.excepthook = lambda _: None  # a fork server that is still starting loses its directory
    shutil.rmtree(scratch, ignore_errors=True)
    stop = getattr(os, "killpg", os.kill)  # Windows has no process groups
    stop(os.getpid(), signal.SIGTERM)  # not SIGKILL: the resource tracker is to free the semaphores


async def _serve(preload: list[str], pending: Future[Any]) -> None:
    # The fork server starts with the first process. It must do so before Dask replaces the list of modules.
    multiprocessing.set_forkserver_preload([*preload, "distributed"])
    multiprocessing.set_start_method(START_METHOD)
    first = Thread(target=multiprocessing.Process().start)
    first.start()
    import dask.config
    from distributed import Nanny, Security

    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    first.join()
    request = pending.result()
    os.chdir(request["folder"])
    sys.path[:] = request["path"]
    dask.config.set(request["config"])
    worker = {
        "multiprocessing-method": START_METHOD,
        "memory.pause": False,  # it would never resume; a restart frees its memory
        "profile.enabled": request["profile"],
    }
    dask.config.set({f"distributed.worker.{key}": value for key, value in worker.items()})
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "security": Security(require_encryption=True, **request["keys"]),
        "preload": tls.preloads("worker"),
        "preload_nanny": tls.preloads("nanny"),
        "nthreads": 1,
        "memory_limit": 1 / request["count"],
        "env": request["env"],
        "local_directory": tempfile.gettempdir(),
        "silence_logs": logging.CRITICAL,
    }
    nannies = [Nanny(request["address"], name=number, **options) for number in range(request["count"])]
    await asyncio.gather(*nannies)
    await asyncio.gather(*(nanny.finished() for nanny in nannies))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # the driver may ignore it
    tempfile.tempdir = scratch = tempfile.mkdtemp(prefix="rkhs-dask-")
    pending = Future[Any]()
    Thread(target=_follow_driver, args=(pending, scratch), daemon=True).start()
    try:
        asyncio.run(_serve(sys.argv[1:], pending))
    except Exception:
        traceback.print_exc()
    _stop(scratch)
