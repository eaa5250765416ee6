"""Rendering a plot with matplotlib, as SVG and PDF in the report's style."""

import io
import re
import warnings
from collections.abc import Callable, Container
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

WIDTH, LETTER, LINE = 440, 7.2, 17
"""In points: the width of a chart, a generous mean width of a letter, and the height of a legend's line."""
_STYLE = Path(__file__).with_name("templates") / "chart.mplstyle"


class Chart(NamedTuple):
    """A plot to render: its file name, title, drawing function, and the height of its axes in points."""

    name: str
    title: str
    draw: Callable[["Axes"], None]
    height: float


def choose_stem(chart: Chart, prefix: str, paths: Container[str]) -> str:
    """Return a file stem for `chart` that starts with `prefix`, and whose SVG file is not among `paths`."""
    base = stem = prefix + re.sub(r"[^a-z0-9]+", "-", chart.name.lower())[:80].strip("-")
    copies = 1
    while f"{stem}.svg" in paths:
        stem = f"{base}-{(copies := copies + 1)}"
    return stem


def render(chart: Chart, salt: str) -> tuple[str, bytes]:
    """Return a chart as an `<svg>` element and as a PDF. SVGs with different `salt` share no ids."""
    from matplotlib import style

    svg, pdf = io.StringIO(), io.BytesIO()
    with style.context(["default", _STYLE, {"svg.hashsalt": salt}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing from|Matplotlib currently does not support")
        figure = _figure(chart)
        figure.savefig(svg, format="svg", metadata={"Title": chart.title, "Date": None, "Creator": None})
        figure.savefig(pdf, format="pdf", metadata={"Title": chart.title, "CreationDate": None})
    # Groups are numbered alike in every SVG, and nothing refers to them.
    element = re.sub(r'<g id="[^"]*"', "<g", svg.getvalue().partition("<svg ")[2])
    return f'<svg role="img" {element}', pdf.getvalue()


def _figure(chart: Chart) -> "Figure":
    """Draw a chart with its legend below. Margins come from counting letters, which saves a layout pass."""
    from matplotlib.figure import Figure

    figure = Figure()
    chart.draw(axes := figure.add_axes((0, 0, 1, 1)))
    legend = axes.get_legend()
    lines = sum(text.get_text().count("\n") + 1 for text in legend.get_texts()) if legend else 0
    ticks = axes.yaxis.get_major_formatter().format_ticks(list(axes.get_yticks()))
    left, bottom = 14 + 22 * bool(axes.get_ylabel()) + LETTER * max(map(len, ticks)), 54 + LINE * lines
    height = bottom + chart.height + 10
    figure.set_size_inches(WIDTH / 72, height / 72)
    axes.set_position((left / WIDTH, bottom / height, 1 - (left + 18) / WIDTH, chart.height / height))
    if legend:
        legend.set_loc("upper left")
        legend.set_bbox_to_anchor((20 / WIDTH, (bottom - 50) / height), figure.transFigure)
    return figure
