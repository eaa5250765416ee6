"""The call tables of Switchboard and Fisher, which name the speaker on each side of each call."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rkhs_dask.corpus.manifests.table import Table
from rkhs_dask.corpus.manifests.validation import ValidationErrors
from rkhs_dask.corpus.manifests.words import GENDERS
from rkhs_dask.corpus.recipes.nist_lists import Row, Segment
from rkhs_dask.errors import UserError


class _Layout(NamedTuple):
    """The columns, from 0, of side A's and side B's speaker and gender. The first column is the call."""

    speakers: tuple[int, int]
    genders: tuple[int, int] | None
    stem: str = "sw_{}"
    """A call's file, unless the table names that."""


_FISHER = _Layout((1, 3), (2, 4), "fe_03_{:0>5}")
_FISHER_ROLES = dict.fromkeys(["callid", "apin", "asxdl", "bpin", "bsxdl"], "")
"""Its columns are found by their names, and taken in this order."""
_SWITCHBOARD_1 = _Layout((2, 3), None, "sw{:0>5}")
_CELLULAR = _Layout((1, 2), (3, 4))
_PHASE_1, _PHASE_2, _PHASE_3 = _Layout((2, 3), (5, 6)), _Layout((2, 3), (4, 5)), _Layout((3, 4), (5, 6))
_NAMES = ("calldata.tbl", "callstat.tbl", "callstats.tbl", "conv_tab.csv", "conv.tab")


def is_call_table(path: Path) -> bool:
    """Return whether a file has the name that one of these corpora gives its table."""
    return path.name.lower().endswith(_NAMES)


def read_calls(path: Path, findings: ValidationErrors) -> Iterator[Row]:
    """Yield both sides of each call. Speakers get their corpus as a prefix, since each numbers its own."""
    table = _table(path, findings)
    layout = _layout(table)
    listed = table.records(list(_FISHER_ROLES)) if layout == _FISHER else table.rows()
    rows = [(line, cells) for line, cells in listed if any(map(str.isdigit, cells[0]))]  # not a header
    calls = [cells[0] for _, cells in rows]
    if layout == _PHASE_2:  # its files are named in another table, which has a row for each side
        calls = [cells[0] for _, cells in _table(_beside(path, "callinfo.tbl"), findings).rows()][1::2]
        if len(calls) != len(rows):
            raise UserError(f"{path}: has {len(rows):,} calls, and callinfo.tbl beside it has {len(calls):,}")
    callers = {}
    if layout.genders is None and (known := _beside(path, "caller_tab.csv")).exists():
        callers = {cells[0]: cells[3] for _, cells in _table(known, findings).rows() if len(cells) > 3}
    for (line, cells), call in zip(rows, calls, strict=True):
        if len(cells) <= max(*layout.speakers, *layout.genders or ()):
            table.fault(line, "lines that cannot be read", f"{len(cells)} field(s) are too few for a call")
            continue
        stem = layout.stem.format(call) if call.isdigit() else call.partition(".")[0]
        for side in (0, 1):
            pin = cells[layout.speakers[side]]
            word = cells[layout.genders[side]] if layout.genders else callers.get(pin, "")
            gender = GENDERS.get(word[:1].lower())
            # Some of Fisher's PINs were shared by a man and a woman.
            speaker = f"fe_{pin}{gender or ''}" if layout == _FISHER else f"sw_{pin}"
            yield Row(path, line, [], [Segment(stem, side)], gender, speaker if pin else None)


def _table(path: Path, findings: ValidationErrors) -> Table:
    return Table(path, findings, _FISHER_ROLES)


def _beside(path: Path, name: str) -> Path:
    """Discs often mount in capitals."""
    return path.with_name(name.upper() if path.name.isupper() else name)


def _layout(table: Table) -> _Layout:
    def has_genders(layout: _Layout) -> bool:
        return all(table.mostly(at, GENDERS.__contains__) for at in layout.genders or ())

    name = table.path.name.lower()
    if name.endswith("calldata.tbl"):
        return _FISHER
    if "conv" in name:
        return _SWITCHBOARD_1
    by_number = table.mostly(0, str.isdigit)
    for layout in (_CELLULAR, _PHASE_2, _PHASE_3 if by_number else _PHASE_1):
        if has_genders(layout):
            return layout
    raise UserError(f"{table.path}: found no two columns of M and F where Switchboard's tables have them")
