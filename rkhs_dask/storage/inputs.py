"""Recognizing a command's input files under any path: through links, `..` or another case."""

import os
from collections.abc import Iterable
from functools import cached_property

type PathLike = str | os.PathLike[str]


class InputFiles:
    """A set of files, compared by device and inode. URLs and missing files are ignored."""

    def __init__(self, paths: Iterable[PathLike] = ()) -> None:
        self.paths = list(paths)

    def __contains__(self, path: PathLike) -> bool:
        identity = _get_identity(path)
        return identity is not None and identity in self._identities

    @cached_property
    def _identities(self) -> set[tuple[int, int] | None]:
        return set(map(_get_identity, self.paths))


def _get_identity(path: PathLike) -> tuple[int, int] | None:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError, ValueError:
        return None
    return status.st_dev, status.st_ino
