"""Zarr's view of a prefix on an object store."""

from functools import cache
from typing import Any

from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from zarr.storage import FsspecStore


class RemoteStore(FsspecStore):
    """A Zarr store that deletes by exact name. Its base class takes `[`, `*` and `?` for a pattern."""

    async def delete(self, key: str) -> None:
        """Delete the object `key`, or everything under it."""
        await self.delete_dir(key)

    async def delete_dir(self, prefix: str) -> None:
        """Delete every object under `prefix`. fsspec documents its coroutines under names with `_`."""
        if self.read_only:
            raise ValueError("the store is read-only")
        for path in await self.fs._find(f"{self.path}/{prefix}".rstrip("/")):
            await self.fs._rm_file(path)


def remote_store(files: Any, path: str) -> RemoteStore:
    """Return a Zarr store on an fsspec file system. Given a URL, Zarr would never close its connections."""
    return RemoteStore(_asynchronous(files), path=path)


@cache
def _asynchronous(files: Any) -> Any:
    return AsyncFileSystemWrapper(files, asynchronous=True)
