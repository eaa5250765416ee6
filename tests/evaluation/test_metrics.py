import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from llreval.pav_rocch import PAV, ROCCH
from llreval.quick_eval import scoreslabels_2_eer_cllr_mincllr
from scipy.optimize import brentq
from sklearn.metrics import roc_curve

from rkhs_dask.calibration.scored import REJECT
from rkhs_dask.corpus.records import Column, Trials
from rkhs_dask.errors import UserError
from rkhs_dask.evaluation.key import Key
from rkhs_dask.evaluation.measure import measure
from rkhs_dask.evaluation.measurement import Decisions
from rkhs_dask.evaluation.metrics import NIST, Criteria, OperatingPoint
from rkhs_dask.evaluation.speakers import SpeakerPairs


def figures_of(targets, nontargets, point=NIST, dtype=np.float64):
    scores = np.r_[targets, nontargets].astype(dtype)
    labels = np.arange(len(scores)) < len(targets)
    one = Column(["a"], np.zeros(len(scores), np.int32))
    key = Key(Trials(one, one, labels))
    return (
        measure(key, SpeakerPairs(key), scores, Decisions.given(scores, point), Criteria((point,))).metrics,
        scores,
        labels,
    )


def check_against_peers(metrics, scores, labels):
    p_fa, hits, _ = roc_curve(labels, scores, drop_intermediate=False)
    steps = np.arange(len(p_fa))
    crossing = brentq(lambda at: np.interp(at, steps, p_fa + hits - 1), 0, steps[-1], xtol=1e-13)
    assert metrics["eer"] == pytest.approx(np.interp(crossing, steps, p_fa), abs=1e-9)
    assert metrics["min_dcf"] == pytest.approx(np.min(0.1 * (1 - hits) + 0.99 * p_fa) / 0.1)
    assert metrics["min_paper_cost"] == pytest.approx(np.min(0.1 * (1 - hits) + 0.9 * p_fa))

    eer, cllr, min_cllr = scoreslabels_2_eer_cllr_mincllr(scores.astype(float), labels.astype(int))
    assert metrics["eer_rocch"] == pytest.approx(eer, abs=1e-6)
    assert metrics["cllr"] == pytest.approx(cllr, rel=1e-6)
    assert metrics["min_cllr"] == pytest.approx(min_cllr, abs=1e-9)

    for cost, threshold in [("min_dcf", metrics["thresholds"]["min_dcf"]), ("act_dcf", np.log(9.9))]:
        accepted = scores.astype(float) >= threshold
        assert metrics[cost] == pytest.approx(np.mean(~accepted[labels]) + 9.9 * np.mean(accepted[~labels]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("decimals", [0, 1, 12])
def test_figures_equal_scikit_learn_and_llreval(decimals, dtype):
    rng = np.random.default_rng(decimals)
    targets, nontargets = rng.normal(2, 1.3, 2000).round(decimals), rng.normal(size=30_000).round(decimals)
    check_against_peers(*figures_of(targets, nontargets, dtype=dtype))


few_scores = st.lists(st.integers(-4, 4), min_size=1, max_size=12)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(few_scores, few_scores)
def test_any_small_list_full_of_ties_equals_the_peers(targets, nontargets):
    check_against_peers(*figures_of(targets, nontargets))


def test_thresholds_separate_neighbouring_floats():
    low = np.float32(1)
    check_against_peers(*figures_of([np.nextafter(low, 2)], [low], dtype=np.float32))


@pytest.mark.parametrize("prior", [0.001, 0.05, 0.9])
def test_minimum_cost_at_any_operating_point_equals_llreval(prior):
    rng = np.random.default_rng(0)
    metrics, scores, labels = figures_of(
        rng.normal(2, 1, 900), rng.normal(size=9000), OperatingPoint(prior, 1, 1)
    )
    bayes_error = ROCCH(PAV(scores, labels.astype(int))).Bayes_error_rate(np.log(prior / (1 - prior)))
    assert metrics["min_dcf"] == pytest.approx(bayes_error / min(prior, 1 - prior))


@settings(derandomize=True, deadline=None, max_examples=100)
@given(*[st.lists(st.sampled_from([REJECT, -1, 0, 1, 2]), min_size=1, max_size=6)] * 2)
def test_unscored_trials_count_and_are_never_accepted(targets, nontargets):
    metrics, scores, labels = figures_of(targets, nontargets, OperatingPoint(0.99, 1, 1))
    assert min(metrics["thresholds"].values()) > REJECT
    reachable = [99 * np.mean(scores[labels] < t) + np.mean(scores[~labels] >= t) for t in range(-1, 4)]
    assert metrics["min_dcf"] == pytest.approx(min(reachable))
    neutral = np.where(scores == REJECT, 0, scores)
    assert metrics["cllr"] == pytest.approx(scoreslabels_2_eer_cllr_mincllr(neutral, labels.astype(int))[1])
    assert metrics["min_cllr"] <= min(metrics["cllr"], 1) + 1e-12


@pytest.mark.parametrize("point", [(0, 1, 1), (1, 1, 1), (0.5, 0, 1), (0.5, 1, np.inf), (np.nan, 1, 1)])
def test_an_impossible_operating_point_is_refused(point):
    with pytest.raises(UserError, match="must"):
        OperatingPoint(*point)
