"""Score files: reading any tool's and joining it to a key, and writing our own."""

import io
import logging
import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

from rkhs_dask.corpus.audio.files import SUFFIXES
from rkhs_dask.corpus.manifests.columns import encode, rename, slices
from rkhs_dask.corpus.manifests.pairs import SortedPairs
from rkhs_dask.corpus.manifests.score_columns import guess_columns, guess_labelled_columns
from rkhs_dask.corpus.manifests.spoofs import separate_spoofs
from rkhs_dask.corpus.manifests.table import LINE, Names, Table
from rkhs_dask.corpus.manifests.trials import (
    ROLES,
    TrialList,
    condition_names,
    has_ids,
    inspect_trials,
    to_trials,
)
from rkhs_dask.corpus.manifests.validation import Speller, ValidationErrors
from rkhs_dask.corpus.manifests.words import assign_roles, quoted, segment_id, split_segment
from rkhs_dask.corpus.records import Column, Trials
from rkhs_dask.corpus.tables import find_rows
from rkhs_dask.errors import Problems, UserError

log = logging.getLogger(__name__)

_ROLES = {**ROLES, "score": "scores llr similarity cosine"}
_ROWS_PER_WRITE = 1 << 16


def read_scored_trials(
    scores: Path, key: Path, *, score_columns: Names | None = None, key_columns: Names | None = None
) -> tuple[Trials, np.ndarray]:
    """Read a key and a score file. Return the key's trials and their float64 scores.

    There is a score for each row of the key, so with spoof trials for each of `Trials.spoofs.listed`.
    """
    score_findings, key_findings = ValidationErrors(), ValidationErrors()
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(_read_scores, scores, score_columns, score_findings)
        with key_findings.catching():
            keyed = inspect_trials(key, key_columns, key_findings, allow_spoofs=True)
        with score_findings.catching():
            scored, values = reading.result()
    if problems := score_findings.lines() + key_findings.lines():
        raise Problems(problems)
    return separate_spoofs(keyed.trials, keyed.is_spoof, key), values[_join(keyed, scored)]


def read_evaluation(
    paths: Sequence[Path], key: Path | None, score_columns: Names | None, key_columns: Names | None
) -> tuple[Trials, list[np.ndarray]]:
    """Read labelled trials, and each file's scores for them. Without a `key`, the first has the labels."""
    if key is not None:
        read = [
            read_scored_trials(p, key, score_columns=score_columns, key_columns=key_columns) for p in paths
        ]
        return read[0][0], [scores for _, scores in read]
    findings = ValidationErrors()
    first, scores = _read_labelled(paths[0], score_columns, findings)
    if not has_ids(first.trials) and paths[1:]:
        raise UserError(f"{paths[0]}: has no ids, so its trials cannot be paired with those of {paths[1]}")
    others = [_read_scores(path, score_columns, findings) for path in paths[1:]]
    findings.raise_any()
    trials = separate_spoofs(first.trials, first.is_spoof, paths[0])
    return trials, [scores, *(values[_join(first, listed)] for listed, values in others)]


def read_score_files(paths: Sequence[Path], columns: Names | None = None) -> tuple[Trials, np.ndarray]:
    """Read score files of the same trials. Return the first's trials, and their (trials, files) scores."""
    findings = ValidationErrors()
    (first, scores), *others = [_read_scores(path, columns, findings) for path in paths]
    findings.raise_any()
    return first.trials, np.column_stack(
        [scores, *(values[_join(first, listed)] for listed, values in others)]
    )


def write_scores(file: BinaryIO, trials: Trials, scores: np.ndarray) -> None:
    """Write `model test score` lines, with the fewest digits that give each score back exactly."""
    write_fields(file, [_quote_names(trials.model), _quote_names(trials.test)], scores)


def write_fields(file: BinaryIO, fields: Sequence[Column], scores: np.ndarray | None = None) -> None:
    """Write lines of ready text fields, each closed by its score if there are scores."""
    count = len(fields[0].codes)
    if scores is not None and len(scores) != count:
        raise ValueError(f"{len(scores)} scores for {count} trials")
    for rows in slices(count, _ROWS_PER_WRITE):
        columns = {str(index): field.names.gather(field.codes[rows]) for index, field in enumerate(fields)}
        frame = pl.DataFrame(columns if scores is None else columns | {"score": scores[rows]})
        frame.write_csv(buffer := io.BytesIO(), separator=" ", include_header=False, quote_style="never")
        file.write(buffer.getvalue())


def _quote_names(column: Column) -> Column:
    """Return `column` with `quoted` applied to its names."""
    names = column.names
    may_need_quotes = names.str.contains_any([" ", "\t", '"', "#"]) | (names == "")
    return rename(column, quoted) if may_need_quotes.any() else column


def _read_scores(
    path: Path, columns: Names | None, findings: ValidationErrors
) -> tuple[TrialList, np.ndarray]:
    table = Table(path, findings, _ROLES, columns)
    table.skip_unknown_header()
    names = table.names or guess_columns(table)
    if "score" not in names:
        raise UserError(f"{path}: no column is named 'score'; name the columns, such as model,test,score")
    table.names = [name if name in ("model", "test", "channel", "score") else "" for name in names]
    return _scored(table)


def _read_labelled(
    path: Path, columns: Names | None, findings: ValidationErrors
) -> tuple[TrialList, np.ndarray]:
    if columns and "label" not in assign_roles(list(columns), _ROLES):
        raise UserError(f"{path}: the column names {', '.join(columns)} lack 'label'; name it, or give a KEY")
    table = Table(path, findings, {"score": "", "label": ""} | _ROLES, columns)
    titles = table.skip_unknown_header()
    if not table.width:
        raise UserError(f"{path}: holds no trials")
    if not columns:
        by_title = assign_roles(titles, _ROLES) if titles else [""] * table.width
        unnamed = zip(by_title, condition_names(titles, table.width), strict=True)
        known = table.names or [role if role in _ROLES else name for role, name in unnamed]
        table.names = guess_labelled_columns(table, known, list(_ROLES))
    return _scored(table)


def _scored(table: Table) -> tuple[TrialList, np.ndarray]:
    encoded = encode(_with_numbers(table))
    listed = to_trials(table.path, encoded, table.findings, allow_spoofs=True)
    values, lines = encoded.numbers["score"].to_numpy(), encoded.numbers[LINE]
    del encoded
    if len(values) > len(listed.trials):  # some are withdrawn, or faulty
        values = values[np.isin(lines, listed.lines)]
    if not table.findings.lines() and has_ids(listed.trials):
        listed.report_conflicts(values, "score", table.findings)
    return listed, values


def _with_numbers(table: Table) -> Iterator[pl.DataFrame]:
    for frame in table.frames(()):
        numbers = frame["score"].cast(pl.Float64, strict=False)
        bad = np.flatnonzero(~np.isfinite(numbers.to_numpy())).tolist()
        faults = (
            (frame[at, LINE], f"the score {frame[at, 'score']!r} is not a finite number like -1234.5 or 1e-3")
            for at in bad
        )
        table.findings.add_many(table.path, "bad scores", len(bad), faults)
        yield frame.with_columns(numbers)


def _nist_id(name: str) -> str:
    """Kaldi's recipes write `xqaa_A` or `xqaa-A` for the segment and channel of a NIST key."""
    return segment_id(*split_segment(re.sub(r"[-_]([abAB])$", r":\1", name)))


def _bare_id(name: str) -> str:
    """From 2016 on, NIST's segments have one side. Tools leave it out, and some the file's suffix too."""
    stem, suffix = os.path.splitext(name := name.removesuffix(":a"))  # noqa: PTH122
    return stem if suffix.lower() in SUFFIXES else name


def _join(key: TrialList, scored: TrialList) -> np.ndarray:
    """For each trial of the key, its row in the score file."""
    key_pairs, pairs = _comparable_pairs(key, scored)
    rows = key_pairs.find_in(pairs)
    if len(missing := np.flatnonzero(rows < 0)):
        raise _missing_scores(key, scored, missing)
    if not np.array_equal(pairs.pairs, key_pairs.pairs) and (extra := np.sum(pairs.find_in(key_pairs) < 0)):
        log.warning("%s: %d score(s) are for trials that are not in %s", scored.path, extra, key.path)
    return rows


def _comparable_pairs(key: TrialList, scored: TrialList) -> tuple[SortedPairs, SortedPairs]:
    """The trials of both files, numbered by the key's ids."""
    key_model, key_test, key_pairs = key.trials.model, key.trials.test, key.pairs
    model, test = scored.trials.model, scored.trials.test
    if model.names.equals(key_model.names) and test.names.equals(key_test.names):
        return key_pairs, scored.pairs
    counts = len(key_test.names), len(test.names)
    if key.nist_ids != scored.nist_ids:
        key_test, test = rename(key_test, _nist_id), rename(test, _nist_id)
        if (len(key_test.names), len(test.names)) != counts:
            raise UserError(f"{scored.path} or {key.path} spells one segment in two ways; keep to one")
    if not key_test.names.is_in(test.names.implode()).all():
        bare = rename(key_test, _bare_id), rename(test, _bare_id)
        key_test, test = bare if tuple(len(side.names) for side in bare) == counts else (key_test, test)
    model_codes, test_codes = _recode(model, key_model), _recode(test, key_test)
    # Trials with an id that the key lacks go to a model of their own, beyond the key's.
    foreign = (model_codes < 0) | (test_codes < 0)
    model_codes[foreign], test_codes[foreign] = len(key_model.names), 0
    return key_pairs, SortedPairs.of(model_codes, test_codes, len(key_test.names))


def _recode(column: Column, like: Column) -> np.ndarray:
    return find_rows(like.names, column.names)[column.codes]


def _missing_scores(key: TrialList, scored: TrialList, missing: np.ndarray) -> Problems:
    sides = [(key.trials.model, scored.trials.model), (key.trials.test, scored.trials.test)]
    known = [(wanted, set(had.names), Speller(had.names.to_list())) for wanted, had in sides]

    def hint(row: int) -> str:
        for wanted, names, speller in known:
            if (name := wanted.text(row)) not in names:
                return f", which never names {name!r}{speller.suggest(name)}"
        return ""

    findings = ValidationErrors()
    findings.note(f"{scored.path}: lacks {len(missing):,} of the {len(key.trials):,} trials in {key.path}")
    faults = (
        (key.lines[int(row)], f"{key.name(row)!r} is not in the score file{hint(row)}") for row in missing
    )
    findings.add_many(key.path, "trials without a score", len(missing), faults)
    return Problems(findings.lines())
