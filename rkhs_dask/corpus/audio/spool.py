"""Temporary copies of audio that is too costly to produce again for each of its segments."""

import errno
import io
import os
import tempfile
import threading
import weakref
from collections.abc import Buffer, Callable, Hashable
from typing import Any, BinaryIO


class Spool:
    """A nameless temporary file: it takes no memory, and vanishes even if the process is killed."""

    def __init__(self, fill: Callable[[BinaryIO], None]) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115 (closed when the last reader lets go)
        weakref.finalize(self, self.file.close)
        self.lock = threading.Lock()
        fill(self.file)
        self.file.flush()
        self.size = os.fstat(self.file.fileno()).st_size
        """The file's length in bytes."""

    def open(self) -> BinaryIO:
        """Open a reader with its own position, so that threads can share the spool."""
        return open_reader(self._read_at, self.size)

    def _read_at(self, position: int, buffer: Any) -> int:
        with self.lock:
            self.file.seek(position)
            return self.file.readinto(buffer)


def open_reader(read_at: Callable[[int, Buffer], int], size: int) -> BinaryIO:
    """Open a file of `size` bytes. `read_at` fills a buffer from a position, and returns the byte count."""
    return io.BufferedReader(_Reader(read_at, size))


class _Reader(io.RawIOBase):
    def __init__(self, read_at: Callable[[int, Buffer], int], size: int) -> None:
        self._read_at, self._size, self._position = read_at, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._size)[whence]) < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = position
        return self._position

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer)[: max(self._size - self._position, 0)]
        count = self._read_at(self._position, view) if len(view) else 0
        self._position += count
        return count


class Last[T](threading.local):
    """A cache of one value for each thread, which is released before the next is made."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, T] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return the value for `key`, calling `make` unless it is the one kept."""
        if key not in self._kept:
            self._kept = {}
            self._kept = {key: make()}
        return self._kept[key]
