import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from rkhs_dask.calibration import logistic
from rkhs_dask.calibration.folds import Folds, may_train
from rkhs_dask.calibration.scored import REJECT
from rkhs_dask.errors import UserError
from rkhs_dask.evaluation.assess import assess
from rkhs_dask.evaluation.speakers import SpeakerPairs
from tests.evaluation.simulated import draw_scores, full_key, reordered, speakers_of

pytestmark = pytest.mark.filterwarnings("error")
KEY = full_key(30)
TARGET = KEY.trials.target


def on_dev(scores, key=KEY):
    result = assess({"dev": key}, {"a": {"dev": scores}})
    json.dumps(result.metrics, allow_nan=False)
    return result


def calibrations(result):
    return {system: calibration.to_json() for system, calibration in result.calibrations.items()}


def two_systems(eval_key=KEY):
    scores = {
        name: {"dev": draw_scores(KEY, seed) * scale + 5, "eval": draw_scores(KEY, seed + 1) * scale + 5}
        for name, seed, scale in [("a", 0, 1), ("b", 10, 0.01)]
    }
    return assess({"dev": KEY, "eval": eval_key}, scores, fusions={"both": ["a", "b"]})


def test_calibration_and_fusion_equal_scikit_learn():
    key = full_key(60, tests=10)
    a, b = draw_scores(key, 0, 2), draw_scores(key, 1, 1.5)
    result = assess({"dev": key}, {"a": {"dev": a}, "b": {"dev": b}}, fusions={"f": ["a", "b"]})
    calibration, fusion = result.calibrations["a"], result.fusions["f"]
    for columns, ours in [
        ([a], [calibration.scale[0], calibration.offset[0]]),
        ([a, b], [*fusion.weights.values(), fusion.offset]),
    ]:
        peer = LogisticRegression(alpha=1e-9, class_weight="balanced", tol=1e-9)
        peer.fit(np.column_stack(columns).astype(float), key.trials.target)
        assert ours == pytest.approx([*peer.coef_[0], *peer.intercept_], rel=0.02)


def test_eval_is_decided_by_what_dev_taught():
    result = two_systems()
    for system in ("a", "b", "both"):
        calibration, scores = result.calibrations[system], result.scores[system]["eval"]
        assert calibration.threshold == pytest.approx(np.log(9.9))
        accepted = result.llrs(system, "eval") >= calibration.threshold
        cost = np.mean(~accepted[TARGET]) + 9.9 * np.mean(accepted[~TARGET])
        assert result.metrics[system]["eval"]["act_dcf"] == pytest.approx(cost)
        expected = calibration.scale[0] * scores.astype(float) + calibration.offset[0]
        expected = expected.clip(-np.log(TARGET.sum() + 1), np.log((~TARGET).sum() + 1))
        np.testing.assert_allclose(result.llrs(system, "eval"), expected, atol=1e-3)

    blind = two_systems(full_key(30, labelled=False))
    assert (calibrations(blind), blind.fusions) == (calibrations(result), result.fusions)
    np.testing.assert_array_equal(blind.scores["both"]["eval"], result.scores["both"]["eval"])


def test_fusion_beats_its_members():
    comparisons = two_systems().comparisons["eval"]
    assert {(found.system, found.against) for found in comparisons} == {("a", "both"), ("b", "both")}
    assert all(found.figures["eer"].significant for found in comparisons)


@pytest.mark.parametrize("speakers", [7, 130])
def test_no_speaker_of_a_held_out_trial_is_trained_on(speakers):
    key = full_key(speakers, models=2, tests=2)
    sides = np.column_stack([speakers_of(key.trials.model), speakers_of(key.trials.test)])
    folds = Folds(SpeakerPairs(key), key.trials.target, np.ones(len(sides), bool))
    times_held_out = np.zeros(len(sides))
    for cell, trials in folds.held_out():
        times_held_out[trials] += 1
        learned_from = may_train(folds.cell, cell)
        assert learned_from.any() and not np.intersect1d(sides[trials], sides[learned_from]).size
    assert np.all(times_held_out == 1)


def test_dev_llrs_of_a_speaker_ignore_that_speakers_other_scores():
    scores = draw_scores(KEY)
    own = np.flatnonzero((speakers_of(KEY.trials.model) == 3) | (speakers_of(KEY.trials.test) == 3))
    changed = scores.copy()
    changed[own[::2]] += 4
    before, after = on_dev(scores), on_dev(changed)
    np.testing.assert_allclose(
        before.llrs("a", "dev")[own[1::2]], after.llrs("a", "dev")[own[1::2]], atol=1e-5
    )
    assert calibrations(before) != calibrations(after)
    assert not before.metrics["a"]["dev"]["optimistic"]


def test_too_few_speakers_are_marked():
    key = full_key(3)
    figures = on_dev(draw_scores(key), key).metrics["a"]["dev"]
    assert figures["optimistic"] and figures["act_dcf"] >= figures["min_dcf"]
    assert figures["intervals"] == {} and "fewer than 5 speakers" in figures["reason"]


def test_the_order_of_trials_does_not_matter():
    scores, order = draw_scores(KEY), np.random.default_rng(0).permutation(len(TARGET))
    first, second = on_dev(scores), on_dev(scores[order], reordered(KEY, order))
    assert calibrations(first) == calibrations(second)
    ours, theirs = (result.metrics["a"]["dev"] for result in (first, second))
    for name, interval in ours["intervals"].items():
        assert [theirs[name], *theirs["intervals"][name]] == pytest.approx([ours[name], *interval], rel=1e-5)


@pytest.mark.parametrize(("scores", "cllr"), [(TARGET * 2.0, 0), (TARGET * 1e-30, 0), (TARGET * 0 + 0.1, 1)])
def test_separable_or_constant_scores_calibrate_finitely(scores, cllr):
    result = on_dev(scores.astype(np.float32))
    assert np.abs(result.llrs("a", "dev")).max() < 30
    assert result.metrics["a"]["dev"]["cllr"] == pytest.approx(cllr, abs=0.01)


def test_a_system_fused_with_its_copy_is_just_calibrated():
    scores = {"dev": draw_scores(KEY)}
    result = assess({"dev": KEY}, {"a": scores, "b": scores}, fusions={"f": ["a", "b"]})
    inside = np.abs(result.scores["f"]["dev"]) < 4
    np.testing.assert_allclose(result.scores["f"]["dev"][inside], result.llrs("a", "dev")[inside], atol=0.05)


def test_unscored_trials_stay_rejected_and_leave_the_calibration_alone():
    clean = draw_scores(KEY)
    skipped = KEY.trials.test.codes % 50 == 0
    scores = {"a": {"dev": np.where(skipped, REJECT, clean)}, "b": {"dev": draw_scores(KEY, 1)}}
    result = assess({"dev": KEY}, scores, fusions={"f": ["a", "b"]})
    assert result.calibrations["a"].scale[0] == pytest.approx(
        on_dev(clean).calibrations["a"].scale[0], rel=0.1
    )
    for system in ("a", "f"):
        np.testing.assert_array_equal(result.llrs(system, "dev") == 0, skipped)
        figures = result.metrics[system]["dev"]
        assert figures["unscored"] == skipped.sum() and figures["trials"] == len(clean)
        assert figures["min_dcf"] >= skipped[TARGET].mean() and figures["cllr"] < 0.5
    assert on_dev(np.full_like(clean, REJECT)).calibrations == {"a": None}


@pytest.mark.parametrize(
    ("target", "reason"),
    [(None, "no labels"), (TARGET | True, "no nontarget"), (TARGET & False, "no target")],
)
def test_undefined_figures_say_why(target, reason):
    keys = {"dev": replace(KEY, trials=replace(KEY.trials, target=target)), "eval": KEY}
    scores = {"a": dict.fromkeys(keys, draw_scores(KEY))}
    result = assess(keys, scores)
    dev, evaluated = json.loads(json.dumps(result.metrics, allow_nan=False))["a"].values()
    assert dev["eer"] is None and dev["trials"] == len(TARGET) and reason in dev["reason"]
    assert evaluated["eer"] > 0 and evaluated["act_dcf"] is None and "dev" in evaluated["reason"]
    assert result.calibrations["a"] is None and result.llrs("a", "eval") is None
    with pytest.raises(UserError, match=reason):
        assess(keys, scores, fusions={"f": ["a"]})


def test_a_nan_score_is_refused():
    with pytest.raises(UserError, match="system a on dev: 360 of"):
        on_dev(np.where(TARGET, np.nan, 0))


def test_without_dev_there_are_minima_and_no_calibration():
    scores = {"a": {"eval": draw_scores(KEY)}}
    result = assess({"eval": KEY}, scores)
    metrics, calibrated = result.metrics["a"]["eval"], on_dev(draw_scores(KEY)).metrics["a"]["dev"]
    assert all(metrics[name] == calibrated[name] for name in ("eer", "min_dcf", "min_cllr"))
    assert metrics["act_dcf"] is None and result.calibrations == {"a": None}
    with pytest.raises(UserError, match="no dev trials"):
        assess({"eval": KEY}, scores, fusions={"f": ["a"]})


@pytest.mark.parametrize("start", [None, np.ones(3)])
def test_the_regression_is_optimal_for_soft_labels_and_a_penalty_for_each_column(start):
    rng = np.random.default_rng(0)
    design, shares, ridge = rng.normal(size=(500, 3)), rng.dirichlet(np.ones(500)), np.array([0, 1e-5, 0.1])
    labels = logistic.soft_labels(design.sum(1) + rng.normal(size=500) > 0, 20, 50)
    weights = logistic.fit(design, labels, shares, ridge, start)
    gradient = shares * (1 / (1 + np.exp(-design @ weights)) - labels) @ design + ridge * weights
    assert np.abs(gradient).max() < 1e-7
