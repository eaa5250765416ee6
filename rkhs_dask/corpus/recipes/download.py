"""Fetching a public archive, checking it, and unpacking only plain files into one folder."""

import hashlib
import tarfile
import tempfile
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from urllib.request import urlopen

from rich.console import Console
from rich.progress import DownloadColumn, Progress

from rkhs_dask.errors import UserError


@dataclass(frozen=True)
class Archive:
    """A published tar archive: its file name, its checksum and a limit on its size."""

    name: str
    md5: str
    """The checksum that its publisher gives."""
    max_bytes: int


def fetch(mirror: str, archive: Archive, folder: Path) -> None:
    """Download and unpack an archive into `folder`, unless that exists. It appears only when complete."""
    if folder.exists():
        return
    if not mirror.startswith(("http://", "https://")):
        raise UserError("the mirror must be an http:// or https:// address")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".download-", dir=folder.parent) as temporary:
        packed, unpacked = Path(temporary, "archive"), Path(temporary, "content")
        _download(f"{mirror.rstrip('/')}/{archive.name}", archive, packed)
        _unpack(packed, archive.name, unpacked)
        unpacked.rename(folder)


def _download(url: str, archive: Archive, path: Path) -> None:
    digest = hashlib.md5(usedforsecurity=False)
    progress = Progress(*Progress.get_default_columns(), DownloadColumn(), console=Console(stderr=True))
    try:
        with urlopen(url, timeout=60) as response, path.open("wb") as file, progress:
            task = progress.add_task(archive.name, total=response.length)
            while block := response.read(1 << 20):
                if file.tell() + len(block) > archive.max_bytes:
                    raise UserError(
                        f"{archive.name} is larger than the published file; try another `mirror=`"
                    )
                digest.update(block)
                file.write(block)
                progress.advance(task, len(block))
    except (OSError, HTTPException, ValueError) as error:
        raise UserError(
            f"could not download {archive.name}: {error}; try again, or another `mirror=`"
        ) from None
    if digest.hexdigest() != archive.md5:
        raise UserError(
            f"{archive.name} has the MD5 checksum {digest.hexdigest()}, not {archive.md5}: "
            "it was cut short or altered; try again, or another `mirror=`"
        )


def _unpack(path: Path, name: str, folder: Path) -> None:
    """Unpack plain files and folders, and refuse anything else."""
    folder.mkdir()
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                inside = PurePosixPath(member.name)
                if inside.is_absolute() or ".." in inside.parts or not (member.isfile() or member.isdir()):
                    raise UserError(
                        f"{name} holds {member.name!r}, which is no plain file inside the archive"
                    )
                archive.extract(member, folder, filter="data")
    except (tarfile.TarError, EOFError) as error:
        raise UserError(f"{name} cannot be unpacked: {error}") from None
