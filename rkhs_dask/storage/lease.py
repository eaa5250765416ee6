"""A lock on a prefix of an object store, or a folder of a file system, that has no locks of its own.

A run writes a claim and then lists all claims, so of two that start together at least one sees the
other. It renews its claim while it works. Ages are taken from the server's clock alone.
"""

import os
import socket
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from rkhs_dask.errors import InUse, UserError

RENEW_SECONDS, LAPSE_SECONDS = 10.0, 120.0
_lost: set[str] = set()


@contextmanager
def held(files: Any, url: str) -> Iterator[None]:
    """Lock the prefix `url` of the fsspec file system `files`. Raise InUse if another run holds it."""
    claim = f"{url}/locks/{uuid.uuid4().hex[:12]}_{os.getpid()}_{socket.gethostname()}"
    ended = threading.Event()
    renewing = threading.Thread(target=_renew, args=(files, url, claim, ended), daemon=True)
    files.pipe_file(claim, b"")
    try:
        renewing.start()
        _clear_others(files, url, claim)
        yield
    finally:
        ended.set()
        renewing.join(RENEW_SECONDS)
        _lost.discard(url)
        with suppress(Exception):  # left behind, it lapses
            files.rm_file(claim)


def check_held(url: str) -> None:
    """Raise if this process has lost its claim on the work folder that `url` is in."""
    for lost in list(_lost):
        if f"{url}/".startswith(f"{lost.rpartition('/')[0]}/"):
            raise UserError(f"this run stalled, and another has taken over {lost}")


def _clear_others(files: Any, url: str, claim: str) -> None:
    now = files.modified(claim)
    for path in files.ls(f"{url}/locks", detail=False):
        name = path.rpartition("/")[2]
        pid, _, host = name.partition("_")[2].partition("_")
        if claim.endswith(name) or not pid.isdigit():
            continue
        with suppress(FileNotFoundError):
            dead = host == socket.gethostname() and not psutil.pid_exists(int(pid))
            if not dead and (now - files.modified(path)).total_seconds() < LAPSE_SECONDS:
                raise InUse(
                    f"another run is using {url} (process {pid} on {host}); wait for it, or set another "
                    f"`work`. If it was killed, its lock lapses within {LAPSE_SECONDS:g} s"
                )
            files.rm_file(path)


def _renew(files: Any, url: str, claim: str, ended: threading.Event) -> None:
    while not ended.wait(RENEW_SECONDS):
        with suppress(Exception):  # each back end has its own errors; the next attempt may get through
            if not files.exists(claim):
                _lost.add(url)
                return
            files.pipe_file(claim, b"")
