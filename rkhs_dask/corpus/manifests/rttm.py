"""NIST's RTTM format: `SPEAKER recording channel start duration <NA> <NA> speaker <NA> <NA>`."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

from rkhs_dask.corpus.manifests.escapes import escape_key, unescape_name
from rkhs_dask.corpus.manifests.timed_lines import (
    get_stem,
    has_suffix,
    is_decimal,
    iterate_fields,
    parse_seconds,
    read_by_recording,
)
from rkhs_dask.corpus.manifests.validation import ValidationErrors
from rkhs_dask.errors import UserError, suggestion
from rkhs_dask.turns import Turn

RTTM_SUFFIX = ".rttm"
_RECORD_TYPES = (
    *("SPEAKER", "SPKR-INFO", "SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH"),
    *("FILLER", "EDIT", "IP", "SU", "CB", "A/P"),
)
_MIN_FIELD_COUNT = 8
_LAYOUT = "SPEAKER recording channel start duration <NA> <NA> speaker <NA> <NA>"


class TurnRecord(NamedTuple):
    """A turn, with its line number and its channel field as written."""

    turn: Turn
    line: int
    channel: str = ""


def encode_rttm(recording_id: str, turns: Iterable[Turn]) -> bytes:
    """Return a SPEAKER line for each of `turns`, with times in milliseconds and separators escaped."""
    lines, recording_field = [], escape_key(recording_id)
    for turn in turns:
        if not (recording_id and turn.speaker):
            raise UserError(f"RTTM requires a recording id and a speaker, but got {recording_id!r}, {turn}")
        # Rounding the end instead of the duration keeps adjacent turns adjacent.
        start_ms, end_ms = round(turn.start * 1000), round(turn.end * 1000)
        times = f"{start_ms / 1000:.3f} {(end_ms - start_ms) / 1000:.3f}"
        lines.append(f"SPEAKER {recording_field} 1 {times} <NA> <NA> {escape_key(turn.speaker)} <NA> <NA>\n")
    return "".join(lines).encode()


def read_rttm(path: str | os.PathLike[str]) -> dict[str, list[Turn]]:
    """Return the sorted turns by recording id of the RTTM file `path`, or of all under that directory.

    A file without records is a recording without speech, whose id is the file's stem.
    """

    def read_turns(file: Path) -> dict[str, list[Turn]]:
        return {
            recording_id: sorted(record.turn for record in records)
            for recording_id, records in read_rttm_records(file).items()
        }

    return read_by_recording(Path(path), RTTM_SUFFIX, read_turns)


def read_rttm_records(path: Path) -> dict[str, list[TurnRecord]]:
    """Return the SPEAKER records of the file `path` by recording id, in the order of their lines."""
    errors, records = ValidationErrors(), dict[str, list[TurnRecord]]()
    for line, fields in iterate_rttm_fields(path):
        record_type = fields[0].upper()
        try:
            if record_type == "SPEAKER":
                record = TurnRecord(_parse_turn(fields), line, fields[2])
                records.setdefault(unescape_name(fields[1]), []).append(record)
            elif record_type in _RECORD_TYPES:
                if len(fields) >= _MIN_FIELD_COUNT:
                    records.setdefault(unescape_name(fields[1]), [])
            elif record_type != "TYPE" or any(map(is_decimal, fields)):  # anything but a header row
                hint = suggestion(record_type[:40], _RECORD_TYPES)
                raise UserError(f"{fields[0][:40]!r} is not an RTTM record type{hint}; expected `{_LAYOUT}`")
        except UserError as error:
            errors.add(path, line, "invalid lines", str(error))
    errors.raise_any()
    return records or {get_stem(path): []}


def iterate_rttm_fields(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the fields of each record of the file `path`."""
    return iterate_fields(path, _MIN_FIELD_COUNT)


def normalize_fields(fields: list[str]) -> list[str]:
    """Return at least eight `fields` that blanks can separate, with a speaker of several words as one."""
    head = [escape_key(unescape_name(field)) or "<NA>" for field in fields[:7]]
    speaker_words, other_fields = _split_speaker(fields[7:] or ["<NA>"])
    speaker = escape_key(unescape_name(" ".join(speaker_words))) or "<NA>"
    return [*head, *["<NA>"] * (7 - len(head)), speaker, *(field or "<NA>" for field in other_fields)]


def is_rttm(path: Path) -> bool:
    """Return whether `path` has the suffix of RTTM, or is a regular file that starts with an RTTM record."""
    if has_suffix(path, RTTM_SUFFIX):
        return True
    try:
        rows = list(islice(iterate_fields(path, _MIN_FIELD_COUNT), 1)) if path.is_file() else []
    except UserError:
        return False  # the reader of the other format reports it
    return any(fields[0].upper() in _RECORD_TYPES and any(map(_is_null, fields)) for _, fields in rows)


def _parse_turn(fields: list[str]) -> Turn:
    if len(fields) < _MIN_FIELD_COUNT:
        raise UserError(f"expected `{_LAYOUT}`, but found {len(fields)} field(s)")
    if is_decimal(fields[5]):
        raise UserError(f"expected `{_LAYOUT}`; if the recording id contains spaces, put it in double quotes")
    if not fields[1]:
        raise UserError("the recording id in field 2 is empty")
    start, duration = parse_seconds(fields[3], "start"), parse_seconds(fields[4], "duration")
    return Turn(start, round(start + duration, 9), _parse_speaker(fields[7:]))


def _parse_speaker(fields: list[str]) -> str:
    """Return the speaker from the `fields` after the seventh."""
    if not fields[0] or _is_null(fields[0]):
        raise UserError(f"the speaker in field 8 is missing; expected `{_LAYOUT}`")
    return unescape_name(" ".join(_split_speaker(fields)[0]))


def _split_speaker(fields: list[str]) -> tuple[list[str], list[str]]:
    """Split the `fields` after the seventh into the speaker's and the rest. A name may span several."""
    words = list(takewhile(lambda field: not field.startswith((";;", "#")), fields[1:]))
    for _ in ("lookahead", "confidence"):
        if words and (_is_null(words[-1]) or is_decimal(words[-1])):
            words.pop()
    count = 1 + len(list(takewhile(lambda word: word and not _is_null(word), words)))
    return fields[:count], fields[count:]


def _is_null(field: str) -> bool:
    return field.upper() == "<NA>"
