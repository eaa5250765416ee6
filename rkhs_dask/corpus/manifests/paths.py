"""From paths and URLs as a list spells them to absolute locations."""

import os
import re
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from rkhs_dask.corpus.audio.files import is_url
from rkhs_dask.corpus.manifests.escapes import unescape_name
from rkhs_dask.corpus.manifests.rows import map_distinct, map_text, replace_rows
from rkhs_dask.corpus.source_columns import decode_text, encode_text

# pathlib takes several times as long as os.path, which shows at 100,000 recordings.
# ruff: noqa: PTH100, PTH109, PTH110, PTH111, PTH112, PTH118, PTH121

CREDENTIALS = re.compile(r"://(?:[^/\s]*@|[^/:\s]*:(?!\d+/)[^@\s]*@|[^?\s]*\?\S*=)")
CREDENTIALS_ERROR = (
    "the URL holds a user, a password or a query, which would reach logs and reports; "
    "give credentials through the environment"
)
_SCHEMA = {"location": pl.String, "error": pl.String}


def split_paths(paths: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Split `paths` after their last slash, into directories and file names."""
    names = paths.str.split("/").list.last()
    return paths.str.strip_suffix(names).alias("directory"), names


class PathResolver:
    """Resolves relative paths from `directory`, and then, as Kaldi does, from the current directory."""

    def __init__(self, directory: Path) -> None:
        self._bases = (os.path.abspath(directory), os.getcwd())
        self._get_candidates = cache(self._find_candidates)

    def resolve_paths(self, paths: pl.Series) -> pl.DataFrame:
        """Return the columns `location` and `error` for the encoded text `paths`. A null stays null."""
        runs = paths.rle().struct.unnest()
        results = self._resolve_runs(runs["value"]).cast({"location": pl.Categorical})
        if len(runs) == len(paths):
            return results
        return results[np.repeat(np.arange(len(runs), dtype=np.uint32), runs["len"].to_numpy())]

    def _resolve_runs(self, paths: pl.Series) -> pl.DataFrame:
        is_escaped = paths.str.contains("\\", literal=True)
        unescaped = map_text(paths, is_escaped, lambda path: path if is_url(path) else unescape_name(path))
        directories, names = split_paths(unescaped)
        schema = {"location": pl.String, "alternative": pl.String}
        candidates = map_distinct(directories.to_frame(), self._get_candidates, schema)
        locations, alternatives = candidates["location"] + names, candidates["alternative"] + names
        results = locations.to_frame().with_columns(error=pl.lit(None, pl.String))
        needs_check = alternatives.is_not_null() | paths.str.contains("://.*[@?]")
        if not needs_check.any():
            return results
        keys = pl.DataFrame({"path": paths, "location": locations, "alternative": alternatives})
        return replace_rows(
            results, needs_check, map_distinct(keys.filter(needs_check), _check_path, _SCHEMA)
        )

    def _find_candidates(self, encoded_directory: str | None) -> tuple[str | None, str | None]:
        """Return the directory beside the list, and any other that exists in the current directory."""
        if encoded_directory is None or is_url(encoded_directory):
            return encoded_directory, None
        directory = decode_text(encoded_directory)
        joined = [os.path.join(base, os.path.expanduser(directory)) for base in self._bases]
        # Links stay as typed, since other machines may only know that name; but `..` must follow them.
        normalize = os.path.realpath if ".." in directory else os.path.normpath
        primary, alternative = (os.path.join(normalize(path), "") for path in joined)
        has_alternative = alternative != primary and os.path.isdir(alternative)
        return encode_text(primary), encode_text(alternative) if has_alternative else None


def _check_path(path: str, location: str, alternative: str | None) -> tuple[str | None, str | None]:
    """Return the location and the error of a URL that may hold credentials, or a path with two candidates."""
    if is_url(path) and CREDENTIALS.search(path):
        return None, CREDENTIALS_ERROR
    if alternative is None or not os.path.exists(decode_text(alternative)):
        return location, None
    if not os.path.exists(decode_text(location)):
        return alternative, None
    if os.path.samefile(decode_text(location), decode_text(alternative)):
        return location, None
    return None, f"{decode_text(path)!r} may mean {location} or {alternative}; write the absolute path"
