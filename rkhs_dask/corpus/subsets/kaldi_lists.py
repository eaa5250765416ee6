"""Reading the lists of a Kaldi data directory as ids with their text, in order to copy them."""

import re
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from rkhs_dask.corpus.manifests.commands import as_plain_source, replace_input_path
from rkhs_dask.corpus.manifests.escapes import escape_name
from rkhs_dask.corpus.manifests.paths import PathResolver
from rkhs_dask.corpus.manifests.scp import read_scp_texts
from rkhs_dask.corpus.manifests.words import quoted
from rkhs_dask.corpus.source_columns import decode_text

type Rows = list[tuple[str, str]]
"""An id, and the rest of its line."""
_ID_AND_REST = re.compile(r'[ \t]*(?:"((?:[^"]|"")*)"(?![^ \t])|([^ \t]+))[ \t]?(.*)', re.DOTALL)
_MATRIX_ENTRY = re.compile(r"(.*?)(?::[0-9]+)?(?:\[[^\[]*\])*")


def read_list(path: Path) -> Rows:
    """Return the lines of `path`. The text may have any encoding, and is kept byte for byte."""
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        matches = (_ID_AND_REST.fullmatch(line.removesuffix("\n")) for line in file)
        return [(match[2] or match[1].replace('""', '"'), match[3]) for match in matches if match]


def read_absolute_scp(path: Path) -> Rows:
    """Return the distinct entries of the `.scp` file `path`, with absolute paths.

    A command that is not a plain conversion stays as it is.
    """
    entries = read_scp_texts(path)
    typed_paths = [_find_path(text, path.name == "wav.scp") for text in entries.values()]
    relative = [typed for typed in dict.fromkeys(typed_paths) if typed and not typed.startswith("/")]
    if not relative:
        return list(entries.items())
    locations = PathResolver(path.parent).resolve_paths(pl.Series(relative))["location"]
    absolute = {
        typed: escape_name(decode_text(new)) for typed, new in zip(relative, locations, strict=True) if new
    }

    def replace_path(text: str, typed: str) -> str:
        if text.endswith("|"):
            return replace_input_path(text, typed, absolute[typed])
        return absolute[typed] + text.removeprefix(typed)

    return [
        (name, replace_path(text, typed) if typed in absolute else text)
        for (name, text), typed in zip(entries.items(), typed_paths, strict=True)
    ]


def _find_path(text: str, is_audio: bool) -> str:
    """Return the path in the `.scp` entry `text`, or the empty string."""
    if text.endswith("|"):
        return source.location if (source := as_plain_source(text[:-1].strip())) else ""
    return text if is_audio or not (match := _MATRIX_ENTRY.fullmatch(text)) else match[1]


def write_list(path: Path, rows: Iterable[tuple[str, str]]) -> None:
    """Write `rows` to `path`, in their order."""
    with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        file.writelines(f"{quoted(name)} {text}\n" if text else f"{quoted(name)}\n" for name, text in rows)
