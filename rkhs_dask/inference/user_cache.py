"""The user's cache directory, which all commands share. Losing any of its files costs only time."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from rkhs_dask.storage.checked_file import read_checked, write_checked
from rkhs_dask.storage.folder import Folder
from rkhs_dask.storage.keys import digest
from rkhs_dask.storage.permissions import PRIVATE

DESCRIPTION_VERSION = 1
"""Raise it when any caller of `cache_description` changes what it computes."""


def cache_bytes(directory_name: str, key: str, compute: Callable[[], bytes]) -> bytes:
    """Return the file `key` in the cache's subdirectory `directory_name`. On a miss, store `compute()`."""
    directory = Folder(str(user_cache_path("rkhs-dask") / directory_name), PRIVATE)
    if (content := read_checked(directory, key)) is None:
        content = compute()
        with suppress(OSError):
            PRIVATE.create_directory(Path(directory.url))
        write_checked(directory, key, content)
    return content


def cache_description(key_parts: list[object], compute: Callable[[], object]) -> Any:
    """Return `compute()`, cached as JSON under the digest of `key_parts`. Tuples come back as lists."""
    key = digest([DESCRIPTION_VERSION, *key_parts])
    return json.loads(cache_bytes("descriptions", key, lambda: json.dumps(compute()).encode()))
