"""Kaldi's `segments` file, which cuts the recordings of `wav.scp`."""

import math
from pathlib import Path
from typing import Any

import polars as pl

from rkhs_dask.corpus.manifests import words
from rkhs_dask.corpus.manifests.entries import (
    collect_sources,
    decode_options,
    drop_repeated_entries,
    gather_sources,
    report_entry_errors,
)
from rkhs_dask.corpus.manifests.rows import map_distinct, replace_rows, report_rows
from rkhs_dask.corpus.manifests.table import Table
from rkhs_dask.corpus.manifests.validation import Speller, ValidationErrors
from rkhs_dask.corpus.records import Source
from rkhs_dask.corpus.source_columns import decode_source, encode_source
from rkhs_dask.corpus.tables import find_rows
from rkhs_dask.errors import UserError

_ROLES = {
    "recording": "recordingid recid reco rec file",
    "utterance": words.UTTERANCE,
    "start": "begin starttime",
    "end": "stop endtime",
    "channel": words.CHANNEL,
}
_AFTER_END = "the segment starts after the end of what wav.scp takes from the file"
_SETTINGS_SCHEMA: dict[str, Any] = {
    "channel": pl.Int32,
    "channel_error": pl.String,
    "has_intervals": pl.Boolean,
    "closed_options": pl.Categorical,
}


def read_segments(path: Path, recordings: pl.DataFrame, errors: ValidationErrors) -> pl.DataFrame:
    """Return the entries of `path`, with distinct names. `recordings` are the entries of `wav.scp`."""
    segments = _read_table(path, errors)
    rows = find_rows(recordings["name"], segments["recording"])
    if (rows < 0).any():
        speller = Speller(recordings["name"])
        unknown = segments["line", "recording"].filter(rows < 0)
        report_rows(
            errors,
            path,
            "unknown recordings",
            unknown,
            lambda name: f"no recording is named {name!r}{speller.suggest(name)}",
        )
    results = _cut_sources(gather_sources(recordings, rows), segments)
    results = results.hstack([segments["line"], segments["utterance"].alias("name")])
    return drop_repeated_entries(report_entry_errors(results, path, "bad segments", errors), path, errors)


def read_segment_fields(path: Path) -> dict[str, list[str]]:
    """Return the recording, the times and any channel of each utterance of `path`, as typed."""
    rows = _read_table(path, ValidationErrors()).drop("line").iter_rows()
    return {utterance: [field for field in fields if field] for utterance, *fields in rows}


def _read_table(path: Path, errors: ValidationErrors) -> pl.DataFrame:
    return Table(path, errors, _ROLES).read_records(["utterance", "recording", "start", "end"], ["channel"])


def _cut_sources(sources: pl.DataFrame, segments: pl.DataFrame) -> pl.DataFrame:
    """Limit each of `sources` to the times and the channel in its row of `segments`. Return RESULT_SCHEMA."""
    starts, ends = _parse_seconds(segments["start"]), _parse_seconds(segments["end"])
    is_valid = (starts >= 0) & starts.is_finite() & (((starts < ends) & ends.is_finite()) | (ends == -1))
    is_valid = is_valid.fill_null(False)
    starts, ends = starts.abs(), ends.set(ends == -1, math.inf)  # a start of -0.0 becomes 0.0
    keys = sources["options", "channel"].hstack([segments["channel"].alias("channel_text")])
    settings = map_distinct(keys, _resolve_settings, _SETTINGS_SCHEMA)

    source_end = pl.col("end").fill_null(math.inf)
    start, end = pl.col("start") + starts, pl.min_horizontal(pl.col("start") + ends, source_end)
    error = pl.when((start >= end) & ~settings["has_intervals"]).then(pl.lit(_AFTER_END))
    results = sources.with_columns(
        channel=settings["channel"],
        start=start,
        end=pl.when(end < math.inf).then(end),
        options=pl.when(end == source_end).then("options").otherwise(settings["closed_options"]),
        error=error.otherwise(settings["channel_error"]),
    )
    if not is_valid.all():
        causes = [_describe_times(*texts) for texts in segments["start", "end"].filter(~is_valid).iter_rows()]
        results = results.with_columns(results["error"].scatter((~is_valid).arg_true(), causes))
    if sources["location"].has_nulls():  # the error of the recording is already reported
        results = results.with_columns(error=pl.when(pl.col("location").is_not_null()).then("error"))
    is_joined = settings["has_intervals"] & results["error"].is_null() & sources["location"].is_not_null()
    if is_joined.any():
        joined = sources.with_columns(settings["channel"]).select(
            starts.alias("from"), ends.alias("to"), pl.all()
        )
        results = replace_rows(
            results, is_joined, collect_sources(_cut_intervals, joined.filter(is_joined).iter_rows())
        )
    return results


def _parse_seconds(texts: pl.Series) -> pl.Series:
    """Return `texts` as Python's `float` reads them, which takes more spellings than polars; else null."""
    seconds = texts.cast(pl.Float64, strict=False)
    if seconds.has_nulls():
        rows = seconds.is_null().arg_true()
        values = [float(text) if words.is_number(text) else None for text in texts.gather(rows)]
        seconds.scatter(rows, pl.Series(values, dtype=pl.Float64))
    return seconds


def _describe_times(start_text: str, end_text: str) -> str:
    if words.is_number(start_text) and words.is_number(end_text):
        return f"a segment cannot go from {start_text} to {end_text} s; -1 is the end of the file"
    return f"{start_text!r} and {end_text!r} must be seconds, written like 12.5"


def _resolve_settings(options: str | None, channel: int | None, channel_text: str) -> tuple[Any, ...]:
    """Return a row of _SETTINGS_SCHEMA for a recording's `options` and `channel`, and a segment's channel."""
    source, error = decode_options(options), None
    if channel_text:
        if (number := words.channel_number(channel_text)) is None:
            error = words.NO_CHANNEL.format(channel_text)
        elif channel is None and not source.mix:
            channel = number
        # The command yields one channel, which Kaldi calls 0.
        elif channel_text != "0" and words.SIDES.get(channel_text.lower()) != (channel or 0):
            error = f"wav.scp already takes one channel of this file, so it has no channel {channel_text}"
    return channel, error, bool(source.intervals), encode_source(source._replace(open_end=False))[-1]


def _cut_intervals(start: float, end: float, *source_columns: Any) -> Source:
    """Limit a source to the parts of its intervals that lie from `start` to `end` once they are joined."""
    source, parts, elapsed = decode_source(*source_columns), [], 0.0
    for first, last in source.intervals:
        parts.append((first + max(start - elapsed, 0), min(first + end - elapsed, last)))
        elapsed += last - first
    if not (intervals := tuple((first, last) for first, last in parts if last - first > 1e-6)):
        raise UserError(_AFTER_END)
    return source.with_intervals(intervals)
