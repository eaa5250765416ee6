"""The metrics of a diarization, as a table."""

from collections.abc import Mapping
from typing import Any

from rkhs_dask.report.evaluation_tables import ResultTable
from rkhs_dask.report.table import build_table, show

_RATE_HEADINGS = {
    "der": "DER %",
    "missed": "missed %",
    "false_alarm": "FA %",
    "confusion": "confusion %",
    "jer": "JER %",
}
_RECORD_KEYS = ("recording", *_RATE_HEADINGS, "total_seconds", "hypothesis_speakers", "reference_speakers")


def tabulate_diarization(metrics: Mapping[str, Any]) -> ResultTable:
    """Return a row for each recording of `metrics`, and the pooled row, whose record names none."""
    recordings = metrics["recordings"]
    rows = [*(_format_row(row["recording"], row) for row in recordings), _format_row("all", metrics)]
    records = [{key: row.get(key) for key in _RECORD_KEYS} for row in [*recordings, metrics]]
    headings = [*_RATE_HEADINGS.values(), "speech s", "speakers"]
    return ResultTable("diarization", ["recording"], headings, rows, records)


def describe_scoring(metrics: Mapping[str, Any]) -> list[str]:
    """Return lines on the speaker counts of `metrics`, and on its scoring settings."""
    return [
        "Speakers are hypothesis/reference. The count is correct in "
        f"{metrics['correct_speaker_counts']:,} of {metrics['recording_count']:,} recording(s).",
        f"Collar: {metrics['collar']:g} s on each side. "
        f"Overlap: {'skipped' if metrics['skip_overlap'] else 'scored'}. "
        f"Speaker mapping: {'one for all recordings' if metrics['linked'] else 'per recording'}.",
    ]


def show_diarization_metrics(metrics: Mapping[str, Any]) -> None:
    """Print the table of `metrics` and the scoring settings."""
    table = tabulate_diarization(metrics)
    show(build_table(table.text_headings, table.number_headings, table.rows))
    print("", *describe_scoring(metrics), sep="\n")


def _format_row(name: str, metrics: Mapping[str, Any]) -> list[str]:
    rates = (f"{100 * metrics[key]:.2f}" for key in _RATE_HEADINGS)
    speakers = f"{metrics['hypothesis_speakers']}/{metrics['reference_speakers']}"
    return [name, *rates, f"{metrics['total_seconds']:,.1f}", speakers]
