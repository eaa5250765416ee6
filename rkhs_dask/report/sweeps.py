"""Drawing a metric against a swept setting on matplotlib axes."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from rkhs_dask.report.plots import add_legend
from rkhs_dask.report.text import HEADINGS, printable, setting, settings

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NOT_READ = "(not read)"


class Sweep:
    """The layout of a sweep's plots, from each system's swept settings.

    The setting with the most values gets the axis, and each combination of the others a series.
    Numbers run along the bottom; other values are listed down the side. A system that does not read that
    setting is a level line across the numbers, or has a row of its own.
    """

    def __init__(self, systems: Mapping[str, Mapping[str, Any]]) -> None:
        values: dict[str, dict[str, Any]] = {}
        for own in systems.values():
            for name, value in own.items():
                values.setdefault(name, {})[setting(value)] = value
        self.swept = swept = max(values, key=lambda name: (len(values[name]), _numeric(values[name])))
        self.numeric = _numeric(values[swept])
        texts = {system: setting(own.get(swept, _NOT_READ)) for system, own in systems.items()}
        listed = dict.fromkeys([*values[swept], *texts.values()])
        rows = {text: -float(row) for row, text in enumerate(listed)}
        self._place = place = _spaced(values[swept]) if self.numeric else rows
        self._series: dict[str, list[tuple[float, str]]] = {}
        for system, text in texts.items():
            places = [place[text]] if text in place else [min(place.values()), max(place.values())]
            label = settings(systems[system], without=swept) + ("" if text in place else f" (any {swept})")
            self._series.setdefault(label, []).extend((at, system) for at in places)
        self.height = 230 if self.numeric else len(place) * max(32, 10 * len(self._series))
        """Of the axes, in points."""

    def draw(self, axes: "Axes", name: str, metrics: Mapping[str, Mapping[str, Any]]) -> None:
        """Draw the metric `name` with its 95% intervals, from `metrics[system]`."""
        span, lines = np.ptp(list(self._place.values())), {}
        gap = span / 70 if self.numeric else -0.6 / len(self._series)  # so that no interval hides another
        for position, (label, points) in enumerate(self._series.items()):
            places, systems = zip(*sorted(points), strict=True)
            at = np.array(places) + gap * (position - (len(self._series) - 1) / 2)
            measured = [metrics[system] for system in systems]
            rows = [[own[name], *own["intervals"].get(name, [own[name]] * 2)] for own in measured]
            value, low, high = np.transpose(rows) * (100 if name == "eer" else 1)
            (lines[label],) = axes.plot(at, value, marker="o") if self.numeric else axes.plot(value, at, "o")
            bars = axes.vlines if self.numeric else axes.hlines
            bars(at, low, high, color=lines[label].get_color(), alpha=0.55)

        along, across = (axes.xaxis, axes.yaxis) if self.numeric else (axes.yaxis, axes.xaxis)
        ticks: list[tuple[float, str]] = []
        for text, place in self._place.items():
            follows = self.numeric and ticks  # numbers that would overlap the one before are left out
            if not follows or place - ticks[-1][0] > span * (len(text + ticks[-1][1]) + 2) / 90:
                ticks.append((place, text))
        labels = [printable(text if len(text) <= 26 else f"{text[:12]}…{text[-13:]}") for _, text in ticks]
        along.set_ticks([place for place, _ in ticks], labels, parse_math=False)
        across.set_label_text(HEADINGS[name])
        axes.locator_params("y" if self.numeric else "x", nbins=7, steps=[1, 2, 5, 10])
        if self.numeric:
            axes.set_xlabel(printable(self.swept), parse_math=False)
        else:
            axes.set_ylim(0.5 - len(ticks), 0.5)
        if any(lines):
            add_legend(axes, lines)


def _numeric(values: Mapping[str, Any]) -> bool:
    return len(values) > 1 and all(type(v) in (int, float) and np.isfinite(v) for v in values.values())


def _spaced(values: Mapping[str, float]) -> dict[str, float]:
    """Place numbers in rising order on a linear or a logarithmic scale, whichever spaces them more evenly."""
    texts = sorted(values, key=values.__getitem__)
    at = np.array([values[text] for text in texts], float)
    if at[0] > 0 and np.diff(np.log(at)).min() / np.ptp(np.log(at)) > np.diff(at).min() / np.ptp(at):
        at = np.log(at)
    return dict(zip(texts, at, strict=True))
