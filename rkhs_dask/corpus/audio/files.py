"""Opening local files and URLs, and telling when they have changed."""

import glob
import io
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from copy import copy
from typing import Any, BinaryIO

from rkhs_dask.corpus.audio.command import named_paths
from rkhs_dask.corpus.records import Source
from rkhs_dask.errors import BadRecording, UserError

PLAIN_SUFFIXES = (
    *(".wav", ".flac", ".sph", ".ogg", ".mp3", ".opus", ".aif", ".aiff", ".au", ".w64"),
    *(".wave", ".bwf", ".rf64", ".aifc", ".nist"),
)
MEDIA_SUFFIXES = (
    *(".m4a", ".aac", ".amr", ".awb", ".wma", ".mka", ".oga", ".caf"),
    *(".m4b", ".m4r", ".3ga", ".weba", ".mp2", ".mpga", ".ac3"),
    *(".mp4", ".m4v", ".mov", ".3gp", ".webm", ".mkv", ".avi", ".wmv", ".mpg"),
    *(".ts", ".mts", ".m2ts", ".mpeg", ".vob", ".flv", ".f4v", ".asf", ".3g2", ".3gpp", ".qt"),
)
"""Formats of phones and videos, which people often convert to one of the others."""
SUFFIXES = PLAIN_SUFFIXES + MEDIA_SUFFIXES
MISSING = "missing"
SETTLED_SECONDS = 2.0
"""A file that was written more recently could change again within one tick of its file system's clock."""
_PARALLEL_LISTINGS = 16
_VERSION_KEYS = ("ETag", "etag", "mtime", "LastModified", "Last-Modified", "updated", "created")


def is_url(location: str) -> bool:
    """Return whether a location is a URL and not a local path."""
    return "://" in location and not location.startswith("/")


def _filesystem(url: str) -> tuple[Any, str]:
    import fsspec

    try:
        return fsspec.url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise UserError(f"{url}: {error}") from error


@contextmanager
def _remote_errors() -> Iterator[None]:
    """Each fsspec back end raises its own client's exceptions, which share no base class."""
    try:
        yield
    except OSError, UserError:
        raise
    except Exception as error:
        raise OSError(str(error)) from error


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turn whatever goes wrong with a file into a BadRecording that names it."""
    try:
        yield
    except BadRecording as error:
        named_error = copy(error)
        named_error.args = (f"{name}: {error}",)
        raise named_error from None
    except FileNotFoundError, NotADirectoryError:
        raise BadRecording(f"{name}: no such file", transient=True) from None
    except OSError as error:
        raise BadRecording(f"{name}: cannot be read: {error.strerror or error}", transient=True) from error


@contextmanager
def opened(location: str, read_ahead: int = 1 << 16) -> Iterator[tuple[BinaryIO, int, str]]:
    """Open a path or URL. Yield the file, size and fingerprint. A URL is read `read_ahead` bytes ahead."""
    if is_url(location):
        filesystem, path = _filesystem(location)
        with _remote_errors(), filesystem.open(path, "rb", block_size=read_ahead) as file:
            details = getattr(file, "details", None) or filesystem.info(path)
            yield file, details["size"], _remote_print(details)
        return
    status = os.stat(location)  # noqa: PTH116 (pathlib doubles the cost per file)
    if not stat.S_ISREG(status.st_mode):
        raise BadRecording("is a folder, pipe or device, not a file")
    with open(location, "rb") as file:  # noqa: PTH123
        yield file, status.st_size, _local_print(status)


def read_remote_range(url: str, start: int, stop: int) -> bytes:
    """Return the bytes of `url` from `start` to `stop`, with one request."""
    filesystem, path = _filesystem(url)
    with _remote_errors():
        return filesystem.cat_file(path, start=start, end=stop)


def list_remote_files(url: str) -> list[str]:
    """Return the URLs of the files that match the glob pattern `url`, or else lie under it."""
    filesystem, path = _filesystem(url)
    try:
        with _remote_errors():
            paths = filesystem.glob(path) if glob.has_magic(path) else filesystem.find(path)
    except OSError as error:
        raise UserError(f"{url}: cannot be listed: {error}") from error
    return [path if is_url(path) else f"{url.partition('://')[0]}://{path}" for path in paths]


def read_whole(file: BinaryIO) -> bytes:
    """Return all of a file that the user opened, even if it has been read or written before."""
    if getattr(file, "seekable", bool)():
        file.seek(0)
    if isinstance(file, io.TextIOBase):
        raise UserError('an open recording must be in binary mode, as with open(path, "rb")')
    return file.read()


def _local_print(status: os.stat_result) -> str:
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def _remote_print(details: Mapping[str, Any]) -> str:
    return f"{details['size']}:{next((details[key] for key in _VERSION_KEYS if key in details), '')}"


def _local(path: str) -> str:
    with suppress(OSError, ValueError):
        status = os.stat(path)  # noqa: PTH116
        if stat.S_ISREG(status.st_mode):
            return _local_print(status)
    return MISSING


def _remote(folder: str, names: set[str]) -> dict[str, str]:
    """Fingerprints by file name: from one listing, or file by file where that is cheaper or forbidden."""
    filesystem, path = _filesystem(folder)
    if len(names) > 1 and not folder.startswith("http"):
        with suppress(OSError), _remote_errors():
            entries = filesystem.ls(path, detail=True)
            return {e["name"].rpartition("/")[2]: _remote_print(e) for e in entries if e["type"] == "file"}
    found = {}
    for name in names:
        try:
            with _remote_errors():
                found[name] = _remote_print(filesystem.info(f"{path}/{name}"))
        except FileNotFoundError, PermissionError:
            continue
        except OSError as error:
            raise UserError(f"{folder}: cannot be reached: {error}") from error
    return found


def fingerprints(locations: Sequence[str]) -> list[str]:
    """Return for each file a string that changes when the file does, or `MISSING`.

    A server that cannot be reached is a UserError, since nothing is then known about its files.
    """
    found = {}
    folders: dict[str, set[str]] = {}
    for location in dict.fromkeys(locations):
        if is_url(location):
            folder, _, name = location.rpartition("/")
            folders.setdefault(folder, set()).add(name)
        else:
            found[location] = _local(location)
    if folders:
        with ThreadPoolExecutor(_PARALLEL_LISTINGS) as pool:
            for folder, marks in zip(folders, pool.map(_remote, folders, folders.values()), strict=True):
                found |= {f"{folder}/{name}": mark for name, mark in marks.items()}
    return [found.get(location, MISSING) for location in locations]


def source_fingerprints(sources: Sequence[Source]) -> list[str]:
    """Fingerprint each source. A command's covers its text and the local files that it names."""
    lines = {source.location for source in sources if source.kind == "command"}
    words = {line: named_paths(line) for line in lines}
    files = [source.location for source in sources if source.kind != "command"]
    files += [vector.location for source in sources if (vector := source.vad_vector)]
    files += [word for named in words.values() for word in named]
    marks = dict(zip(files, fingerprints(files), strict=True))
    return [
        " ".join([source.location, *(marks[w] for w in words[source.location] if marks[w] != MISSING)])
        if source.kind == "command"
        else marks[source.location] + (f" {marks[vector.location]}" if (vector := source.vad_vector) else "")
        for source in sources
    ]
