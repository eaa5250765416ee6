"""Reading and writing the files of tar and zip shards through one interface."""

import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from typing import IO, Any, BinaryIO

from rkhs_dask.corpus.shards.items import Item
from rkhs_dask.corpus.shards.tar_format import read_tar_entries
from rkhs_dask.corpus.shards.zip_format import read_zip_entries


class TarContainer:
    """Writes an uncompressed tar file to `file`."""

    def __init__(self, file: BinaryIO) -> None:
        self._archive = tarfile.TarFile(mode="w", fileobj=file, stream=True)

    @staticmethod
    def read_entries(file: BinaryIO) -> Iterator[tuple[Any, Item]]:
        """Yield the header and the item of each file of the shard `file`."""
        return read_tar_entries(file)

    def add_file(self, name: str, content: IO[bytes], template: tarfile.TarInfo | None = None) -> None:
        """Add all of `content` as `name`, with the time, the mode and the owner of `template`."""
        entry = tarfile.TarInfo(name)
        for attribute in ("mtime", "mode", "uid", "gid", "uname", "gname") if template else ():
            setattr(entry, attribute, getattr(template, attribute))
        entry.size = content.seek(0, 2)
        content.seek(0)
        self._archive.addfile(entry, content)

    def close(self) -> None:
        """Write the end of the file."""
        self._archive.close()


class ZipContainer:
    """Writes a zip file to `file`."""

    def __init__(self, file: BinaryIO) -> None:
        self._archive = zipfile.ZipFile(file, "w")

    @staticmethod
    def read_entries(file: BinaryIO) -> Iterator[tuple[Any, Item]]:
        """Yield the header and the item of each file of the shard `file`."""
        return read_zip_entries(file)

    def add_file(self, name: str, content: IO[bytes], template: zipfile.ZipInfo | None = None) -> None:
        """Add all of `content` as `name`, with the time, the mode and the compression of `template`."""
        entry = zipfile.ZipInfo(name)
        entry.external_attr = 0o644 << 16
        for attribute in ("date_time", "compress_type", "create_system", "external_attr") if template else ():
            setattr(entry, attribute, getattr(template, attribute))
        entry.file_size = content.seek(0, 2)
        content.seek(0)
        with self._archive.open(entry, "w") as output:
            shutil.copyfileobj(content, output)

    def close(self) -> None:
        """Write the central directory."""
        self._archive.close()


CONTAINERS: dict[str, type[TarContainer | ZipContainer]] = {"tar": TarContainer, "zip": ZipContainer}
