"""A table of recordings: a user's own, or one of NeMo, lhotse, SpeechBrain, WeSpeaker or Common Voice."""

import json
import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from rkhs_dask.corpus.audio.files import SUFFIXES
from rkhs_dask.corpus.manifests import words
from rkhs_dask.corpus.manifests.fields import anywhere
from rkhs_dask.corpus.manifests.json_lists import INTERVALS_COLUMN
from rkhs_dask.corpus.manifests.speakers import Genders, lookalikes, parse_genders
from rkhs_dask.corpus.manifests.table import Table
from rkhs_dask.corpus.manifests.validation import SHOWN, ValidationErrors
from rkhs_dask.corpus.real_paths import resolve_links
from rkhs_dask.corpus.recipes.manifest_paths import PathLocator
from rkhs_dask.corpus.recipes.protocol import Utterance
from rkhs_dask.corpus.recipes.times import WHOLE, Row, Span, Times
from rkhs_dask.corpus.records import Gender, Intervals
from rkhs_dask.corpus.shards.locations import get_file_location
from rkhs_dask.corpus.source_columns import encode_text
from rkhs_dask.errors import UserError

log = logging.getLogger(__name__)

ROLES = {
    "path": words.PATH + " audiofilepath audiofilename recording",
    "speaker": words.SPEAKER + " clientid person name label",
    "gender": words.GENDER,
    "session": "sessionid",
    "channel": words.CHANNEL,
}


class ManifestRows(NamedTuple):
    """The distinct `utterances` of a table. Its row i lies in `lines[i]`, and is `utterances[indices[i]]`."""

    utterances: list[Utterance]
    lines: list[int]
    indices: list[int]


def read_manifest(
    path: Path, columns: Sequence[str] | None, strict: bool = True, root: Path | None = None
) -> list[Utterance]:
    """Read a table of recordings, each with its path as typed for an id. Relative paths start at `root`.

    Unless `strict`, it needs no speakers, doubtful labels give warnings, and a file that is missing or too
    short is left for the job to name.
    """
    return read_rows(open_manifest(path, columns, strict), strict, root).utterances


def open_manifest(path: Path, columns: Sequence[str] | None, strict: bool) -> Table:
    """Open the table `path`, and name its columns by `columns`, by its header, or by its values."""
    open_table = partial(Table, path, ValidationErrors(), separates=anywhere, multiline=True)
    if columns and all("=" in column for column in columns):
        table, columns = _rename_columns(open_table, columns)
    else:
        table = open_table(ROLES)
    if table.names is None and (columns or not strict):
        table = open_table({"path": ROLES["path"]})
        table.names = table.names and words.assign_roles(table.names, ROLES)
    if columns:
        table.names = words.assign_roles(list(columns), ROLES)
        if missing := [role for role in list(ROLES)[: 1 + strict] if role not in table.names]:
            raise UserError(f"{path}: the column names {', '.join(columns)} lack {missing[0]!r}")
        if not table.header and _starts_with_header(table, table.names.index("path")):
            table.skip_first_row()
    if table.names is None and any(table.mostly(at, words.is_number) for at in range(3, table.width)):
        raise UserError(
            f"{path}: has columns of numbers, which may be times; add a header, or name them with `columns=`"
        )
    if table.names is None:
        path_second = table.mostly(1, lambda cell: cell.endswith(SUFFIXES))
        table.names = ["speaker", "path", "gender"] if path_second else ["path", "speaker", "gender"]
        if not strict and table.mostly(2, lambda cell: cell not in {*words.GENDERS, *words.UNSTATED_GENDERS}):
            table.names[2] = ""
        if not strict and _starts_with_header(table, int(path_second)):
            table.skip_first_row()
    if "path" not in table.names and table.header:
        raise UserError(
            f"{path}: no column is named 'path'; say which of {', '.join(table.header[:20])} it is, "
            f"as in `columns=path={table.header[0].replace(' ', '')}`"
        )
    table.check_names()
    return table


def _rename_columns(
    open_table: Callable[[words.Roles], Table], renamings: Sequence[str]
) -> tuple[Table, list[str]]:
    """Return the table and the names of all its columns. `renamings` are `NEW=OLD`, or `OLD=-`."""
    sides = (renaming.partition("=")[::2] for renaming in renamings)
    pairs = [(left, "-") if right.strip() == "-" else (right, left) for left, right in sides]
    new_names = {words.normalize_name(old): new.strip() for old, new in pairs}
    table = open_table({next(iter(new_names)): ""})
    keys = list(map(words.normalize_name, table.header))
    if missing := [old for old, _ in pairs if words.normalize_name(old) not in keys]:
        present = f"; it has {', '.join(table.header)}" if table.header else " in its header"
        raise UserError(f"{table.path}: has no column {missing[0]!r} for `columns=` to rename{present}")
    taken_keys = set(map(words.normalize_name, new_names.values()))
    return table, [
        new_names.get(key, "-" if key in taken_keys else name)
        for key, name in zip(keys, table.header, strict=True)
    ]


def _starts_with_header(table: Table, path_index: int) -> bool:
    """Return whether the first row has a plain word above a column of audio files."""
    has_audio = table.mostly(path_index, lambda cell: cell.endswith(SUFFIXES))
    is_pair = len(table.sample) == 2 and "".join(table.sample[1][path_index:][:1]).lower().endswith(SUFFIXES)
    return (has_audio or is_pair) and not re.search(r"[./]", table.sample[0][path_index])


def read_rows(table: Table, strict: bool, root: Path | None = None) -> ManifestRows:
    """Read the result of `open_manifest` as `read_manifest` does. Rows for the same audio are merged."""
    times = Times(table)
    rows, utterances = _read_utterances(table, times, strict, PathLocator(table.path, root))
    directory = f"{Path.cwd()}/"
    locations = [encode_text(row.audio if row.audio[:1] == "/" else directory + row.audio) for row in rows]
    real_paths = resolve_links(pl.Series(locations, dtype=pl.String)) if rows else pl.Series()
    result, first_lines = ManifestRows([], [], []), list[int]()
    index_by_audio: dict[tuple[str, int | None, Span, Intervals], int] = {}
    for row, utterance, span, real_path in zip(
        rows, utterances, times.spans(rows, strict), real_paths, strict=True
    ):
        if span and span != WHOLE and utterance.intervals:
            table.fault(row.line, "bad times", "give either `vad` or a start and an end, not both")
        elif span:
            key = (real_path, utterance.channel, span, utterance.intervals)
            if (index := index_by_audio.setdefault(key, len(first_lines))) == len(first_lines):
                result.utterances.append(utterance if span == WHOLE else replace(utterance, span=span))
                first_lines.append(row.line)
            elif result.utterances[index].speaker != utterance.speaker:
                cause = f"{utterance.path.name!r} has another speaker in line {first_lines[index]}"
                table.fault(row.line, "repeated files", cause)
            result.lines.append(row.line)
            result.indices.append(index)
    speaker_lines = {u.speaker: line for u, line in zip(result.utterances, first_lines, strict=True)}
    for count, (line, cause) in enumerate(lookalikes(speaker_lines)):
        if strict:
            table.fault(line, "speakers that look alike", f"{cause}; spell them the same, or further apart")
        elif count < SHOWN:
            log.warning("%s:%d: %s; they count as two", table.path, line, cause)
    table.findings.raise_any()
    return result


def _read_utterances(
    table: Table, times: Times, strict: bool, locator: PathLocator
) -> tuple[list[Row], list[Utterance]]:
    """Return the valid rows of `table`, and an utterance without a span for each."""
    reserved = (*ROLES, *times.names, *times.candidates)
    others = [name for name in table.names or () if name and name not in reserved]
    if not strict:  # only `prepare` has a use for conditions
        others = [name for name in others if name in (INTERVALS_COLUMN, "key")]
    fields = [*ROLES, *times.names, *others]
    records = list(table.records(fields[: 1 + strict], fields[1 + strict :]))
    genders = _read_genders(table, [(line, (cells[1], cells[2])) for line, cells in records], strict)
    rows, utterances = list[Row](), list[Utterance]()
    sides: dict[str, int] = {}
    interval_lines: dict[str, int] = {}
    for line, (name, speaker, gender_word, session, side, *cells) in records:
        audio, channel = Path(locator.locate(name)), words.channel_number(side) if side else None
        sides.setdefault(side, line)
        if side and channel is None:
            table.fault(line, "bad channels", words.NO_CHANNEL.format(side))
        elif strict and not Path(get_file_location(str(audio))).is_file():
            cause = f"no file {str(audio)!r} (paths count from the table's folder or `root=`, and use /)"
            table.fault(line, "missing files", cause)
        else:
            conditions = dict(zip(others, cells[len(times.names) :], strict=True))
            intervals: Intervals = ()
            if table.is_json and (intervals_text := conditions.pop(INTERVALS_COLUMN, "")):
                # One file can be listed several times, with the turns of each speaker.
                name = f"{name}#vad={conditions.get('key') or line}"
                intervals = tuple(map(tuple, json.loads(intervals_text)))
                if (first_line := interval_lines.setdefault(name, line)) != line:
                    table.fault(line, "repeated keys", f"line {first_line} has the same file and `key`")
            rows.append(row := Row(line, str(audio), dict(zip(times.names, cells, strict=False))))
            gender = genders.get(speaker) if speaker else words.GENDERS.get(gender_word.lower())
            utterances.append(
                Utterance(
                    name,
                    audio,
                    speaker,
                    session or row.audio,
                    gender,
                    channel,
                    WHOLE,
                    tuple(conditions.items()),
                    intervals,
                )
            )
    if "1" in sides and "0" not in sides:
        table.fault(sides["1"], "bad channels", "channel 1 may be the first or the second; write A or B")
    return rows, utterances


def _read_genders(table: Table, rows: list[tuple[int, tuple[str, str]]], strict: bool) -> Genders:
    """Return the gender of each speaker. `rows` are a line, and a speaker with a word for their gender.

    Common Voice's speakers can change their profile between clips, and then have no gender. Unless `strict`,
    a speaker of another table has the gender that most of their rows state, as some may be mislabelled.
    """
    stated = [(line, pair) for line, pair in rows if pair[1].lower() not in words.UNSTATED_GENDERS]
    is_self_reported = "up_votes" in (table.names or ())
    if strict and not is_self_reported:
        return parse_genders(table.path, stated, table.findings)
    votes = defaultdict[str, Counter[Gender | None]](Counter)
    for _, (speaker, word) in stated:
        votes[speaker][words.GENDERS.get(word.lower())] += 1
    if is_self_reported:
        votes = defaultdict(Counter, {name: counts for name, counts in votes.items() if len(counts) == 1})
    elif doubtful := [name for name, counts in votes.items() if name and (len(counts) > 1 or None in counts)]:
        message = "%s: %d speaker(s), first %r, have rows with different genders or one that is not m or f"
        log.warning(message, table.path, len(doubtful), doubtful[0])
    majorities = {name: counts.most_common(1)[0] for name, counts in votes.items()}
    return {
        name: gender
        for name, (gender, count) in majorities.items()
        if gender and 2 * count > votes[name].total()
    }
