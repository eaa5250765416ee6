"""The table of findings: writing it, and reading it back with the user's corrections."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import cast

import polars as pl

from rkhs_dask.archive.findings import ACTIONS, KINDS, Action, Audit, Finding, Kind
from rkhs_dask.corpus.manifests.fields import anywhere
from rkhs_dask.corpus.manifests.multiline import LINE_BREAK
from rkhs_dask.corpus.manifests.table import Table
from rkhs_dask.corpus.manifests.validation import Speller, ValidationErrors
from rkhs_dask.corpus.source_columns import decode_text
from rkhs_dask.errors import UserError, suggestion
from rkhs_dask.report.archive.output import encode_csv

COLUMNS = (
    *("finding", "action", "recording", "label", "suggested", "other"),
    *("score", "start", "end", "other_start", "detail"),
)
_ROLES = {"action": "", "recording": "", "finding": "kind"} | dict.fromkeys(
    ("label", "suggested", "other", "detail"), ""
)


def encode_findings(findings: Iterable[Finding]) -> bytes:
    """Return `findings` as CSV with COLUMNS."""
    return encode_csv(COLUMNS, map(_get_cells, findings))


def encode_measures(measures: pl.DataFrame) -> bytes:
    """Return `Audit.measures` as CSV."""
    return encode_csv(measures.columns, _iter_measures(measures))


def convert_audit(audit: Audit, has_other: bool) -> dict[str, object]:
    """Return what `audit --json` prints. Only an audit of two archives has the keys of leaks."""
    keys = [
        "mislabelled",
        "duplicates",
        "same_speaker",
        *["leaked_recordings", "leaked_speakers"] * has_other,
    ]
    return {key: getattr(audit, key) for key in [*keys, "multi_speaker", "excerpts", "skipped"]} | {
        "findings": [dict(zip(COLUMNS, _get_cells(finding), strict=True)) for finding in audit.findings],
        "measures": [
            dict(zip(audit.measures.columns, row, strict=True)) for row in _iter_measures(audit.measures)
        ],
    }


def _get_cells(finding: Finding) -> list[object]:
    return [finding.kind, *(getattr(finding, name) for name in COLUMNS[1:])]


def _iter_measures(measures: pl.DataFrame) -> Iterator[tuple[object, ...]]:
    for name, label, *values in measures.iter_rows():
        yield decode_text(name), label and decode_text(label), *values


def read_findings(path: Path, recordings: Collection[str], labels: Collection[str]) -> list[Finding]:
    """Read a table of findings about `recordings`, which have `labels`. Scores and times are not read.

    A row without a `finding` is the user's own, and gets the kind `manual`.
    """
    if not path.is_file():
        raise UserError(f"{path}: no such file")
    errors = ValidationErrors()
    table = Table(path, errors, _ROLES, separates=anywhere, multiline=True)
    if table.names is None:
        raise UserError(f"{path}: is not a table of findings, whose header names `action` and `recording`")
    known_recordings, known_labels = _Names(recordings, "recording"), _Names(labels, "label")
    findings, targets = [], dict[tuple[str, str | None], tuple[int, str | None]]()
    columns = list(_ROLES)
    for line, (action, recording, kind, label, suggested, other, detail) in table.records(
        columns[:1], columns[1:]
    ):
        try:
            finding = _parse_row(kind.casefold(), action.casefold(), recording, label, suggested)
            is_active = finding.action != "keep"
            finding = replace(
                finding,
                recording=known_recordings.resolve(recording, is_active),
                label=known_labels.resolve(label, is_active and not recording),
                suggested=known_labels.resolve(suggested, False),
                other=known_recordings.resolve(other, False),
                detail=detail.replace(LINE_BREAK, " ") or None,
            )
        except UserError as error:
            table.fault(line, "bad findings", str(error))
            continue
        if finding.action == "relabel":
            first_line, first = targets.setdefault(
                (finding.action, finding.recording), (line, finding.suggested)
            )
            if first != finding.suggested:
                table.fault(line, "bad findings", f"line {first_line} relabels this recording as {first!r}")
        findings.append(finding)
    errors.raise_any()
    return findings


def _parse_row(kind: str, action: str, recording: str, label: str, suggested: str) -> Finding:
    """Return a finding with `kind` and `action`. Raise `UserError` if the row lacks what that needs."""
    if action not in ACTIONS:
        hint = suggestion(action, ACTIONS) or f"; write {', '.join(ACTIONS[:-1])} or {ACTIONS[-1]}"
        raise UserError(f"{action!r} is not an action{hint}")
    needs = {
        "remove": {"recording` or `label": recording or label},
        "relabel": {"recording": recording, "suggested": suggested},
        "merge": {"label": label, "suggested": suggested},
    }
    if missing := [name for name, value in needs.get(action, {}).items() if not value]:
        raise UserError(f"`{action}` needs a value in the column `{missing[0]}`")
    if action == "merge" and recording:
        raise UserError("`merge` changes every recording of a label; for this one alone, write `relabel`")
    return Finding(cast(Kind, kind if kind in KINDS else "manual"), cast(Action, action))


class _Names:
    """Finds `names` in cells that have the escapes of `encode_csv`, or a spreadsheet's changes."""

    def __init__(self, names: Collection[str], noun: str) -> None:
        self._names, self._noun = set(names), noun

    def resolve(self, cell: str, is_required: bool) -> str | None:
        """Return the name for `cell`, or None if it is empty. Unless `is_required`, it may be a new name."""
        if not cell or cell in self._names:
            return cell or None
        matches = self._by_key.get(_normalise_name(cell), [])
        if len(matches) > 1:
            raise UserError(f"{cell!r} may be the {self._noun} {matches[0]!r} or {matches[1]!r}")
        if not matches and is_required:
            raise UserError(f"the source has no {self._noun} named {cell!r}{self._speller.suggest(cell)}")
        return matches[0] if matches else cell

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        by_key = defaultdict(list)
        for name in sorted(self._names):
            by_key[_normalise_name(name.encode(errors="backslashreplace").decode())].append(name)
        return by_key

    @cached_property
    def _speller(self) -> Speller:
        return Speller(self._names)


def _normalise_name(name: str) -> str:
    """Drop letter case, white space, a leading apostrophe, and a number's leading zeros."""
    return re.sub(
        r"^0+(?=\d+$)", "", "".join(name.removeprefix("'").replace(LINE_BREAK, "").split()).casefold()
    )
