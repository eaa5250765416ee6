"""A local folder or an object-store prefix, behind one small interface."""

import errno
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import fsspec
from filelock import FileLock, Timeout
from xxhash import xxh3_128

from rkhs_dask.errors import InUse, UserError
from rkhs_dask.storage import lease
from rkhs_dask.storage.permissions import PUBLIC, Access, derive_access

_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP)
"""As from Lustre without the option `flock`, and NFS without its lock service."""
_CREDENTIALS = ". Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"


@dataclass(frozen=True)
class Folder:
    """A folder, given by its path or URL alone: each process takes credentials from its own environment."""

    url: str
    access: Access = field(default=PUBLIC, compare=False)
    """The limit on the permissions of the local files that are written through this object."""

    @property
    def is_local(self) -> bool:
        """Whether the folder is on a file system, and not on an object store."""
        return "://" not in self.url

    def __truediv__(self, name: str) -> Folder:
        return Folder(f"{self.url}/{name}", self.access)

    def with_access(self, access: Access) -> Folder:
        """Return the same folder, writing files within `access`."""
        return replace(self, access=access)

    def for_sources(self, sources: Iterable[object]) -> Folder:
        """Return the same folder, writing files that are no more readable than `sources`."""
        return self.with_access(derive_access(sources, self.url))

    def __str__(self) -> str:
        return self.url

    @property
    def file_system(self) -> Any:
        """The fsspec file system that holds the folder."""
        if self.is_local:
            return fsspec.filesystem("file", auto_mkdir=True)
        protocol = self.url.partition("://")[0]
        try:
            return fsspec.filesystem(protocol, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            cause = "S3 needs s3fs: pip install 'rkhs-dask[s3]'" if protocol == "s3" else error
            raise UserError(f"{self}: {cause}") from None

    def read(self, name: str) -> bytes | None:
        """Return a file's content, or None if there is no such file."""
        with self.reaching(), suppress(FileNotFoundError):
            return bytes(self.file_system.cat_file(f"{self}/{name}"))
        return None

    def checksum(self, name: str) -> str | None:
        """Return a file's XXH3 checksum, or None if there is no such file."""
        with self.reaching(), suppress(FileNotFoundError), self.file_system.open(f"{self}/{name}") as file:
            running = xxh3_128()
            while block := file.read(1 << 22):
                running.update(block)
            return running.hexdigest()
        return None

    @contextmanager
    def writing(self, name: str) -> Iterator[BinaryIO]:
        """Open a file for writing. It appears whole when the block ends, or not at all."""
        path = f"{self}/{name}"
        draft = f"{path}.{uuid.uuid4().hex}.partial"
        with self.guarded():
            if not self.is_local:
                with TemporaryDirectory() as spool:  # closing a remote file would upload even half of it
                    with Path(spool, "draft").open("wb") as file:
                        yield file
                    self.file_system.put_file(file.name, path)
                return
            try:
                Path(path).parent.mkdir(parents=True, exist_ok=True)
                with self.access.create_file(Path(draft)) as draft_file:
                    yield draft_file
                Path(draft).replace(path)
            except BaseException:
                Path(draft).unlink(missing_ok=True)
                raise

    def write(self, name: str, content: bytes) -> None:
        """Write a file atomically."""
        with self.writing(name) as file:
            file.write(content)

    def restrict(self, name: str) -> None:
        """Bring the file or directory tree `name` within `access`, where it exists and we own it."""
        if self.is_local and self.access != PUBLIC:
            root = Path(self.url, name)
            for path in (root, *root.rglob("*")):
                with suppress(FileNotFoundError, PermissionError):
                    self.access.restrict(path)

    def names(self) -> list[str]:
        """List the files and folders directly inside. A missing folder has none."""
        with self.reaching(), suppress(FileNotFoundError):
            return [
                path.rstrip("/").rpartition("/")[2] for path in self.file_system.ls(self.url, detail=False)
            ]
        return []

    def size(self, name: str) -> int | None:
        """Return the bytes in a file or under a folder, or None if there is neither."""
        path = f"{self}/{name}"
        with self.reaching():
            return int(self.file_system.du(path)) if self.file_system.exists(path) else None

    def move(self, name: str, other: Folder) -> None:
        """Move a file, if it exists, to the same name in another folder."""
        with self.guarded(), suppress(FileNotFoundError):
            if self.is_local:  # a copy would not keep the permissions
                Path(self.url, name).lstat()
                Path(other.url, name).parent.mkdir(parents=True, exist_ok=True)
                Path(self.url, name).move(Path(other.url, name))
            else:
                self.file_system.cp_file(f"{self}/{name}", f"{other}/{name}")
                self.file_system.rm_file(f"{self}/{name}")
            self._tidy(name)

    def remove(self, name: str) -> None:
        """Remove a file or a whole folder, if it exists."""
        with self.guarded(), suppress(FileNotFoundError):
            if not self.is_local:
                for path in self.file_system.find(f"{self}/{name}"):  # `rm` would expand [, * and ?
                    self.file_system.rm_file(path)
                return
            self.file_system.rm(f"{self}/{name}", recursive=True)
            self._tidy(name)

    def _tidy(self, name: str) -> None:
        """Remove the local subfolder that held `name`, if it is empty now."""
        if self.is_local and "/" in name:
            with suppress(OSError):
                self.file_system.rmdir(f"{self}/{name}".rpartition("/")[0])

    @contextmanager
    def reaching(self) -> Iterator[None]:
        """Turn an object store's errors in the block into a UserError."""
        try:
            yield
        except Exception as error:
            from_client = type(error).__module__.partition(".")[0] in ("botocore", "aiobotocore", "aiohttp")
            from_server = isinstance(error, OSError) and not isinstance(error, FileNotFoundError)
            if self.is_local or not (from_client or from_server):
                raise
            advice = _CREDENTIALS if "Credentials" in type(error).__name__ else ""
            raise UserError(f"cannot use {self}: {error}{advice}") from None

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Check that this run has not lost its lock, and turn the block's failed writes into a UserError."""
        lease.check_held(self.url)
        try:
            with self.reaching():
                yield
        except OSError as error:
            advice = "Finished work is kept; run again once mended"
            raise UserError(f"cannot write in {self}: {error.strerror or error}. {advice}") from error

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Lock the folder against other runs: through the system where it can, and otherwise by a lease."""
        with ExitStack() as stack:
            with self.guarded():
                if not (self.is_local and self._take_system_lock(stack)):
                    stack.enter_context(lease.held(self.file_system, self.url))
            yield

    def _take_system_lock(self, stack: ExitStack) -> bool:
        """Return whether the file system has locks. The system frees one however its holder ends."""
        self.file_system.makedirs(self.url, exist_ok=True)
        try:
            stack.enter_context(FileLock(f"{self}/lock", blocking=False, fallback_to_soft=False))
        except Timeout:
            raise InUse(f"another run is using {self}; wait for it, or set another `work`") from None
        except OSError as error:
            if error.errno in _NO_LOCKS:
                return False
            raise
        return True
