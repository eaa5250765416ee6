"""Kaldi's `.scp` files, which give a path or a command for each id."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from rkhs_dask.corpus.manifests import words
from rkhs_dask.corpus.manifests.entries import (
    ENTRY_SCHEMA,
    decode_options,
    drop_repeated_entries,
    gather_sources,
    report_entry_errors,
    report_missing_entries,
)
from rkhs_dask.corpus.manifests.fields import BLANKS, after_the_id, split_loosely
from rkhs_dask.corpus.manifests.paths import PathResolver
from rkhs_dask.corpus.manifests.rows import map_distinct, replace_rows, split_lines
from rkhs_dask.corpus.manifests.sources import parse_audio_sources, parse_matrix_sources
from rkhs_dask.corpus.manifests.table import Table
from rkhs_dask.corpus.manifests.validation import ValidationErrors
from rkhs_dask.corpus.source_columns import decode_source, encode_source
from rkhs_dask.corpus.tables import find_rows

_ROLES = {"utterance": words.UTTERANCE, "path": words.PATH}
_ID_AND_REST = re.compile(r'("(?:[^"]|"")*"|[^ \t]+)[ \t]*(.*)')
_OFFSET_KEY = '"offset": '


def read_scp(path: Path, errors: ValidationErrors, allow_commands: bool = False) -> pl.DataFrame:
    """Return the entries of `path`, with distinct names. Those of `feats.scp` include any `vad.scp`."""
    resolver, blocks = PathResolver(path.parent), []
    for lines, names, texts in _read_columns(Table(path, errors, _ROLES, separates=after_the_id)):
        if path.name == "wav.scp":
            results = parse_audio_sources(texts, resolver, allow_commands)
        else:
            results = parse_matrix_sources(texts, resolver)
        results = results.hstack([lines.alias("line"), names.alias("name")])
        if (is_incomplete := (names == "") | (texts.str.strip_chars_start("|") == "")).any():
            results = results.with_columns(results["error"].set(is_incomplete, "expected an id and a path"))
        blocks.append(report_entry_errors(results, path, "lines that cannot be used", errors))
    entries = pl.concat(blocks, rechunk=False) if blocks else pl.DataFrame(schema=ENTRY_SCHEMA)
    entries = drop_repeated_entries(entries, path, errors)
    if path.name == "feats.scp" and (vad_path := path.with_name("vad.scp")).exists():
        return _add_vad(entries, read_scp(vad_path, errors), path, errors)
    return entries


def read_scp_texts(path: Path) -> dict[str, str]:
    """Return the text after each id of `path`, unchecked."""
    blocks = _read_columns(Table(path, ValidationErrors(), _ROLES, separates=after_the_id))
    return {name: text for _, names, texts in blocks for name, text in zip(names, texts, strict=True)}


def _read_columns(table: Table) -> Iterator[list[pl.Series]]:
    """Yield the line numbers, the ids and the text after each id, in blocks."""
    if table.separator != BLANKS:
        yield from (block.get_columns() for block in table.read_record_blocks(["utterance", "path"]))
        return
    for line_numbers, block in table.read_line_blocks():
        lines = split_lines(block).str.strip_chars(" \t")
        separated = lines.str.replace("[ \t]", " ") if b"\t" in block else lines
        names, texts = separated.str.splitn(" ", 2).struct.unnest()
        cells = pl.DataFrame([names, texts.fill_null("").str.strip_chars_start(" \t")])
        if b'"' in block:
            is_quoted = lines.str.contains('"', literal=True)
            quoted_cells = [_split_quoted_line(line) for line in lines.filter(is_quoted)]
            cells = replace_rows(cells, is_quoted, pl.DataFrame(quoted_cells, cells.schema, orient="row"))
        yield [pl.Series(line_numbers), *cells]


def _split_quoted_line(line: str) -> list[str]:
    """Return the id and the rest of `line`, each without the quotes around it."""
    parts = _ID_AND_REST.findall(line)[0]
    return [cells[0] if len(cells := split_loosely(part, BLANKS)) == 1 else part for part in parts]


def _add_vad(
    entries: pl.DataFrame, vad_entries: pl.DataFrame, path: Path, errors: ValidationErrors
) -> pl.DataFrame:
    """Set `Source.vad` of the `entries` of `path` to the one of `vad_entries` with the same name."""
    rows = find_rows(vad_entries["name"], entries["name"])
    report_missing_entries(entries, rows < 0, path, "vector of speech frames", "vad.scp", errors)
    vads = gather_sources(vad_entries, rows)
    keys = vads.with_columns(offset=0).insert_column(0, entries["options"].alias("matrix_options"))
    parts = map_distinct(keys, _split_options_at_offset, {"prefix": pl.String, "suffix": pl.String})
    options = parts["prefix"] + vads["offset"].cast(pl.String) + parts["suffix"]
    return entries.with_columns(options=pl.coalesce(options.cast(pl.Categorical), "options"))


def _split_options_at_offset(matrix_options: str | None, *vad_columns: Any) -> tuple[str | None, str | None]:
    """Return the JSON of `matrix_options` with a VAD vector, before and after that vector's offset of 0."""
    if vad_columns[0] is None:
        return None, None
    options = encode_source(decode_options(matrix_options)._replace(vad=decode_source(*vad_columns)))[-1]
    prefix, _, suffix = options.partition(f"{_OFFSET_KEY}0")
    return prefix + _OFFSET_KEY, suffix
