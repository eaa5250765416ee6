"""The tables of `evaluate`, from which the terminal, CSV and LaTeX forms are all made."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

from rkhs_dask.evaluation.bootstrap import Comparison
from rkhs_dask.report import text

INTERVAL = "95% interval"
_AFTER_EER = ("min_dcf", "act_dcf", "cllr")
_RATES = ("p_miss", "p_fa")
HEADLINE = [text.HEADINGS["eer"], INTERVAL, *(text.HEADINGS[name] for name in _AFTER_EER)]

Metrics = Mapping[str, Any]


class ResultTable(NamedTuple):
    """A table with the file stem `name`. `rows` are formatted: the text cells, and then the numbers."""

    name: str
    text_headings: list[str]
    number_headings: list[str]
    rows: list[list[str]]
    records: list[dict[str, Any]]
    """The unrounded values of each row, under the keys of the JSON output."""
    title: str = ""


def list_tables(metrics: Metrics, comparison: Comparison | None) -> list[ResultTable]:
    """Return the tables that the `metrics` of one score file and its `comparison` have rows for."""
    tables = [_tabulate_metrics(metrics)] if metrics["eer"] is not None else []
    if metrics["by"]:
        tables += [_tabulate_conditions(metrics), _tabulate_error_rates(metrics)]
    if "spoof" in metrics:
        tables.append(tabulate_spoofs(metrics))
    if comparison and comparison.figures:
        tables.append(_tabulate_comparison(comparison))
    return list(map(_drop_empty_columns, tables))


def format_headline(metrics: Metrics, optimistic: bool = False) -> list[str]:
    """Return the cells under `HEADLINE`. `optimistic` is as for `text.metric`."""
    rest = (text.metric(name, metrics, optimistic) for name in _AFTER_EER)
    return [text.metric("eer", metrics), text.interval("eer", metrics), *rest]


def tabulate_spoofs(metrics: Metrics) -> ResultTable:
    """Tabulate `metrics["spoof"]`: all spoof trials, and then those of each condition's value."""
    rows, records = [], []
    for column, value, part in [(None, None, metrics["spoof"]), *_list_parts(metrics["spoof"])]:
        label = "all" if column is None else f"{column} = {value}"
        rates = text.number("p_miss", part["p_accept"]), text.number("eer", part["eer"])
        rows.append([label, f"{part['trials']:,}", *rates])
        records.append(_create_record(column, value, part, ["trials", "p_accept", "eer"]))
    title = "Spoof trials: the share that is accepted, and the EER of targets against them"
    return ResultTable("spoofs", ["spoofs"], ["trials", "accepted %", "SPF-EER %"], rows, records, title)


def _tabulate_metrics(metrics: Metrics) -> ResultTable:
    rows, records = [], []
    for name, heading in text.HEADINGS.items():
        priors = [prior for prior in metrics.get("priors", []) if name in prior]
        for part in priors if priors and metrics[name] is None else [metrics, *priors]:
            title = f"{heading} at {part['p_target']:g}" if "p_target" in part else heading
            threshold = part["thresholds"].get("act_dcf" if name in _RATES else name)
            rows.append(
                [title, text.metric(name, part), text.interval(name, part), _format_threshold(threshold)]
            )
            low, high = part["intervals"].get(name, (None, None))
            record = {"metric": name, "value": part[name], "low": low, "high": high, "threshold": threshold}
            records.append(record | {key: part[key] for key in ["p_target"] if key in part})
    for point in metrics["miss_at"]:
        rows.append([*text.miss_at(point), "", _format_threshold(point["threshold"])])
        records.append(
            {
                "metric": "miss_at",
                "value": point["p_miss"],
                "threshold": point["threshold"],
                "p_fa": point["p_fa"],
            }
        )
    return ResultTable("metrics", ["figure"], ["value", INTERVAL, "threshold"], rows, records)


def _tabulate_conditions(metrics: Metrics) -> ResultTable:
    rows, records = [], []
    for column, value, part in _list_parts(metrics):
        rows.append([f"{column} = {value}", f"{part['trials']:,}", *format_headline(part)])
        record = _create_record(column, value, part, ["trials", "targets"])
        records.append(record | _with_intervals(text.decided(part), list(text.HEADINGS)))
    return ResultTable("conditions", ["condition"], ["trials", *HEADLINE], rows, records)


def _tabulate_error_rates(metrics: Metrics) -> ResultTable:
    """Tabulate the two error rates of each condition's value. With several priors they are at the first."""
    first = metrics.get("priors", [metrics])[0]
    threshold, rows, records = first["thresholds"]["act_dcf"], [], []
    for column, value, part in _list_parts(metrics):
        rates = text.decided(part)
        cells = (format_cell(name, rates) for name in _RATES for format_cell in (text.metric, text.interval))
        rows.append([f"{column} = {value}", *cells])
        record = _create_record(column, value, part, ["trials", "targets"])
        records.append(record | {"threshold": threshold} | _with_intervals(rates, _RATES))
    headings = [heading for name in _RATES for heading in (text.HEADINGS[name], INTERVAL)]
    title = f"Error rates at the threshold {_format_threshold(threshold)}"
    title += f", for P_target = {first['p_target']:g}" if "p_target" in first else ""
    return ResultTable("error-rates", ["condition"], headings, rows, records, title)


def _tabulate_comparison(comparison: Comparison) -> ResultTable:
    rows, records = [], []
    for name, heading in text.HEADINGS.items():
        if test := comparison.figures.get(name):
            difference = text.number(name, test.difference, "+"), text.difference_interval(name, test)
            rows.append([heading, *difference, text.p_value(test.p_value), text.verdict(test)])
            low, high = test.interval
            records.append(
                {
                    "metric": name,
                    "difference": test.difference,
                    "low": low,
                    "high": high,
                    "p_value": test.p_value,
                }
            )
    headings, title = (
        ["difference", INTERVAL, "test", "verdict"],
        f"{comparison.system} against {comparison.against}",
    )
    return ResultTable("comparison", ["figure"], headings, rows, records, title)


def _drop_empty_columns(table: ResultTable) -> ResultTable:
    """Return `table` without the formatted columns that have no text, such as those of missing intervals."""
    is_filled = list(map(any, zip(*table.rows, strict=True)))
    return table._replace(
        number_headings=list(compress(table.number_headings, is_filled[len(table.text_headings) :])),
        rows=[list(compress(row, is_filled)) for row in table.rows],
    )


def _list_parts(metrics: Metrics) -> list[tuple[str, str, Metrics]]:
    return [(column, *item) for column, values in metrics["by"].items() for item in values.items()]


def _create_record(
    column: str | None, value: str | None, part: Metrics, keys: Sequence[str]
) -> dict[str, Any]:
    return {"condition": column, "value": value} | {key: part[key] for key in keys}


def _with_intervals(metrics: Metrics, names: Sequence[str]) -> dict[str, float | None]:
    """Return each of the metrics `names`, and the ends of its interval as `NAME_low` and `NAME_high`."""
    values: dict[str, float | None] = {}
    for name in names:
        low, high = metrics["intervals"].get(name, (None, None))
        values |= {name: metrics[name], f"{name}_low": low, f"{name}_high": high}
    return values


def _format_threshold(threshold: float | None) -> str:
    return "" if threshold is None else f"{threshold:.6g}"
