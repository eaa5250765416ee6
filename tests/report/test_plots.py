from statistics import NormalDist

import numpy as np
import pytest
from matplotlib.figure import Figure

from rkhs_dask.calibration.scored import REJECT
from rkhs_dask.evaluation.metrics import Roc
from rkhs_dask.report.plots import draw_det, draw_histograms


def test_det_markers_lie_at_the_eer_and_the_minimum_cost_on_probit_axes():
    rng = np.random.default_rng(0)
    targets, nontargets = rng.normal(2, 1, 400), rng.normal(size=4000)
    axes = Figure().add_subplot()
    draw_det(axes, {"a": Roc(targets, nontargets).det_curve()})
    _, circle, cross = (line.get_xydata()[0] for line in axes.lines)

    rates = 100 * np.array([[np.mean(nontargets >= t), np.mean(targets < t)] for t in targets])
    assert cross == pytest.approx(rates[np.argmin(rates @ [9.9, 1])])
    assert circle == pytest.approx(rates[np.argmin(np.ptp(rates, axis=1))], abs=0.3)
    for axis in (axes.xaxis, axes.yaxis):
        percents = [float(label.get_text()) for label in axis.get_ticklabels()]
        expected = [NormalDist().inv_cdf(percent / 100) for percent in percents]
        assert axis.get_transform().transform(axis.get_ticklocs()) == pytest.approx(expected)


def test_histograms_hold_outliers_and_leave_out_unscored_trials():
    scores = np.r_[REJECT, 1e4, np.linspace(0, 1, 9998)]
    axes = Figure().add_subplot()
    draw_histograms(axes, scores, None, "Score")
    shares, edges, _ = axes.patches[0].get_data()
    assert shares.sum() == pytest.approx(100) and 0 <= edges[0] < edges[-1] <= 1
    assert axes.get_legend().get_texts()[0].get_text() == "all trials (9,999)"
