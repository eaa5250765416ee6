"""What RTTM and UEM files share: lines of positional fields, times in seconds, and directories of files."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from rkhs_dask.corpus.manifests.fields import BLANKS, DELIMITERS, split_loosely
from rkhs_dask.corpus.manifests.text import iterate_lines
from rkhs_dask.errors import UserError

MAX_SECONDS = 10_000_000
"""The largest accepted time, which is 115 days."""
_NO_DATA = re.compile(r'\s*(;;|#|```|[\s,;"]*$)')
_HAS_SYNTAX = re.compile(r'[\t,;"]')
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def iterate_fields(path: Path, min_field_count: int) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the fields of each line of `path` that is neither empty nor a comment.

    A tab, semicolon or comma is the separator if it gives `min_field_count` fields, and otherwise blanks are.
    """
    for line, text in iterate_lines(path):
        text = text.removeprefix("\ufeff")  # concatenated files have several byte order marks
        if not _NO_DATA.match(text):
            yield line, _split_fields(text, min_field_count)


def _split_fields(text: str, min_field_count: int) -> list[str]:
    if not _HAS_SYNTAX.search(text):
        return text.split()
    for delimiter in DELIMITERS:
        if text.count(delimiter) + 1 >= min_field_count:
            fields = split_loosely(text, delimiter)
            if len(fields) >= min_field_count and all(len(field.split()) == 1 for field in fields[2:4]):
                return fields
    return split_loosely(text, BLANKS) or text.split()


def is_decimal(text: str) -> bool:
    """Return whether `text` is a decimal number, which `nan`, `inf` and `1_0` are not."""
    return bool(_NUMBER.fullmatch(text))


def parse_seconds(text: str, field_name: str) -> float:
    """Return `text` as a time from 0 to MAX_SECONDS. The UserError for another value names `field_name`."""
    if not is_decimal(text):
        raise UserError(f"the {field_name} {text[:40]!r} is not a number of seconds, written like 12.5")
    if not 0 <= (seconds := float(text)) <= MAX_SECONDS:
        raise UserError(f"the {field_name} must be from 0 to {MAX_SECONDS:,} seconds, but is {text[:40]}")
    return abs(seconds)  # -0.0 becomes 0.0


def parse_time_range(start_text: str, end_text: str) -> tuple[float, float]:
    """Return a start and an end as `parse_seconds` does. The end must not precede the start."""
    start, end = parse_seconds(start_text, "start"), parse_seconds(end_text, "end")
    if end < start:
        raise UserError(f"the end, {end_text} s, is before the start, {start_text} s")
    return start, end


def has_suffix(path: Path, suffix: str) -> bool:
    """Return whether the name of `path` ends in `suffix`, in any letter case and with or without `.gz`."""
    return path.name.lower().removesuffix(".gz").endswith(suffix)


def get_stem(path: Path) -> str:
    """Return the name of `path` without its suffix and any `.gz`."""
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def list_files(directory: Path, suffix: str) -> list[Path]:
    """Return the files with `suffix` at any depth under `directory`, sorted. Hidden ones are excluded."""
    paths = []
    for parent, subdirectories, names in directory.walk():
        subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
        paths += [parent / name for name in names if not name.startswith(".")]
    return sorted(path for path in paths if has_suffix(path, suffix))


def read_by_recording[Item](
    path: Path, suffix: str, read_file: Callable[[Path], dict[str, list[Item]]]
) -> dict[str, list[Item]]:
    """Apply `read_file` to `path`, or to each file with `suffix` under that directory, and merge the results.

    Files that contain the same recording id must agree on its items.
    """
    if not path.is_dir():
        return read_file(path)
    if not (files := list_files(path, suffix)):
        raise UserError(f"{path}: the directory contains no {suffix} file")
    items: dict[str, list[Item]] = {}
    first_files: dict[str, Path] = {}
    for file in files:
        for recording_id, file_items in read_file(file).items():
            first_file = first_files.setdefault(recording_id, file)
            if items.setdefault(recording_id, file_items) != file_items:
                raise UserError(
                    f"{file}: the recording {recording_id!r} is also in {first_file}, with other content; "
                    "remove one of the files, or concatenate them"
                )
    return items
