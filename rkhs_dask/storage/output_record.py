"""A hidden file with the checksums of a command's outputs, which tells them from the user's own files."""

import json
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from rkhs_dask.errors import UserError
from rkhs_dask.storage.folder import Folder
from rkhs_dask.storage.inputs import InputFiles


class OutputRecord:
    """The record `name` in the directory `path`."""

    def __init__(self, path: Path, name: str) -> None:
        self.directory, self._name = Folder(str(path.absolute())), name

    def __contains__(self, file_name: str) -> bool:
        """Return whether `file_name` is as the command wrote it."""
        checksum, is_link = self._checksums.get(file_name), Path(self.directory.url, file_name).is_symlink()
        return bool(checksum) and not is_link and checksum == self.directory.checksum(file_name)

    def list_names(self) -> list[str]:
        """Return the names on record that lie directly in the directory. Some may be edited or gone."""
        return [
            name
            for name in self._checksums
            if Path(self.directory.url, name).is_file() and Path(name).name == name
        ]

    def check_replaceable(self, path: Path, inputs: InputFiles) -> None:
        """Raise `UserError` if `path`, in this directory, is one of `inputs` or differs from the record."""
        if path.exists(follow_symlinks=False) and (path in inputs or path.is_dir() or path.name not in self):
            cause = (
                "is an input of this command"
                if path in inputs
                else "is not on record as our output, or was edited"
            )
            raise UserError(f"{path} would be replaced, but {cause}; choose another directory")

    def list_unchanged(self) -> list[str]:
        """Return the files under the directory that are as the command wrote them."""
        names = (name for name in self._checksums if not (name.startswith("/") or ".." in name.split("/")))
        return [name for name in names if name in self]

    def add(self, file_names: Iterable[str], directory: Folder) -> None:
        """Record `file_names` as they are now. `directory` is this one, with the access for the record."""
        self._checksums = self._read() | {name: directory.checksum(name) for name in file_names}
        directory.write(self._name, json.dumps(self._checksums).encode())

    @cached_property
    def _checksums(self) -> dict[str, str | None]:
        return self._read()

    def _read(self) -> dict[str, str | None]:
        with suppress(ValueError, TypeError):
            return dict(json.loads(self.directory.read(self._name) or b"{}"))
        return {}
