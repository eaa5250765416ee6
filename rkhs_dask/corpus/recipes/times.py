"""The time columns of a table of recordings, as segments in seconds."""

import math
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rkhs_dask.corpus.audio.reader import OVERSHOOT_SECONDS, Header, probe
from rkhs_dask.corpus.manifests.table import Table
from rkhs_dask.corpus.manifests.words import is_number, normalize_name
from rkhs_dask.corpus.records import Source
from rkhs_dask.errors import BadRecording, UserError

Span = tuple[float, float | None]
"""A start and an end in seconds. None is the end of the file."""
WHOLE: Span = (0.0, None)

_ROLES = {
    **dict.fromkeys(["start", "begin", "beg", "onset", "offset", "from", "tmin"], "start"),
    **dict.fromkeys(["stop", "end", "finish", "until", "to", "tmax"], "end"),
    **dict.fromkeys(["duration", "dur", "length", "len"], "duration"),
}
_UNITS = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], "seconds"),
    **dict.fromkeys(["ms", "msec", "millis", "milliseconds"], "ms"),
    **dict.fromkeys(["sample", "samples", "samp"], "samples"),
    **dict.fromkeys(["frame", "frames", "idx", "index", "pos", "us", "min", "minutes"], "unknown"),
}
_UNIT = "|".join(_UNITS)
_NAME = re.compile(
    rf"(?:t|time|seg|segment|utt|utterance|clip|audio|speech|(?P<before>{_UNIT}))??"
    rf"(?P<role>{'|'.join(_ROLES)})(?:time|timestamp)?(?:in)?(?P<after>{_UNIT})?"
)
_CLOCK = re.compile(r"(?:(\d{1,2}):)?(\d{1,3}):(\d\d(?:\.\d+)?)")
_SPEECHBRAIN = {"id", "start", "stop"}
_ROUNDING_SECONDS = 1.0
_AGREEMENT_SECONDS = 0.05
_SAMPLE_ROW_COUNT = 200
"""At most this many files are opened to judge what the columns of a table mean."""
_IGNORE = "name it `-` in `columns=` to ignore it"


class Row(NamedTuple):
    """One line of a table, with its audio file and the text of its time columns."""

    line: int
    audio: str
    cells: dict[str, str]
    """By the name of each time column."""


class Times:
    """Finds a table's time columns by their names, and their unit by their names or their values."""

    def __init__(self, table: Table) -> None:
        self._table, self._header = table, cache(lambda audio: probe_file(Path(audio)))
        plain = {normalize_name(name): name for name in table.names or ()}
        self._speechbrain = plain.keys() >= _SPEECHBRAIN
        self._columns: dict[str, str] = {}
        """The name of the column for each role."""
        self._units: dict[str, str] = {}
        """The unit of each column whose name states one."""
        found = [(match, name) for word, name in plain.items() if (match := _NAME.fullmatch(word))]
        self.candidates = [name for match, name in found if match["role"] not in ("from", "to")]
        """The names of all time columns."""
        has_onset = any(match["role"] == "onset" for match, _ in found)
        self._redundant: dict[str, str] = {}
        """The role of each further column for a role. Its values must agree with the first's."""
        for match, name in sorted(found, key=lambda pair: _rank_column(pair[0])):
            place = (table.names or []).index(name)
            if match["role"] in ("from", "to") and not table.mostly(place, _is_time):
                continue
            role = "end" if has_onset and match["role"] == "offset" else _ROLES[match["role"]]
            if self._columns.setdefault(role, name) != name:
                self._redundant[name] = role
            if unit := match["after"] or match["before"]:
                self._units[name] = _UNITS[unit]
        if "end" in self._columns:  # SpeechBrain's duration is then that of the whole file
            self._columns.pop("duration", None)
        if "end" in self._columns or "start" not in self._columns:  # durations then cut nothing
            self._redundant = {name: role for name, role in self._redundant.items() if role != "duration"}
        self.names = [*self._columns.values(), *self._redundant]
        """The names of the time columns in use."""

    def spans(self, rows: Sequence[Row], strict: bool = True) -> list[Span | None]:
        """Return each row's start and end in seconds; None for a row with a fault, which is reported.

        Unless `strict`, the times are compared with the files' lengths only if half of a sample disagree,
        which means that a column is misread. The job reports single rows.
        """
        cuts = self._columns.keys() - {"duration"}
        guess = self._guess_unit(rows) if cuts else ""

        def read_span(row: Row, check_length: bool) -> Span | UserError:
            try:
                return self._span(row, guess, check_length) if cuts else self._whole(row, check_length)
            except UserError as error:
                return error

        sample = [] if strict else [read_span(row, True) for row in _take_sample(rows)]
        check_length = 2 * sum(isinstance(span, UserError) for span in sample) >= len(sample)
        spans: list[Span | None] = []
        for row in rows:
            if isinstance(span := read_span(row, check_length), UserError):
                self._table.fault(row.line, "bad times", str(span))
            spans.append(None if isinstance(span, UserError) else span)
        return spans

    def _guess_unit(self, rows: Sequence[Row]) -> str:
        """The unit of the columns that state none: the largest in which most rows lie within their files."""
        names = [name for name in self._columns.values() if name not in self._units]
        values = [[float(row.cells[n]) for n in names if is_number(row.cells[n])] for row in rows]
        if not any(values) or not all(value.is_integer() for own in values for value in own):
            return "seconds"
        reach = sum if "duration" in self._columns else max
        timed_rows = [(reach(own), row) for own, row in zip(values, rows, strict=True) if own]
        stated = [(end, self._header(row.audio)) for end, row in _take_sample(timed_rows)]
        ends = [(end, header) for end, header in stated if header and end > 0]

        def fits(unit: str) -> bool:
            within = (_in_seconds(end, unit, h) <= h.seconds + _ROUNDING_SECONDS for end, h in ends)
            return 2 * sum(within) >= len(ends)

        if fits("seconds"):
            return "seconds"
        if self._speechbrain or not fits("ms"):
            return "samples"
        raise UserError(
            f"{self._table.path}: {' and '.join(map(repr, names))} may count milliseconds or samples; "
            f"say which in the header or with `columns=`, as in {names[0]}_ms or {names[0]}_samples"
        )

    def _span(self, row: Row, guess: str, check_length: bool) -> Span:
        start, end, duration = (self._seconds(row, role, guess) for role in ("start", "end", "duration"))
        for name, role in self._redundant.items():
            self._check_agreement(row, name, {"start": start, "end": end, "duration": duration}[role])
        start = start or 0.0
        if duration is not None:
            end = start + duration
        if self._speechbrain and end == start:  # its way to say "up to the end"
            end = None
        header = self._header(row.audio) if check_length else None
        length = header.seconds if header else math.inf
        if start >= min(length, math.inf if end is None else end) or (end or 0) > length + OVERSHOOT_SECONDS:
            until = "the end" if end is None else f"{end:g} s"
            has = f" of {length:g} s" if header else ""
            raise UserError(f"a segment cannot go from {start:g} s to {until} in {Path(row.audio).name}{has}")
        return start, end

    def _check_agreement(self, row: Row, name: str, seconds: float | None) -> None:
        """Raise unless the redundant column `name` is empty, or gives `seconds` in some unit."""
        text, role = row.cells[name], self._redundant[name]
        first_name = self._columns[role]
        if not text or text == row.cells[first_name]:
            return
        for unit in ("seconds", "ms", "samples") if _is_time(text) and seconds is not None else ():
            header = self._header(row.audio) if unit == "samples" else None
            value = _parse_clock(text) if ":" in text else _in_seconds(float(text), unit, header)
            if abs(value - (seconds or 0)) <= _AGREEMENT_SECONDS:
                return
        raise UserError(f"both {first_name!r} and {name!r} give the {role}, and differ; for one, {_IGNORE}")

    def _seconds(self, row: Row, role: str, guess: str) -> float | None:
        """None for no value, or for an end or duration of -1."""
        name = self._columns.get(role, "")
        text, unit = row.cells.get(name, ""), self._units.get(name, guess)
        if _CLOCK.fullmatch(text):
            return _parse_clock(text)
        if not text or (role != "start" and is_number(text) and float(text) == -1):
            return None
        if not is_number(text) or not 0 <= float(text) < math.inf:
            raise UserError(f"{text!r} in the column {name!r} is not a time like 12.5; {_IGNORE}")
        if unit == "unknown":
            raise UserError(
                f"the unit of {name!r} is not known; name it {role}_s, {role}_ms or {role}_samples"
            )
        header = self._header(row.audio) if unit == "samples" else None
        if header is None and unit == "samples":
            raise UserError(f"{row.audio} cannot be read, so its samples cannot be turned into seconds")
        return _in_seconds(float(text), unit, header)

    def _whole(self, row: Row, check_length: bool) -> Span:
        """A duration without a start only describes the file, if it is the file's length in any unit."""
        name = self._columns.get("duration", "")
        if check_length and row.cells.get(name) and (header := self._header(row.audio)):
            units = ("seconds", "ms", "samples")
            lengths = [self._seconds(row, "duration", unit) for unit in units]
            if all(one is not None and abs(one - header.seconds) > _ROUNDING_SECONDS for one in lengths):
                raise UserError(
                    f"{name!r} is {row.cells[name]}, but {Path(row.audio).name} has {header.seconds:g} s; "
                    f"add a column `start` to cut a segment, or {_IGNORE}"
                )
        return WHOLE


def is_cut_column(name: str) -> bool:
    """Return whether a table's column `name` gives the start or the end of a segment."""
    match = _NAME.fullmatch(normalize_name(name))
    return match is not None and _ROLES[match["role"]] != "duration"


def _rank_column(match: re.Match[str]) -> tuple[int, bool]:
    """Return the sort key by which a role's column is chosen: a known unit first, and `length` last."""
    unit = _UNITS.get(match["after"] or match["before"], "")
    return ["seconds", "ms", "samples", "", "unknown"].index(unit), match["role"] in ("length", "len")


def _parse_clock(text: str) -> float:
    return sum(float(part) * 60**index for index, part in enumerate(reversed(text.split(":"))))


def _take_sample[Item](items: Sequence[Item]) -> Sequence[Item]:
    return items[:: math.ceil(len(items) / _SAMPLE_ROW_COUNT) or 1]


def _is_time(text: str) -> bool:
    return is_number(text) or bool(_CLOCK.fullmatch(text))


def _in_seconds(value: float, unit: str, header: Header | None) -> float:
    return value / {"seconds": 1, "ms": 1000, "samples": header.rate if header else math.nan}[unit]


def probe_file(audio: Path) -> Header | None:
    """Return the header of `audio`, or None if it cannot be read. The run reports such a file."""
    try:
        return probe(Source(str(audio.absolute())))
    except BadRecording:
        return None
