"""Trial lists and keys: Kaldi's, VoxCeleb's, NIST's, and any table with named columns."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from rkhs_dask.corpus.manifests import words
from rkhs_dask.corpus.manifests.columns import EncodedTable, encode, rename, select, spread, texts
from rkhs_dask.corpus.manifests.pairs import SortedPairs, has_repeats
from rkhs_dask.corpus.manifests.spoofs import find_label_columns
from rkhs_dask.corpus.manifests.table import LINE, Table
from rkhs_dask.corpus.manifests.validation import Speller, ValidationErrors
from rkhs_dask.corpus.manifests.words import (
    GENDERS,
    LABELS,
    PLAIN_LABELS,
    SIDES,
    SPOOF,
    segment_id,
    split_segment,
)
from rkhs_dask.corpus.records import Column, Trials
from rkhs_dask.errors import UserError

log = logging.getLogger(__name__)

ROLES = {
    "model": "modelid enroll enrol enrollid enrolid enrollment enrolment enrollmentid enrolmentid "
    "enrollfile enrollutt utt1 file1 path1 wav1 audio1 id1 speaker speakerid spk spkid",
    "test": "testid segment segmentid seg testsegment testfile testutt probe probeid "
    "utt2 file2 path2 wav2 audio2 id2 utterance utteranceid utt uttid",
    "label": "answer key targettype trialtype istarget target truth groundtruth",
    "channel": words.CHANNEL,
    "gender": words.GENDER,
    "isscored": "",
}
_FLAGS = {"y": True, "n": False, **LABELS}
_NO_LABEL = "{!r} is not a label; write target or nontarget, or name the file's columns"
_NIST_2010_WIDTH = 14
"""Model, segment, channel, answer, `is_scored` and nine conditions. The key of 2008 has eight flags."""
NO_ID = "-"
_NIST_2006_KEY = ["test", *[""] * 5, "channel", "", "", "model", *[""] * 5, "label"]


@dataclass(frozen=True)
class TrialList:
    """Trials with the lines that they came from."""

    path: Path | str
    trials: Trials
    lines: pl.Series
    nist_ids: bool
    """Whether test ids were put together from a segment and a channel column."""
    withdrawn: frozenset[tuple[str, str]]
    """The model and test of each trial that a NIST key marks as `bad` or unscored. `trials` lacks them."""
    summed_tests: frozenset[str] = frozenset()
    """The tests of `trials` that a NIST key gives neither side of a call. Their ids have the channel `a`."""
    is_spoof: np.ndarray | None = None
    """The (trials,) mask of the spoof trials, if there are any. `separate_spoofs` takes them out."""

    @cached_property
    def pairs(self) -> SortedPairs:
        """The trials in sorted order, for finding repeats and for joining."""
        return SortedPairs.of(self.trials.model.codes, self.trials.test.codes, len(self.trials.test.names))

    def name(self, row: int) -> str:
        """Return `MODEL TEST` for a row."""
        return f"{self.trials.model.text(row)} {self.trials.test.text(row)}"

    def report_unknown(
        self, column: Column, what: str, known: Collection[str], where: object, findings: ValidationErrors
    ) -> None:
        """Report each id of a column that is not among the `known`, at its first line."""
        unknown = [code for code, name in enumerate(column.names) if name not in known]
        speller = Speller(known)

        def fault(code: int) -> tuple[int, str]:
            name, rows = column.names[code], np.flatnonzero(column.codes == code)
            count = f" of {len(rows):,} trials" if len(rows) > 1 else ""
            cause = f"the {what} {name!r}{count} is not in {where}{speller.suggest(name)}"
            return self.lines[int(rows[0])], cause

        findings.add_many(self.path, f"unknown {what}s", len(unknown), map(fault, unknown))

    def report_conflicts(self, values: np.ndarray, what: str, findings: ValidationErrors) -> None:
        """Report repeated trials whose `values` (trials,) differ. `what` names such a value."""
        earlier, later = self.pairs.conflicts(values)
        faults = (
            (self.lines[b], f"the trial {self.name(b)!r} has another {what} in line {self.lines[a]}")
            for a, b in zip(map(int, earlier), map(int, later), strict=True)
        )
        findings.add_many(self.path, f"repeated trials with different {what}s", len(later), faults)


def inspect_trials(
    path: Path,
    columns: Sequence[str] | None,
    findings: ValidationErrors,
    keep_summed: bool = False,
    *,
    allow_spoofs: bool = False,
) -> TrialList:
    """Read a trial list, noting bad lines. `columns` are model, test, label, channel, `-` or conditions.

    The summed-channel trials of NIST's key of 2006 are left out, unless `keep_summed` is true.
    The label `spoof` is an error unless `allow_spoofs` is true.
    """
    table = Table(path, findings, ROLES, columns)
    titles = table.skip_unknown_header()
    if table.names and "label" not in table.names:
        table.names = _with_label(table, table.names)
    guess = _guess_columns(table, titles)
    summed = not table.names and guess == _NIST_2006_KEY
    return to_trials(
        path, encode(table.frames(guess)), findings, summed, keep_summed, allow_spoofs=allow_spoofs
    )


def to_trials(
    path: Path | str,
    table: EncodedTable,
    findings: ValidationErrors,
    has_summed: bool = False,
    keep_summed: bool = False,
    *,
    allow_spoofs: bool = False,
) -> TrialList:
    """Check and convert encoded rows. Text columns without a role become conditions.

    Rows without ids all get the id `NO_ID`. With `has_summed`, those of neither side of a call are left out,
    or with `keep_summed` get the channel `a`. `allow_spoofs` is as for `inspect_trials`.
    """
    if table.numbers.is_empty():
        raise UserError(f"{path}: holds no trials")
    lines, columns = table.numbers[LINE], dict(table.text_columns)
    keep, withdrawn = np.ones(len(lines), bool), np.empty(0, int)
    summed_tests = frozenset[str]()
    if not (named := {"model", "test"} <= columns.keys()):
        columns |= dict.fromkeys(["model", "test"], Column([NO_ID], np.zeros(len(lines), np.int32)))

    def report_invalid(name: str, is_invalid: np.ndarray, cause: str) -> None:
        """Report and drop the rows of the column `name` whose text is marked in `is_invalid` (names,)."""
        column = columns[name]
        if is_invalid.any():
            bad = np.flatnonzero(is_invalid[column.codes])
            errors = ((lines[row], cause.format(column.text(row))) for row in map(int, bad))
            findings.add_many(path, f"lines with a bad {name}", len(bad), errors)
            keep[bad] = False

    def check(name: str, valid: Callable[[str], bool], cause: str) -> None:
        report_invalid(name, np.array([not valid(text) for text in columns[name].names], bool), cause)

    for side in ("model", "test"):
        report_invalid(side, (columns[side].names == "").to_numpy(), f"the {side} is empty")
    # A column named `channel` may also be a condition, such as `phone` or `mic`.
    has_sides = "channel" in columns and any(name.lower() in SIDES for name in columns["channel"].names)
    if nist_ids := has_sides or has_summed:
        if not has_summed:
            check("channel", _among(SIDES), words.NO_SIDE)
        channel = columns.pop("channel")
        columns["test"] = _with_channel(columns["test"], channel)
        if has_summed:
            summed_rows = np.flatnonzero(~spread(channel, _among(SIDES)))
            if keep_summed:
                summed_tests = frozenset(texts(columns["test"], summed_rows))
            else:
                withdrawn = summed_rows
    if "label" in columns:
        check("label", _among([*LABELS, *["bad"] * nist_ids, *[SPOOF] * allow_spoofs]), _NO_LABEL)
        if nist_ids:
            withdrawn = np.union1d(withdrawn, np.flatnonzero(spread(columns["label"], _among(["bad"]))))
        if any(map(_among(["known_nontarget", "unknown_nontarget"]), columns["label"].names)):
            columns["known"] = rename(columns["label"], lambda name: "YN"[name.lower().startswith("unknown")])
    if "isscored" in columns:
        check("isscored", _among(_FLAGS), "{!r} does not say if it is scored; write Y or N")
        scored = spread(columns.pop("isscored"), lambda name: _FLAGS.get(name.lower(), True))
        withdrawn = np.union1d(withdrawn, np.flatnonzero(~scored))
    if len(withdrawn):
        message = "%s: left out %d trial(s) that the key marks as bad, not scored or summed"
        log.warning(message, path, len(withdrawn))
        keep[withdrawn] = False
    bad_pairs = zip(texts(columns["model"], withdrawn), texts(columns["test"], withdrawn), strict=True)
    if not keep.all():
        lines, columns = lines.filter(keep), {name: select(column, keep) for name, column in columns.items()}

    model, test = columns.pop("model"), columns.pop("test")
    target = is_spoof = None
    if labels := columns.pop("label", None):
        target = spread(labels, lambda name: LABELS.get(name.lower(), False))
        is_spoof = spread(labels, _among([SPOOF])) if any(map(_among([SPOOF]), labels.names)) else None
    if "gender" in columns:
        columns["gender"] = rename(columns["gender"], lambda name: GENDERS.get(name.lower(), name))
    listed = TrialList(
        path,
        Trials(model, test, target, columns),
        lines,
        nist_ids,
        frozenset(bad_pairs),
        summed_tests,
        is_spoof,
    )
    # This check takes less memory than `pairs`, which only a list with repeats then needs.
    if target is not None and named and has_repeats(model.codes, test.codes, len(test.names)):
        listed.report_conflicts(target if is_spoof is None else target + 2 * is_spoof, "label", findings)
    return listed


def has_ids(trials: Trials) -> bool:
    """Return whether the rows of `trials` came with model and test ids."""
    return trials.model.names.head(2).to_list() != [NO_ID]


def condition_names(titles: Sequence[str], width: int) -> list[str]:
    """Name columns by their titles; by their place where there are none, or a title is taken."""
    usable, taken = len(titles) == len(set(titles)) == width, ROLES.keys() - {"gender"}
    return [titles[at] if usable and titles[at] not in taken else f"column{at + 1}" for at in range(width)]


def _among(known: Collection[str]) -> Callable[[str], bool]:
    return lambda name: name.lower() in known


def _with_channel(test: Column, channel: Column) -> Column:
    sided = test.codes * 2 + spread(channel, lambda name: SIDES.get(name.lower(), 0), np.int32)
    used = np.flatnonzero(np.bincount(sided))
    codes = np.zeros(2 * len(test.names), np.int32)
    codes[used] = np.arange(len(used))
    segments = test.names.to_list()
    names = [segment_id(split_segment(segments[code // 2])[0], code % 2) for code in used.tolist()]
    return rename(Column(names, codes[sided]), str)


def _with_label(table: Table, names: list[str]) -> list[str]:
    """A column full of `target` and `nontarget` is the label, whatever it is called."""
    found = find_label_columns(table, [at for at, name in enumerate(names) if name and name not in ROLES])
    return ["label" if at in found[:1] else name for at, name in enumerate(names)]


def _guess_columns(table: Table, titles: list[str]) -> list[str]:
    def labels(at: int) -> bool:
        return table.mostly(at, lambda word: word in LABELS or word == SPOOF)

    def extras(known: list[str]) -> list[str]:
        return known + condition_names(titles, table.width)[len(known) :]

    if table.width <= 2:
        return ["model", "test"]
    if table.mostly(15, [*PLAIN_LABELS, "bad"].__contains__):
        return _NIST_2006_KEY
    if table.mostly(2, SIDES.__contains__) and not (table.width == 3 and labels(0)):
        flags = [f"condition{at}" for at in range(1, table.width - 3)]
        if any("known_" in row[3].lower() for row in table.sample if len(row) > 3):
            flags.insert(0, "")  # no public reader shows what it means
        elif table.width >= _NIST_2010_WIDTH and table.mostly(4, _FLAGS.__contains__):
            flags.insert(0, "isscored")
        return ["model", "test", "channel", "label", *flags][: table.width]
    found = find_label_columns(table, list(range(2, table.width)))
    if found and not labels(0) and not table.mostly(2, LABELS.__contains__):
        return ["label" if at == found[0] else name for at, name in enumerate(extras(["model", "test"]))]
    if labels(0) and not labels(2):
        return extras(["label", "model", "test"])
    return extras(["model", "test", "label"])
