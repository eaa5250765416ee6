"""The DET plots of `run` and `evaluate`: of systems, of each condition column, and of spoof trials."""

from collections.abc import Iterator, Mapping
from functools import partial

from rkhs_dask.evaluation.measurement import Measurement
from rkhs_dask.evaluation.metrics import DetCurve
from rkhs_dask.report.chart import Chart
from rkhs_dask.report.plots import draw_det
from rkhs_dask.report.text import printable

CURVES_PER_CHART = 10


def create_det_charts(name: str, title: str, curves: Mapping[str, DetCurve | None]) -> Iterator[Chart]:
    """Yield charts of at most `CURVES_PER_CHART` of `curves`, which are by label. None is left out."""
    present = [(label, curve) for label, curve in curves.items() if curve]
    for start in range(0, len(present), CURVES_PER_CHART):
        batch = dict(present[start : start + CURVES_PER_CHART])
        part = (
            f" ({start + 1} to {start + len(batch)} of {len(present)})" if len(batch) < len(present) else ""
        )
        yield Chart(name, printable(title + part), partial(draw_det, curves=batch), 360)


def create_condition_charts(
    measurement: Measurement, name: str, title_suffix: str = "", label_prefix: str = ""
) -> Iterator[Chart]:
    """Yield charts for each condition column of `measurement` and for its spoofs, named after `name`."""
    for column, parts in measurement.by.items():
        curves = dict(
            _label_curve(f"{label_prefix}{column} = {value}", part) for value, part in parts.items()
        )
        yield from create_det_charts(f"{name}-{column}", f"By {column}{title_suffix}", curves)
    if measurement.spoof_det:
        curves = {
            f"{label_prefix}nontargets": measurement.det,
            f"{label_prefix}spoofs": measurement.spoof_det,
        }
        yield from create_det_charts(f"{name}-spoofs", f"Targets against spoofs{title_suffix}", curves)


def _label_curve(label: str, part: Measurement) -> tuple[str, DetCurve | None]:
    if part.compute_pooled_det:
        return (
            f"{label} (with all {'nontargets' if part.metrics['targets'] else 'targets'})",
            part.compute_pooled_det(),
        )
    return label, part.det
