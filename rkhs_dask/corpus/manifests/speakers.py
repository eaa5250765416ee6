"""The speakers of a Kaldi data directory: `utt2spk`, `spk2utt` and `spk2gender`."""

import logging
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rkhs_dask.corpus.manifests import words
from rkhs_dask.corpus.manifests.entries import report_missing_entries
from rkhs_dask.corpus.manifests.fields import MARK, after_the_id
from rkhs_dask.corpus.manifests.rows import has_duplicates, map_text, report_rows, unescape_names
from rkhs_dask.corpus.manifests.table import Table
from rkhs_dask.corpus.manifests.validation import SHOWN, Line, Speller, ValidationErrors
from rkhs_dask.corpus.records import Gender
from rkhs_dask.corpus.source_columns import decode_text, encode_text
from rkhs_dask.corpus.tables import GENDER, find_rows

log = logging.getLogger(__name__)

Genders = dict[str, Gender]
LABEL_SCHEMA: dict[str, Any] = {"row": pl.Int32, "speaker": pl.String}
"""A speaker of the entry `row`, which is -1 for an unknown recording. An enrollment may have several."""
GENDER_SCHEMA: dict[str, Any] = {"speaker": pl.String, "gender": GENDER}
_PAIR_SCHEMA: dict[str, Any] = {"line": pl.UInt32, "utterance": pl.String, "speaker": pl.String}
_PAIR = ["utterance", "speaker"]


def read_speakers(
    list_path: Path, entries: pl.DataFrame, errors: ValidationErrors, *, allow_several: bool, prefix: str = ""
) -> pl.DataFrame:
    """Return the speakers of the `entries` of `list_path`, with LABEL_SCHEMA; no rows if none are named.

    Only with `allow_several` may a recording have more than one, as when it enrolls several models. The
    files lie beside `list_path`, and their names start with `prefix`.
    """
    files: dict[Path, pl.DataFrame] = {}
    for name, read_pairs in [("utt2spk", _read_utt2spk), ("spk2utt", _read_spk2utt)]:
        if (path := list_path.with_name(prefix + name)).exists():
            with errors.catching():
                files[path] = _drop_repeated_pairs(read_pairs(path, errors))
    if not files:
        return pl.DataFrame(schema=LABEL_SCHEMA)
    if len(files) == 2:
        _report_disagreements(files, errors)
    path, pairs = next(iter(files.items()))
    if prefix:
        pairs = _match_spellings(pairs, entries["name"])

    if not allow_several and has_duplicates(pairs["utterance"]):
        is_first = pairs["utterance"].is_first_distinct()
        conflicts = pairs.filter(~is_first).join(
            pairs.filter(is_first), on="utterance", maintain_order="left"
        )
        describe = "{0!r} belongs to {1!r} here and to {3!r} in line {2}".format
        report_rows(errors, path, "recordings with two speakers", conflicts, describe)
    _warn_of_lookalikes(pairs, path)

    rows = find_rows(entries["name"], pairs["utterance"])
    if (rows < 0).any():
        speller = Speller(entries["name"])
        unknown = (
            pairs["line", "utterance"].filter(rows < 0).unique("utterance", keep="first", maintain_order=True)
        )
        report_rows(
            errors,
            path,
            "unknown recordings",
            unknown,
            lambda name: f"{name!r} is not in {list_path.name}{speller.suggest(name)}",
        )
    is_missing = np.bincount(rows[rows >= 0], minlength=len(entries)) == 0
    report_missing_entries(entries, is_missing, list_path, "speaker", path.name, errors)
    return pl.DataFrame({"row": rows, "speaker": pairs["speaker"]})


def read_gender_table(path: Path, errors: ValidationErrors, roles: words.Roles | None = None) -> pl.DataFrame:
    """Return the distinct speakers of `path`, with GENDER_SCHEMA. A file that does not exist gives none."""
    if path.exists():
        with errors.catching():
            table = Table(path, errors, roles or {"speaker": words.SPEAKER + " id", "gender": words.GENDER})
            return _check_genders(path, table.read_records(["speaker", "gender"]), errors)
    return pl.DataFrame(schema=GENDER_SCHEMA)


def read_genders(path: Path, errors: ValidationErrors, roles: words.Roles | None = None) -> Genders:
    """Return `read_gender_table` as a dictionary."""
    return dict(read_gender_table(path, errors, roles).iter_rows())


def parse_genders(
    file: object, rows: Iterable[tuple[Line, Sequence[str]]], errors: ValidationErrors
) -> Genders:
    """Return the genders in `rows` of `file`. A row is a line, and a speaker with a word for their gender."""
    cells = [[encode_text(str(cell)) for cell in (line, *pair)] for line, pair in rows]
    records = pl.DataFrame(cells, dict.fromkeys(["line", "speaker", "gender"], pl.String), orient="row")
    return {decode_text(name): gender for name, gender in _check_genders(file, records, errors).iter_rows()}


def _check_genders(file: object, records: pl.DataFrame, errors: ValidationErrors) -> pl.DataFrame:
    """Report misspellings and contradictions in the columns `line`, `speaker` and `gender` of `records`."""
    genders = (
        records["gender"].str.to_lowercase().replace_strict(words.GENDERS, default=None, return_dtype=GENDER)
    )
    if genders.has_nulls():
        misspelled = records["line", "gender"].filter(genders.is_null())
        report_rows(errors, file, "bad genders", misspelled, words.NO_GENDER.format)
    records = records.with_columns(genders).drop_nulls()
    if has_duplicates(records["speaker"]):
        first_records = records.unique("speaker", keep="first", maintain_order=True)
        joined = records.join(first_records, on="speaker", suffix="_first", maintain_order="left")
        conflicts = joined.filter(pl.col("gender") != pl.col("gender_first"))["line", "speaker", "line_first"]
        report_rows(
            errors,
            file,
            "speakers with two genders",
            conflicts,
            lambda speaker, line: f"{decode_text(speaker)!r} has another gender in line {line}",
        )
        records = first_records
    return records[list(GENDER_SCHEMA)]


def lookalikes(lines: Mapping[str, int]) -> list[tuple[int, str]]:
    """Find speakers that may be one name typed in two ways. Return a line and a message for each."""
    seen: dict[str, str] = {}
    return [
        (line, f"the speaker {name!a} looks like {first!a} in line {lines[first]}")
        for name, line in lines.items()
        if (first := seen.setdefault(_normalize_name(name), name)) != name
    ]


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def _warn_of_lookalikes(pairs: pl.DataFrame, path: Path) -> None:
    speakers = pairs["speaker"].unique()
    is_unicode = speakers.str.len_bytes() != speakers.str.len_chars()
    keys = map_text(speakers, is_unicode, _normalize_name).str.to_lowercase().str.strip_chars_end(".")
    if has_duplicates(keys):
        candidates = pairs.filter(pl.col("speaker").is_in(speakers.filter(keys.is_duplicated()).implode()))
        for line, cause in lookalikes(dict(candidates["speaker", "line"].iter_rows()))[:SHOWN]:
            log.warning("%s:%d: %s; they count as two", path, line, cause)


def _read_utt2spk(path: Path, errors: ValidationErrors) -> pl.DataFrame:
    return Table(path, errors, {"utterance": words.UTTERANCE, "speaker": words.SPEAKER}).read_records(_PAIR)


def _read_spk2utt(path: Path, errors: ValidationErrors) -> pl.DataFrame:
    roles = {"speaker": words.SPEAKER, "utterance": words.UTTERANCE + " utterances utts recordings"}
    table = Table(path, errors, roles, separates=after_the_id)
    if table.names and table.names[1:] != ["utterance"]:
        return table.read_records(["speaker", "utterance"])[list(_PAIR_SCHEMA)]
    blocks = [pl.DataFrame(schema=_PAIR_SCHEMA)]
    for block in table.read_field_blocks():
        speakers, texts = block["text"].str.splitn(MARK, 2).struct.unnest()
        texts = texts.fill_null("").str.strip_chars(MARK)
        incomplete = block["line"].filter((speakers == "") | (texts == "")).to_frame()
        cause = "expected a speaker and their recordings"
        report_rows(errors, path, "lines that cannot be used", incomplete, cause.format)
        pairs = pl.DataFrame({"line": block["line"], "utterance": texts.str.split(MARK), "speaker": speakers})
        blocks.append(pairs.explode("utterance").filter(pl.col("utterance") != ""))
    return pl.concat(blocks)


def _drop_repeated_pairs(pairs: pl.DataFrame) -> pl.DataFrame:
    """Return the distinct `pairs` in order of first appearance, each with its last line."""
    if not has_duplicates(pairs["utterance"]):
        return pairs
    return pairs.group_by(_PAIR, maintain_order=True).last()[list(_PAIR_SCHEMA)]


def _match_spellings(pairs: pl.DataFrame, names: pl.Series) -> pl.DataFrame:
    """Spell `pairs` as in `names`: X.npy and X.ark share X.utt2spk, but only an ark escapes spaces in ids."""
    spellings = pl.DataFrame({"key": unescape_names(names), "spelling": names})
    keys = unescape_names(pairs["utterance"])
    if spellings["key"].equals(names) and keys.equals(pairs["utterance"]):
        return pairs
    joined = pairs.with_columns(key=keys).join(
        spellings.unique("key", keep="last"), on="key", how="left", maintain_order="left"
    )
    return _drop_repeated_pairs(
        joined.select("line", pl.coalesce("spelling", "utterance").alias("utterance"), "speaker")
    )


def _report_disagreements(files: dict[Path, pl.DataFrame], errors: ValidationErrors) -> None:
    for path, other_path in (list(files), list(files)[::-1]):
        unmatched = files[path].join(files[other_path], on=_PAIR, how="anti", maintain_order="left")
        describe = partial("{} does not give {!r} to {!r}".format, other_path.name)
        report_rows(errors, path, f"disagreements with {other_path.name}", unmatched, describe)
