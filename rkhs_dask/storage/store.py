"""Keyed entries of Zarr arrays.

The entry `STAGE/DIGEST` is a folder of arrays and, beside it, the record `STAGE/DIGEST.json`. The
record is written last and holds each array's digest, so an entry without one is unfinished, and a
chunk that is missing, cut short or altered can never pass for data.
"""

import json
import math
import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rkhs_dask.errors import UserError
from rkhs_dask.storage.folder import Folder
from rkhs_dask.storage.keys import digest
from rkhs_dask.storage.permissions import PUBLIC, Access

FORMAT = 1
CHUNK_BYTES = 4 << 20
_LARGE_BYTES = 64 << 20
"""A larger array, such as a long recording's frames, is read and written one chunk at a time."""
_MARKER = "store.json"
_ENTRY = re.compile(r"([0-9a-f]{32})(\.json.*)?")


@dataclass(frozen=True)
class Entry:
    """The named arrays and JSON attributes that are stored under one key."""

    arrays: dict[str, np.ndarray]
    attributes: dict[str, Any] = field(default_factory=dict)


def _pieces(array: Any) -> list[slice]:
    """Runs of chunks. Zarr holds two more copies of whatever it is given at once."""
    step = array.chunks[0] * (1 if array.nbytes > _LARGE_BYTES else 4)
    return [slice(start, start + step) for start in range(0, array.shape[0], step)]


def _whole(array: Any) -> np.ndarray:
    if len(pieces := _pieces(array)) < 2:
        return np.asarray(array[...])
    values = np.empty(array.shape, array.dtype)
    for piece in pieces:
        values[piece] = array[piece]
    return values


class ChecksumError(Exception):
    """A finished entry no longer reads as it was written. The one argument is its key."""


@dataclass(frozen=True)
class Store:
    """Reads and writes checksummed entries in a folder, by key."""

    folder: Folder

    def for_sources(self, sources: Iterable[object]) -> Store:
        """Return the same store, writing entries that are no more readable than the files `sources`."""
        return Store(self.folder.for_sources(sources))

    def with_access(self, access: Access) -> Store:
        """Return the same store, writing entries within `access`."""
        return Store(self.folder.with_access(access))

    def restrict(self, key: str) -> None:
        """Bring a stored entry within the folder's access, as when its sources have become private."""
        if self.folder.access != PUBLIC:
            with suppress(FileNotFoundError, PermissionError):
                if self.folder.access.is_exceeded_by(Path(self.folder.url, f"{key}.json").stat()):
                    self.folder.restrict(key)
                    self.folder.restrict(f"{key}.json")

    def create(self) -> None:
        """Mark the folder as a store, or check that it is one that this version can read."""
        found = re.search(rb'"format": (\d+)', self.folder.read(_MARKER) or b"")
        if not found:
            self.folder.write(_MARKER, json.dumps({"format": FORMAT}).encode())
        elif (version := int(found[1])) > FORMAT:
            raise UserError(f"{self.folder} was written by a newer rkhs-dask (format {version}); upgrade")

    def write(self, key: str, entry: Entry) -> None:
        """Write an entry's arrays, and then the record that marks it as finished."""
        import zarr.codecs

        with self.folder.guarded():
            if self.folder.access != PUBLIC:  # Zarr creates files by the umask, so the directory shields them
                self.folder.access.create_directory(Path(self.folder.url, key))
            for name, values in entry.arrays.items():
                # Chunks of even size, since Zarr pads the last one.
                rows = math.ceil(len(values) / (values.nbytes // CHUNK_BYTES + 1))
                array = zarr.create_array(
                    self._locate_array(f"{key}/{name}"),
                    shape=values.shape,
                    dtype=values.dtype,
                    chunks=tuple(max(1, size) for size in (rows, *values.shape[1:])),
                    compressors=[zarr.codecs.Crc32cCodec()],
                    chunk_key_encoding={"name": "default", "separator": "."},
                    overwrite=True,
                    config={"write_empty_chunks": True},
                )
                for piece in _pieces(array):
                    array[piece] = values[piece]
            self.folder.restrict(key)
        arrays = {name: digest(values) for name, values in entry.arrays.items()}
        record = json.loads(json.dumps({"key": key, "arrays": arrays, "attributes": entry.attributes}))
        self.folder.write(f"{key}.json", json.dumps(record | {"digest": digest(record)}).encode())

    def read(self, key: str, names: Collection[str] | None = None) -> Entry:
        """Read an entry, with all of its arrays or just those named. Raise ChecksumError if a check fails."""
        import zarr

        record, arrays = self._record(key), {}
        for name in record["arrays"] if names is None else names:
            try:
                with self.folder.reaching():
                    array = zarr.open_array(self._locate_array(f"{key}/{name}"), mode="r", zarr_format=3)
                    arrays[name] = _whole(array)
            except (ValueError, KeyError, TypeError, FileNotFoundError) as error:
                raise ChecksumError(key) from error
            if digest(arrays[name]) != record["arrays"][name]:
                raise ChecksumError(key)
        return Entry(arrays, record["attributes"])

    def has(self, key: str) -> bool:
        """Say whether the entry is finished."""
        return self.folder.read(f"{key}.json") is not None

    def is_forbidden(self, key: str) -> bool:
        """Return whether the entry is finished, but this user may not read it."""
        path = Path(self.folder.url, f"{key}.json")
        return self.folder.is_local and not os.access(path, os.R_OK) and path.exists()

    def attributes(self, key: str) -> dict[str, Any]:
        """Read an entry's attributes, without its arrays."""
        return dict(self._record(key)["attributes"])

    def get_array_digests(self, key: str) -> dict[str, str]:
        """Return the digest of each of an entry's arrays, without reading them."""
        return dict(self._record(key)["arrays"])

    def _locate_array(self, name: str) -> Any:
        """Return the path or store under which Zarr opens the array `name`."""
        if self.folder.is_local:
            return Path(self.folder.url, name)  # Zarr would take a string with `::` for a URL
        from rkhs_dask.storage.remote import remote_store

        return remote_store(self.folder.file_system, f"{self.folder}/{name}".partition("://")[2])

    def _record(self, key: str) -> dict[str, Any]:
        try:
            record = dict(json.loads(self.folder.read(f"{key}.json") or b""))
        except (ValueError, TypeError) as error:
            raise ChecksumError(key) from error
        if record.pop("digest", None) != digest(record) or record["key"] != key:
            raise ChecksumError(key)
        return record

    def finished(self, stage: str) -> set[str]:
        """Return the keys of a stage's finished entries."""
        return {f"{stage}/{m[1]}" for m in self._matches(stage) if m[2] == ".json"}

    def contents(self) -> set[str]:
        """Return the keys of all entries, finished or not. Files that the store did not name are ignored."""
        return {f"{stage}/{match[1]}" for stage in self.folder.names() for match in self._matches(stage)}

    def _matches(self, stage: str) -> list[re.Match[str]]:
        return [match for name in (self.folder / stage).names() if (match := _ENTRY.fullmatch(name))]

    def size(self, key: str) -> int:
        """Return the bytes that an entry takes up, with its record."""
        return (self.folder.size(key) or 0) + (self.folder.size(f"{key}.json") or 0)

    def discard(self, key: str) -> None:
        """Remove an entry. Its record goes first, so that what is left never counts as finished."""
        self.folder.remove(f"{key}.json")
        self.folder.remove(key)
