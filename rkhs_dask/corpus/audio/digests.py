"""Digests of the content of local files."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress

from xxhash import xxh3_128

from rkhs_dask.corpus.audio import files
from rkhs_dask.errors import BadRecording


def hash_files(paths: Sequence[str]) -> list[str | None]:
    """Return the XXH3-128 digest of each of `paths`, or None for a file that cannot be read."""
    return list(map(_hash_file, paths))


def _hash_file(path: str) -> str | None:
    with suppress(OSError, BadRecording), files.opened(path) as (file, _, _):
        return hashlib.file_digest(file, xxh3_128).hexdigest()  # type: ignore[call-overload]
    return None
