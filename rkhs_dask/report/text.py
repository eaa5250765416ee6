"""Formatting metrics and names, alike for the terminal and the page."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

from rkhs_dask.evaluation.bootstrap import Difference
from rkhs_dask.evaluation.measurement import WHY_BELOW_MINIMUM, below_minimum

HEADINGS = {
    "eer": "EER %",
    "min_dcf": "min DCF",
    "act_dcf": "act DCF",
    "p_miss": "miss %",
    "p_fa": "false accept %",
    "cllr": "Cllr",
    "min_cllr": "min Cllr",
    "eer_rocch": "hull EER %",
    "min_paper_cost": "min paper cost",
    "act_paper_cost": "act paper cost",
}
FITTED = ("act_dcf", "p_miss", "p_fa", "act_paper_cost", "cllr")
"""The metrics that depend on a threshold or a calibration."""


def number(name: str, value: float | None, sign: str = "") -> str:
    """Format a value of the metric `name`, with rates in percent. `sign="+"` always shows the sign."""
    if value is None:
        return "–"
    if HEADINGS[name].endswith("%"):
        return f"{100 * value:{sign}.{3 if name == 'p_fa' else 2}f}"
    return f"{value:{sign}.{4 if name.endswith('paper_cost') else 3}f}"


def metric(name: str, metrics: Mapping[str, Any], optimistic: bool = False) -> str:
    """Format a metric, with * if it was fitted on the same trials, and † if it is below its minimum."""
    starred = optimistic and name in FITTED and metrics[name] is not None
    return number(name, metrics[name]) + "*" * starred + "†" * below_minimum(name, metrics)


def footnote(sets: Mapping[str, Mapping[str, Any]]) -> str:
    """Explain †, if one system's metrics have it on any set or condition."""
    parts = [part for whole in sets.values() for values in whole["by"].values() for part in values.values()]
    marked = any(below_minimum(name, metrics) for metrics in [*sets.values(), *parts] for name in HEADINGS)
    return f"† Below its minimum: {WHY_BELOW_MINIMUM}." if marked else ""


def interval(name: str, metrics: Mapping[str, Any]) -> str:
    """Format a metric's 95% interval, or return '' if it has none."""
    return "–".join(number(name, end) for end in metrics["intervals"].get(name, ()))


def miss_at(point: Mapping[str, float]) -> tuple[str, str]:
    """Format one entry of `miss_at` as a heading and a value."""
    return f"miss % at {100 * point['p_fa']:g}% false accepts", number("p_miss", point["p_miss"])


def decided(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """Return the metrics with the error rates of the decisions: those at the first of several priors."""
    first = metrics.get("priors", [metrics])[0]
    rates = {name: first[name] for name in ("p_miss", "p_fa")}
    intervals = {name: ends for name, ends in first["intervals"].items() if name in rates}
    return {**metrics, **rates, "intervals": metrics["intervals"] | intervals}


def counts(metrics: Mapping[str, Any]) -> str:
    """Format the numbers of trials, targets and target speakers."""
    speakers = f" of {metrics['target_speakers']:,} speakers" if metrics["target_speakers"] else ""
    return f"{metrics['trials']:,} trials, with {metrics['targets']:,} targets{speakers}"


def describe_setup(metrics: Mapping[str, Any]) -> Iterator[str]:
    """Yield lines on the trials, the costs and the decisions behind `metrics`, if they have error rates."""
    if metrics["eer"] is None:
        return
    yield counts(metrics)
    point = metrics["operating_point"]
    priors = " and ".join(f"{prior['p_target']:g}" for prior in metrics.get("priors", [point]))
    yield (
        f"{'Mean DCF' if 'priors' in metrics else 'DCF'} at P_target = {priors}, "
        f"C_miss = {point['c_miss']:g}, C_fa = {point['c_fa']:g}"
    )
    if metrics["partitions"]:
        yield f"All figures are equalised over {', '.join(metrics['partitions'])}"
    yield f"Actual costs and Cllr: {metrics['decisions']}"


def difference_interval(name: str, found: Difference) -> str:
    """Format the 95% interval of a difference, with signs."""
    return " to ".join(number(name, end, "+") for end in found.interval)


def verdict(found: Difference) -> str:
    """Say what a paired test shows of a system, against the other one."""
    if not found.significant:
        return "no significant difference"
    return "better" if found.difference < 0 else "worse"


def p_value(p: float) -> str:
    """Format a p-value to three decimals."""
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def setting(value: Any) -> str:
    """Format a setting's value: a string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def settings(values: Mapping[str, Any], without: str | None = None) -> str:
    """Format settings as `name = value, …`, leaving out the one named `without`."""
    return ", ".join(f"{name} = {setting(value)}" for name, value in values.items() if name != without)


def printable(text: str) -> str:
    """Replace control characters by escapes: terminals obey them, and XML forbids them."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\r\n\t" else ascii(c)[1:-1] for c in text)


def escape_unprintable(text: str) -> str:
    """Escape as `printable` does, and line breaks and tabs too, so that `text` is one cell of one line."""
    return printable(text).replace("\r", "\\r").replace("\n", "\\n").replace("\t", "\\t")


def remarks(systems: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> list[str]:
    """List the caveats of all systems and sets, each once."""
    every = (item for sets in systems.values() for item in sets.items())
    return list(dict.fromkeys(f"{name}: {remark}." for name, metrics in every for remark in caveats(metrics)))


def caveats(metrics: Mapping[str, Any]) -> Iterator[str]:
    """Yield what a reader must know about one system's metrics on one set."""
    if metrics["reason"]:
        yield metrics["reason"] if metrics["eer"] is not None else f"no error rates, as {metrics['reason']}"
    if metrics["optimistic"]:
        yield f"figures marked * are optimistic, being {metrics['decisions']}"
    if metrics["unscored"]:
        yield f"{metrics['unscored']:,} of {metrics['trials']:,} trials have no score and count as rejected"
    for reason, count in metrics["why_undecided"].items():
        yield (
            f"{count:,} of {metrics['trials']:,} trials get no decision, because {reason}; they keep their "
            "scores, have a likelihood ratio of 1, and count as rejected"
        )
    if spoofs := metrics.get("spoof"):
        yield f"{spoofs['trials']:,} spoof trial(s) are measured apart, and count in no other figure"
    yield from metrics["notes"]


def format_share(share: float) -> str:
    """Return `share` as a percentage with at least two significant digits, so that a low rate is not 0."""
    decimals = 0 if share in (0, 1) else max(1, 1 - math.floor(math.log10(100 * share)))
    return f"{100 * share:.{decimals}f}%"
