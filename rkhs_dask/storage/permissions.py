"""The permission rule: a derived file is no more readable than its source files.

The rule is an upper bound. The writer's umask still applies, and objects on S3 are left to the bucket's
policy.
"""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, reduce
from operator import and_
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

import numpy as np

# pathlib takes several times as long as os.path, which shows at 200,000 sources.
# ruff: noqa: PTH116, PTH120


@dataclass(frozen=True)
class Access:
    """The permission bits that a file may have. Group bits are allowed only for `group_id`, if it is set."""

    mask: int = 0o777
    group_id: int | None = None

    def __and__(self, other: Access) -> Access:
        """Return the access that both operands allow."""
        if self is other:
            return self
        if PUBLIC in (self, other):
            return other if self == PUBLIC else self
        return self if self == other else PRIVATE

    def is_exceeded_by(self, status: os.stat_result) -> bool:
        """Return whether a file with this `status` is open to more users than allowed."""
        mask = self.mask if self.group_id in (None, status.st_gid) else PRIVATE.mask
        return bool(status.st_mode & 0o777 & ~mask)

    def restrict(self, path: Path) -> None:
        """Remove the permissions of `path` that are not allowed. Raise PermissionError unless we own it."""
        if self != PUBLIC and self.is_exceeded_by(status := path.stat()):
            path.chmod(status.st_mode & ~0o077)  # so that the new group never has the old group's bits
            self._grant_group(path, status.st_mode)

    def create_file(self, path: Path) -> BinaryIO:
        """Create `path` and open it for writing. It never exceeds this access, even while it is empty."""
        mode = 0o666 if self == PUBLIC else 0o600
        file = open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115
        if self.group_id is not None:
            self._grant_group(path, 0o666 & _probe_default_mode(path.parent))
        return file

    def create_directory(self, path: Path) -> None:
        """Create the directory `path` within this access, or restrict it if it exists."""
        path.mkdir(0o777 if self == PUBLIC else 0o700, parents=True, exist_ok=True)
        with suppress(PermissionError):  # the file system has no modes, as with FAT
            self.restrict(path)
        if self.group_id is not None:
            self._grant_group(path, _probe_default_mode(path.parent))

    def _grant_group(self, path: Path, mode: int) -> None:
        """Give `group_id` the group bits of `mode`. `path` stays private if that group cannot be assigned."""
        if self.group_id is not None and mode & 0o070:
            with suppress(OSError):
                if path.stat().st_gid != self.group_id:
                    os.chown(path, -1, self.group_id)
                path.chmod(stat.S_IMODE(mode) & ~0o007)


PUBLIC, PRIVATE = Access(), Access(0o700)


def intersect_access(accesses: Iterable[Access]) -> Access:
    """Return the access that all of `accesses` allow."""
    return reduce(and_, set(accesses), PUBLIC)


def derive_access(sources: Iterable[object], output: str | os.PathLike[str] = os.sep) -> Access:
    """Return the access for the file or directory `output`, which is derived from `sources`.

    A source is a path, an open file or an `Access`. Others, such as arrays, bytes and URLs, impose no limit.
    The directories above a source count too, except those that also contain `output`.
    """
    return intersect_access(list_access(sources, output))


def list_access(sources: Iterable[object], output: str | os.PathLike[str]) -> list[Access]:
    """Return what `derive_access` gives for each of `sources` alone."""
    if os.name != "posix" or "://" in os.fspath(output):
        return [PUBLIC for _ in sources]
    output_path = Path(output).resolve()

    @cache
    def get_directory_access(directory: str) -> Access:
        if output_path.is_relative_to(directory):
            return PUBLIC
        return _read_access(os.stat(directory), 0o001) & get_directory_access(os.path.dirname(directory))

    get_parent_access = cache(lambda directory: get_directory_access(os.path.realpath(directory)))

    def get_source_access(source: object) -> Access:
        access = source if isinstance(source, Access) else PUBLIC
        with suppress(OSError, ValueError):
            if hasattr(source, "fileno"):
                access, source = _read_access(os.fstat(source.fileno()), 0o004), getattr(source, "name", None)
            if isinstance(source, str | os.PathLike):
                try:
                    status = os.lstat(source)
                except NotADirectoryError:  # a member of a shard, whose path leads through that file
                    return get_source_access(os.path.dirname(source))
                if stat.S_ISLNK(status.st_mode):
                    status = os.stat(source := os.path.realpath(source))
                if stat.S_ISREG(status.st_mode):
                    access &= _read_access(status, 0o004) & get_parent_access(os.path.dirname(source))
        return access

    return list(map(get_source_access, sources))


def _read_access(status: os.stat_result, other_bit: int) -> Access:
    """Return who has the permission whose bit for other users is `other_bit`."""
    if not status.st_mode & other_bit << 3:
        return PRIVATE
    return PUBLIC if status.st_mode & other_bit else Access(0o770, status.st_gid)


def _probe_default_mode(directory: Path) -> int:
    """Return the mode of a new subdirectory. `os.umask` cannot be read safely among threads."""
    (probe := directory / f".{uuid4().hex}").mkdir()
    try:
        return probe.stat().st_mode
    finally:
        probe.rmdir()


def encode_access(access: Access) -> int:
    """Return `access` as a number for arrays: 0 if it is public, -1 if private, else the group id plus 1."""
    if access.group_id is None:
        return 0 if access.mask == PUBLIC.mask else -1
    return access.group_id + 1


def decode_access(code: int) -> Access:
    """Invert `encode_access`."""
    return Access(0o770, code - 1) if code > 0 else PRIVATE if code else PUBLIC


def intersect_codes(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Apply `Access.__and__` to two arrays of values of `encode_access`."""
    return np.where((left == 0) | (left == right), right, np.where(right == 0, left, -1))
