"""What the reader of each shard format yields, and the member names that follow from it."""

import lzma
import posixpath
import zlib
from collections.abc import Callable, Iterator, Mapping
from compression import zstd
from contextlib import contextmanager
from typing import IO, NamedTuple

from rkhs_dask.corpus.audio.files import SUFFIXES


class Item(NamedTuple):
    """A file of a tar or zip shard, or a row of a Parquet shard. It is valid until the next one is read."""

    name: str
    """As `normalize_name` gives it. It need not be unique."""
    copy: Callable[[IO[bytes]], object]
    """Writes the content to a file. It raises `UnreadableItem` or `DamagedShard`."""
    is_audio: bool
    chunk: int = 0
    """The part of the shard that is decompressed to reach the content. It never decreases."""
    offset: int | None = None
    """The position of the content in the shard, if it is stored there uncompressed."""
    fields: Mapping[str, str] = {}
    """The scalar columns of a Parquet row."""
    external_path: str = ""
    """The file that a Parquet row names, if the row has no bytes."""


class UnreadableItem(Exception):
    """One item cannot be read. The message is the cause."""


class DamagedShard(Exception):
    """No further item of a shard can be read. The message is the cause."""


def normalize_name(name: str) -> str:
    """Return `name` as a relative path that no path normalization changes."""
    parts = name.replace("\\", "/").replace("\0", "_").split("/")
    return "/".join("__" if part == ".." else part for part in parts if part not in ("", "."))


def is_hidden(name: str) -> bool:
    """Return whether the member `name` is in a hidden file or directory, or is a macOS resource fork."""
    return not name or any(part.startswith(".") or part == "__MACOSX" for part in name.split("/"))


def is_audio_name(name: str) -> bool:
    """Return whether the file `name` of a tar or zip shard is a recording."""
    return name.lower().endswith(SUFFIXES) and not is_hidden(name)


def remove_audio_suffix(name: str) -> str:
    """Return `name` without its suffix, if that is one of audio."""
    return posixpath.splitext(name)[0] if name.lower().endswith(SUFFIXES) else name


@contextmanager
def report_damage(error_type: type[Exception], *library_errors: type[Exception]) -> Iterator[None]:
    """Raise `error_type` in place of `library_errors`, and of a decompressor's errors."""
    errors: tuple[type[Exception], ...] = (
        *library_errors,
        EOFError,
        zlib.error,
        lzma.LZMAError,
        zstd.ZstdError,
        OSError,
    )
    try:
        yield
    except errors as error:
        if getattr(error, "errno", None):  # from the system, so not caused by the content
            raise
        raise error_type(f"truncated or damaged: {' '.join(str(error).split())}") from None


class UniqueNames:
    """Numbers the repeated names of one shard: `a.wav`, `a~2.wav` and so on."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def add(self, name: str) -> str:
        """Return `name`, with a number if it was returned before."""
        unique_name, stem = name, remove_audio_suffix(name)
        while unique_name in self._counts:
            self._counts[name] += 1
            unique_name = f"{stem}~{self._counts[name]}{name[len(stem) :]}"
        self._counts[unique_name] = 1
        return unique_name
