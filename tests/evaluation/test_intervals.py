from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.stats import t as student
from sklearn.metrics import roc_curve

from rkhs_dask.corpus.records import Column, Trials
from rkhs_dask.evaluation.bootstrap import interval, paired_test
from rkhs_dask.evaluation.key import Key
from rkhs_dask.evaluation.measure import measure
from rkhs_dask.evaluation.measurement import Decisions
from rkhs_dask.evaluation.metrics import NIST, Criteria
from rkhs_dask.evaluation.speakers import SpeakerPairs
from rkhs_dask.report.text import counts
from tests.evaluation.simulated import draw_scores, full_key


def measurer(key):
    key = replace(key, model_gender=None)
    pairs = SpeakerPairs(key)
    return lambda scores: measure(key, pairs, scores, Decisions.given(scores, NIST), Criteria())


@pytest.mark.parametrize(
    ("speakers", "tests", "runs", "least"),
    [
        (40, 6, 200, 0.86),
        pytest.param(15, 6, 1000, 0.85, marks=pytest.mark.long),
        pytest.param(50, 6, 1000, 0.88, marks=pytest.mark.long),
        pytest.param(200, 2, 400, 0.91, marks=pytest.mark.long),
    ],
)
def test_intervals_cover_the_truth(speakers, tests, runs, least):
    key = full_key(speakers, tests=tests)
    below = np.vectorize(NormalDist().cdf)
    thresholds = np.r_[np.log(9.9), np.linspace(0, 4, 400)]
    cost = below(thresholds - 3) + 9.9 * below(-thresholds)
    truth = {"eer": below(-1.5), "min_dcf": cost.min(), "act_dcf": cost[0]}
    measured = measurer(key)
    found = [measured(draw_scores(key, seed)).metrics["intervals"] for seed in range(runs)]
    coverage = {
        name: sum(bool(one[name][0] <= truth[name] <= one[name][1]) for one in found) / runs for name in truth
    }
    print(f"coverage with {speakers} speakers: {coverage}")
    assert all(least <= share <= 0.995 for share in coverage.values()), coverage


@pytest.mark.parametrize("speakers", [5, 12, 100])
def test_an_interval_is_students_on_the_log_scale(speakers):
    factor = np.exp(student.ppf(0.975, speakers - 1) * 0.1 * np.sqrt(speakers / (speakers - 1)))
    found = interval(0.2, np.array([0.18, 0.22, np.nan]), speakers, ceiling=1)
    assert found == pytest.approx([0.2 / factor, 0.2 * factor], rel=1e-9)


@pytest.mark.parametrize("speakers", [5, 12, 100])
def test_a_p_value_is_students(speakers):
    expected = 2 * student.sf(2.5 / np.sqrt(speakers / (speakers - 1)), speakers - 1)
    assert paired_test(-2.5, np.array([-3.5, -1.5]), speakers).p_value == pytest.approx(expected, rel=1e-9)


def test_no_errors_give_no_interval():
    key = full_key()
    metrics = measurer(key)(key.trials.target * 1.0).metrics
    assert metrics["eer"] == 0 and "eer" not in metrics["intervals"] and "a figure of 0" in metrics["reason"]


def test_a_replicate_equals_scikit_learn_on_weighted_trials():
    key = full_key(12, tests=4)
    scores, pairs = draw_scores(key, separation=2).round(1), SpeakerPairs(key)
    replicates = measurer(key)(scores).replicates
    for drawn in range(10):
        p_fa, hits, _ = roc_curve(key.trials.target, scores, sample_weight=pairs.weights[pairs.pair, drawn])
        assert replicates["eer"][drawn] == pytest.approx(np.interp(1, p_fa + hits, p_fa), abs=1e-6)
        assert replicates["min_dcf"][drawn] == pytest.approx(np.min(1 - hits + 9.9 * p_fa), abs=1e-6)


def test_repeating_every_trial_does_not_narrow_the_intervals():
    key = full_key()
    scores, trials = draw_scores(key), key.trials
    model, test = (Column(side.names, side.codes.repeat(10)) for side in (trials.model, trials.test))
    repeated = measurer(Key(Trials(model, test, trials.target.repeat(10))))(scores.repeat(10))
    once = measurer(key)(scores)
    assert repeated.metrics["intervals"]["eer"] == pytest.approx(once.metrics["intervals"]["eer"])


def test_the_paired_test_finds_small_gains_and_rarely_invents_one():
    key = full_key(30)
    measured = measurer(key)

    def verdict(seed, gain):
        shared, noise = draw_scores(key, seed), np.random.default_rng([seed, 1])
        ours, theirs = (shared + noise.normal(0, 0.3, len(shared)) for _ in range(2))
        found = measured(ours + gain * key.trials.target).minus(measured(theirs))["eer"]
        return found.significant and (not gain or found.difference < 0)

    assert sum(verdict(seed, 0) for seed in range(40)) <= 4
    assert sum(verdict(seed, 0.7) for seed in range(10)) >= 8
    same = measured(draw_scores(key))
    assert same.minus(same)["eer"].p_value == 1


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11), st.booleans()), min_size=1, max_size=40))
def test_inferred_speakers_are_the_components_of_the_target_trials(rows):
    model, test, target = np.array(rows, np.int32).T
    names = [str(i) for i in range(12)]
    found = np.concatenate(Key(Trials(Column(names, model), Column(names, test), target > 0)).speakers())
    graph = coo_array((target[target > 0], (model[target > 0], 12 + test[target > 0])), shape=(24, 24))
    expected = connected_components(graph, directed=False)[1]
    assert np.array_equal(found[:, None] == found, expected[:, None] == expected)


def test_speaker_names_link_the_sides_only_where_they_mean_the_same():
    codes = np.arange(3, dtype=np.int32)
    trials = Trials(Column(list("abc"), codes), Column(list("xyz"), codes), np.array([True, False, False]))
    model, test = Key(trials, ["1", "2", "3"], ["1", "3", "3"]).speakers()
    assert model[2] == test[1] == test[2] != model[1]
    model, test = Key(trials, ["1", "2", "3"], ["2", "3", "3"]).speakers()
    assert model[0] == test[0] != model[1]
    assert model[2] != test[1] == test[2]


def file_pairs(speakers=40, files=200):
    """A list in which each file is in one target trial and about one nontarget trial."""
    names = [f"{speaker}-{i}" for speaker in range(speakers) for i in range(files)]
    first = np.arange(0, len(names), 2, dtype=np.int32)
    strangers = (first + 1 + files * np.random.default_rng(0).integers(1, speakers, len(first))) % len(names)
    model, test = np.r_[first, first], np.r_[first + 1, strangers].astype(np.int32)
    return Key(Trials(Column(names, model), Column(names, test), model // files == test // files))


def test_linked_files_are_not_taken_for_speakers():
    key = file_pairs()
    scores, names = draw_scores(key), key.trials.test.names
    for unknown in (key, replace(key, model_speaker=names, test_speaker=names)):
        metrics = measurer(unknown)(scores).metrics
        assert metrics["target_speakers"] is None and not metrics["intervals"]
        assert "utt2spk" in metrics["reason"] and "speakers" not in counts(metrics)
    metrics = measurer(replace(key, test_speaker=[name.split("-")[0] for name in names]))(scores).metrics
    assert metrics["target_speakers"] == 40 and "eer" in metrics["intervals"]


def test_intervals_allow_for_speakers_that_may_be_one_person():
    key = full_key(30)
    scores, trials = draw_scores(key), key.trials

    def twice(side):
        names = [*side.names, *(f"{name}-again" for name in side.names)]
        return Column(names, np.r_[side.codes, side.codes + len(side.names)])

    doubled = Key(Trials(twice(trials.model), twice(trials.test), np.tile(trials.target, 2)))
    metrics = measurer(doubled)(np.tile(scores, 2)).metrics
    assert metrics["target_speakers"] is None and "30 to 60 speakers" in metrics["notes"][0]
    once = measurer(key)(scores).metrics["intervals"]["eer"]
    assert np.ptp(metrics["intervals"]["eer"]) == pytest.approx(np.ptp(once), rel=0.1)
