"""Finding the shards that a source names: a file, a directory, a pattern, a list of shards or a URL."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from braceexpand import braceexpand

from rkhs_dask.corpus.audio.files import SUFFIXES, is_url, list_remote_files
from rkhs_dask.corpus.manifests.kaldi import is_data_directory
from rkhs_dask.corpus.manifests.metadata import METADATA_NAMES
from rkhs_dask.corpus.manifests.paths import CREDENTIALS, CREDENTIALS_ERROR
from rkhs_dask.corpus.manifests.text import read_blocks
from rkhs_dask.corpus.recipes.files import walk_directories
from rkhs_dask.corpus.shards.items import is_hidden
from rkhs_dask.corpus.shards.locations import has_shard_suffix, restore_url, stat_shards
from rkhs_dask.corpus.vector_files import is_vector_file
from rkhs_dask.errors import UserError

MAX_SHARDS = 1_000_000
"""The limit on the expansion of a brace pattern."""
_WILDCARD = re.compile(r"[*?[]")
_LIST_HEAD_BYTES = 1 << 13
_WORK_MARKER = "stages/store.json"
"""Marks a work directory, whose clips do not count as loose audio."""


def find_shards(source: str | os.PathLike[str], skip: Path | None = None) -> list[str]:
    """Return the shards of `source` as it spells them, or an empty list if it is another type of source.

    The directory `skip` is left out. Raise `UserError` if a pattern or a URL matches no shard.
    """
    text, path = restore_url(source), Path(source)
    if is_url(text) and CREDENTIALS.search(text):
        raise UserError(CREDENTIALS_ERROR)
    if text.lower().endswith(SUFFIXES) and not path.is_dir():
        return []
    if is_url(text) or not path.exists():
        is_pattern = bool(_WILDCARD.search(text)) or "{" in text
        return _expand_pattern(text) if is_pattern or is_url(text) else []
    if path.is_dir():
        return [] if is_data_directory(path) else _list_directory(path, skip)
    if has_shard_suffix(path):
        return [] if is_vector_file(path) else [str(path)]
    return _read_shard_list(path) if path.is_file() else []


def partition_sources(
    source: Path | Sequence[str], skip: Path | None = None
) -> tuple[list[str], Path | list[str]]:
    """Return the shards of an archive's `source`, and what remains of it: all of it, or a list of paths."""
    if isinstance(source, Path):
        return (shards, []) if (shards := find_shards(source, skip)) else ([], source)
    shards, others = [], []
    for path in source:
        is_remote_audio = is_url(path) and not (has_shard_suffix(path) or path.endswith(("/", "*")))
        if not is_remote_audio and (path_shards := find_shards(path, skip)):
            shards += path_shards
        else:
            others.append(path)
    return shards, others


def _expand_pattern(pattern: str) -> list[str]:
    shards = list[str]()
    for text in _expand_braces(pattern):
        is_file_name = has_shard_suffix(text) and not _WILDCARD.search(text)
        if is_file_name and (text != pattern or any(stat_shards([text]))):  # Spark names directories so
            shards.append(text)
        else:
            matches = list_remote_files(text) if is_url(text) else glob.glob(text, recursive=True)  # noqa: PTH207
            shards += sorted(filter(_is_shard_name, matches))
    if not shards and (is_url(pattern) or has_shard_suffix(pattern)):
        raise UserError(f"{pattern}: matches no Parquet, tar or zip file")
    return shards


def _expand_braces(pattern: str) -> Iterator[str]:
    try:
        for count, text in enumerate(braceexpand(pattern, escape=False), 1):
            if count > MAX_SHARDS:
                raise UserError(f"{pattern}: expands to more than the limit of {MAX_SHARDS:,} shards")
            yield text
    except ValueError:
        raise UserError(f"{pattern}: no such file, and its braces are unbalanced") from None


def _is_shard_name(path: str) -> bool:
    name = path.rpartition("/")[2]
    return has_shard_suffix(name) and not is_hidden(name) and name.lower() not in METADATA_NAMES


def _list_directory(directory: Path, skip: Path | None) -> list[str]:
    """Return the shards under `directory`, unless it also has loose audio or RTTM files."""
    shards, work_directories = list[str](), list[Path]()
    for parent, names in walk_directories(directory, skip):
        if parent != directory and (parent / _WORK_MARKER).exists():
            work_directories.append(parent)
        if any(map(parent.is_relative_to, work_directories)):
            continue
        if any(name.lower().endswith((*SUFFIXES, ".rttm")) for name in names):
            return []
        shards += [str(parent / name) for name in names if _is_shard_name(name)]
    return shards


def _read_shard_list(path: Path) -> list[str]:
    """Return the shards of a list with one in each line, as WeSpeaker's `shard.list` is."""
    with path.open("rb") as file:
        head = _list_lines(file.read(_LIST_HEAD_BYTES).replace(b"\0", b"").decode("utf-8-sig", "ignore"), 1)
    if not any(has_shard_suffix(text) and "\t" not in text for _, text in list(head)[:3]):
        return []
    lines = [line for number, block in read_blocks(path) for line in _list_lines(block.decode(), number)]
    if any(f"{suffix}," in lines[-1][1].lower() for suffix in SUFFIXES):  # a manifest with a column of shards
        return []
    shards = list[str]()
    for number, text in lines:
        if not has_shard_suffix(text):
            raise UserError(f"{path}:{number}: expected a Parquet, tar or zip file, as in the other lines")
        if is_url(text):
            shards += find_shards(text)
            continue
        for name in _expand_braces(text):
            if not (shard := next(filter(Path.is_file, (path.parent / name, Path(name))), None)):
                raise UserError(
                    f"{path}:{number}: no file {name!r}, beside the list or in the current directory"
                )
            shards.append(str(shard))
    return shards


def _list_lines(text: str, first_number: int) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.splitlines(), first_number):
        if (content := line.strip(' \t,;"')) and not content.startswith("#"):
            yield number, content
