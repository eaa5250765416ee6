"""The mean of the detection costs at several priors of a target, as in NIST's primary cost."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from rkhs_dask.evaluation.bootstrap import interval
from rkhs_dask.evaluation.measurement import Measurement, ceiling
from rkhs_dask.evaluation.metrics import OperatingPoint

AT_EACH_PRIOR = ("min_dcf", "act_dcf", "p_miss", "p_fa")
"""The metrics that depend on the prior."""


def mean_over(points: Sequence[OperatingPoint], measured: Sequence[Measurement]) -> Measurement:
    """Average the DCFs of the same scores over operating points. `priors` keeps each point's metrics."""
    first = measured[0]
    if len(points) == 1:
        return first
    own = [_own(point, one.metrics) for point, one in zip(points, measured, strict=True)]
    metrics: dict[str, Any] = first.metrics | dict.fromkeys(AT_EACH_PRIOR) | {"priors": own}
    for table in ("thresholds", "intervals"):
        metrics[table] = {name: value for name, value in metrics[table].items() if name not in AT_EACH_PRIOR}
    replicates = {name: drawn for name, drawn in first.replicates.items() if name not in AT_EACH_PRIOR}
    for name in ("min_dcf", "act_dcf"):
        if first.metrics[name] is not None:
            metrics[name] = fmean(one.metrics[name] for one in measured)
        if name in first.replicates:
            replicates[name] = drawn = np.mean([one.replicates[name] for one in measured], axis=0)
            if metrics[name] > 0:
                highest = fmean(ceiling(name, point) for point in points)
                metrics["intervals"][name] = interval(metrics[name], drawn, first.speakers, highest)
    return replace(first, metrics=metrics, replicates=replicates)


def _own(point: OperatingPoint, metrics: dict[str, Any]) -> dict[str, Any]:
    own = {"p_target": point.p_target} | {name: metrics[name] for name in AT_EACH_PRIOR}
    for table in ("thresholds", "intervals"):
        own[table] = {name: value for name, value in metrics[table].items() if name in AT_EACH_PRIOR}
    return own
