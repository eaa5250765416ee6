"""Small cache files that start with a checksum of their content. A failure is a cache miss."""

from contextlib import suppress

from xxhash import xxh3_128_digest

from rkhs_dask.errors import UserError
from rkhs_dask.storage.folder import Folder

_CHECKSUM_BYTES = 16


def read_checked(folder: Folder, name: str) -> bytes | None:
    """Return the content that `write_checked` stored, or None if it is missing, damaged or unreadable."""
    try:
        stored = folder.read(name) or b""
    except OSError, UserError:
        return None
    content = stored[_CHECKSUM_BYTES:]
    return content if xxh3_128_digest(content) == stored[:_CHECKSUM_BYTES] else None


def write_checked(folder: Folder, name: str, content: bytes) -> None:
    """Write `content` atomically to the file `name` in `folder`. Do nothing if it cannot be written."""
    with suppress(OSError, UserError):
        folder.write(name, xxh3_128_digest(content) + content)
