"""Drawing DET curves and score distributions on matplotlib axes."""

import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from rkhs_dask.calibration.scored import REJECT
from rkhs_dask.evaluation.metrics import DetCurve
from rkhs_dask.report.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CURVE = "det"
_PERCENTS = np.array([0.001, 0.01, 0.1, 0.5, 2, 5, 10, 20, 40, 60, 80, 95, 99])


def draw_det(axes: "Axes", curves: Mapping[str, DetCurve]) -> None:
    """Draw labelled DET curves on probit axes in percent, with ○ at the EER and × at the minimum DCF.

    Curves that an earlier call drew on these axes stay in view, and in the legend.
    """
    from scipy.special import ndtr, ndtri

    marked = 100 * np.array([[curve.eer, curve.min_dcf] for curve in curves.values()])
    earlier = {line.get_label(): line for line in axes.get_lines() if line.get_gid() == _CURVE}
    lowest, highest = marked[marked > 0].min(initial=0.2) / 2, marked[marked < 100].max(initial=50) + 5
    if earlier:
        lowest, highest = min(lowest, axes.get_xlim()[0]), max(highest, axes.get_xlim()[1])
    first = max(_PERCENTS.searchsorted(lowest, "right") - 1, 0)
    ticks = _PERCENTS[first : _PERCENTS.searchsorted(highest) + 1]
    probit = (lambda percent: ndtri(np.clip(percent / 100, 1e-12, 1 - 1e-12)), lambda z: 100 * ndtr(z))
    axes.set_xscale("function", functions=probit)
    axes.set_yscale("function", functions=probit)
    for axis, error in ((axes.xaxis, "False alarm"), (axes.yaxis, "Miss")):
        axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
        axis.set_label_text(f"{error} probability (%)")
    axes.set(xlim=ticks[[0, -1]], ylim=ticks[[0, -1]])

    lines: dict[Any, Any] = dict(earlier)
    for rank, (label, marks) in enumerate(zip(curves, marked.clip(ticks[0], ticks[-1]), strict=True)):
        (lines[label],) = axes.plot(*(100 * curves[label].points.T), zorder=2 - rank / 1000, gid=_CURVE)
        lines[label].set_label(label)
        colour = lines[label].get_color()
        for (x, y), shape in zip(marks, "ox", strict=True):
            axes.plot(x, y, shape, color=colour, fillstyle="none", markersize=10, clip_on=False, zorder=3)
    if named := {label: line for label, line in lines.items() if label}:
        add_legend(axes, named)


def draw_histograms(
    axes: "Axes", scores: np.ndarray, target: np.ndarray | None, label: str, threshold: float | None = None
) -> None:
    """Draw a histogram of `scores` (trials,) for each class. At least one trial must have a score.

    `label` names the x axis. Unscored trials are left out, and far outliers fall into the outermost bars.
    """
    classes = {"all trials": True} if target is None else {"target": target, "nontarget": ~target}
    parts = {name: kept for name, own in classes.items() if len(kept := scores[own & (scores != REJECT)])}
    ends = [np.quantile(part[:: len(part) // 200_000 + 1], [0.001, 0.999]) for part in parts.values()]
    bars = int(np.clip(2 * np.sqrt(min(map(len, parts.values()))), 20, 60))
    edges = np.histogram_bin_edges(np.array(ends, float), bars)
    entries: dict[str, Any] = {}
    for colour, (name, part) in zip(("C0", "C1"), parts.items(), strict=False):
        share = 100 * np.histogram(part, np.r_[-np.inf, edges[1:-1], np.inf])[0] / len(part)
        entries[f"{name} ({len(part):,})"] = axes.stairs(
            share, edges, fill=True, facecolor=(colour, 0.22), edgecolor=colour, linewidth=1.7
        )
    if threshold is not None:
        entries[f"threshold ({threshold:.4g})"] = axes.axvline(threshold, color="#4d5560", linestyle="--")
    axes.set(xlabel=label, ylabel="Share of the class (%)")
    axes.locator_params(nbins=7, steps=[1, 2, 5, 10])
    add_legend(axes, entries)


def add_legend(axes: "Axes", entries: Mapping[str, Any]) -> None:
    """Add a legend of `{label: artist}`. Labels are wrapped and shown literally, even `$` and `_`."""
    labels = [textwrap.fill(printable(label), 50) for label in entries]
    for text in axes.legend(entries.values(), labels).get_texts():
        text.set_parse_math(False)
