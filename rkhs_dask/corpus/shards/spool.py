"""Temporary chunks of the shards that cannot be read at an offset: remote or compressed ones.

The processes of one user on one machine share a directory of chunks, which the last to exit empties.
It is only a cache: a chunk that is missing is produced again.
"""

import atexit
import getpass
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from rkhs_dask.errors import UserError

CHUNK_BYTES = 1 << 24
"""The part of a shard that is fetched or decompressed at a time, where its format allows."""
MAX_DISK_SHARE = 0.5
"""Of the space that would be free without any chunks. Beyond it, the least recently used are deleted."""
_EVICTION_INTERVAL_BYTES = 1 << 26
_unchecked_bytes = 0


def open_chunk(name: str, fill: Callable[[BinaryIO], object]) -> BinaryIO:
    """Open the chunk `name`. If it is missing, one process writes it with `fill`, and the others wait."""
    path = join_spool() / f"{name}.chunk"
    with suppress(FileNotFoundError):
        os.utime(path)
        return path.open("rb")
    with lock_name(name):
        if not path.exists():
            with write_chunk(name) as file:
                fill(file)
        return path.open("rb")


@contextmanager
def write_chunk(name: str) -> Iterator[BinaryIO]:
    """Yield a file that becomes the chunk `name` if the block ends without an error."""
    global _unchecked_bytes
    directory = join_spool()
    if _unchecked_bytes >= _EVICTION_INTERVAL_BYTES:
        _unchecked_bytes = 0
        evict_chunks(directory)
    draft = directory / f"{uuid4().hex}.partial"
    try:
        with draft.open("xb") as file:
            yield file
            _unchecked_bytes += file.tell()
        draft.replace(directory / f"{name}.chunk")
    finally:
        draft.unlink(missing_ok=True)


def discard_chunk(name: str) -> None:
    """Delete the chunk `name`, if it exists."""
    with suppress(OSError):
        (join_spool() / f"{name}.chunk").unlink()


def lock_name(name: str) -> AbstractContextManager[object]:
    """Return a lock on `name` among the threads and processes of this machine."""
    from filelock import FileLock

    return FileLock(join_spool() / f"{name}.lock")


def evict_chunks(directory: Path) -> None:
    """Delete the least recently used chunks in `directory`, until they are within MAX_DISK_SHARE."""
    chunks = []
    for path in directory.glob("*.chunk"):
        with suppress(FileNotFoundError):
            chunks.append(((status := path.stat()).st_mtime_ns, status.st_size, path))
    used_bytes = sum(size for _, size, _ in chunks)
    limit = MAX_DISK_SHARE * (used_bytes + shutil.disk_usage(directory).free)
    for _, size, path in sorted(chunks)[:-1]:  # the newest may be about to be opened
        if used_bytes <= limit:
            return
        with suppress(OSError):
            path.unlink()
        used_bytes -= size


def join_spool() -> Path:
    """Return the spool directory, whose chunks are kept at least until this process exits."""
    user = os.getuid() if os.name == "posix" else getpass.getuser()
    directory = Path(tempfile.gettempdir(), f"rkhs-dask-shards-{user}")
    if not (marker := directory / f"{os.getpid()}.process").exists():
        directory.mkdir(0o700, exist_ok=True)
        status = directory.lstat()
        if os.name == "posix" and (status.st_uid != user or stat.S_IMODE(status.st_mode) & 0o077):
            raise UserError(f"{directory} is not a private directory of this user; remove it, or set TMPDIR")
        marker.touch()
    _register_cleanup(marker)
    return directory


@cache
def _register_cleanup(marker: Path) -> None:
    atexit.register(_leave_spool, marker)


def _leave_spool(marker: Path) -> None:
    """Remove `marker`. Empty its directory unless another running process has a marker there."""
    with suppress(OSError):
        marker.unlink()
        paths = list(marker.parent.iterdir())
        if not any(path.suffix == ".process" and _outlives_this_process(int(path.stem)) for path in paths):
            for path in paths:
                path.unlink(missing_ok=True)


def _outlives_this_process(pid: int) -> bool:
    """Return whether `pid` is running and is no descendant. Workers are killed, and leave their markers."""
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE and psutil.Process() not in process.parents()
    return False
