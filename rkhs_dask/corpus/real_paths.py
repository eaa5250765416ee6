"""Resolving the symbolic links of many locations with few system calls."""

import os
from itertools import islice

import polars as pl

from rkhs_dask.corpus.audio.files import is_url
from rkhs_dask.corpus.manifests.paths import split_paths
from rkhs_dask.corpus.manifests.rows import map_distinct, map_text
from rkhs_dask.corpus.source_columns import decode_text, encode_text

# pathlib takes several times as long as os.path, which shows at 100,000 recordings.
# ruff: noqa: PTH114

_MIN_FILES_TO_SCAN = 8
_ENTRIES_PER_FILE = 4
"""Scanning this many directory entries costs less than the `lstat` call for one file."""


def resolve_links(locations: pl.Series) -> pl.Series:
    """Return the real path of each of the absolute `locations`, as encoded text. URLs stay as they are."""
    directories, names = split_paths(locations)
    keys = directories.to_frame().with_columns(file_count=pl.len().over("directory"))
    resolved = map_distinct(keys, _resolve_directory, {"directory": pl.String, "may_have_links": pl.Boolean})
    return map_text(resolved["directory"] + names, resolved["may_have_links"], _resolve_file)


def _resolve_directory(encoded_directory: str, file_count: int) -> tuple[str, bool]:
    """Return the real path of a directory, and whether any of its `file_count` files may be a link."""
    if is_url(encoded_directory):
        return encoded_directory, False
    directory = os.path.realpath(decode_text(encoded_directory))
    is_link_free = file_count >= _MIN_FILES_TO_SCAN and _is_link_free(
        directory, _ENTRIES_PER_FILE * file_count
    )
    return encode_text(directory.rstrip("/") + "/"), not is_link_free


def _is_link_free(directory: str, entry_limit: int) -> bool:
    """Return whether a scan of at most `entry_limit` entries proves that `directory` holds no link."""
    try:
        with os.scandir(directory) as entries:
            return not any(map(os.DirEntry.is_symlink, islice(entries, entry_limit))) and not any(entries)
    except OSError as error:
        return isinstance(error, FileNotFoundError)


def _resolve_file(path: str) -> str:
    return os.path.realpath(path) if os.path.islink(path) else path
