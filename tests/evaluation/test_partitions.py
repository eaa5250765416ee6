import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rkhs_dask
from tests.evaluation.primary_cost import error_rates, primary_costs


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 1000), st.integers(1, 6), st.sampled_from([0, 1, 8]))
def test_equalised_costs_follow_nists_definition(seed, partitions, decimals):
    rng = np.random.default_rng(seed)
    target, partition = np.arange(300) < 60, rng.geometric(0.5, 300) % partitions
    partition[:5] = 9  # as with one phone number, which only target trials have
    scores = (rng.normal(size=300) * 2 + 6 * target + partition % 3).round(decimals)
    found = rkhs_dask.evaluate(
        scores, target, p_target=[0.01, 0.005], c_miss=1, partition=partition, false_accept=0.05
    )
    expected = primary_costs(scores, scores, target, partition, [0.01, 0.005])
    assert (found["min_dcf"], found["act_dcf"]) == pytest.approx(expected)

    curve = np.array([error_rates(scores, target, partition, t) for t in [*np.unique(scores), np.inf]])
    assert found["eer"] == pytest.approx(np.interp(0, curve[:, 0] - curve[:, 1], curve[:, 0]))
    (point,) = found["miss_at"]
    assert point["p_miss"] == pytest.approx(curve[curve[:, 1] <= 0.05 + 1e-12, 0].min())
    p_miss, p_fa = error_rates(scores, target, partition, point["threshold"])
    assert p_miss == pytest.approx(point["p_miss"]) and p_fa <= 0.05 + 1e-12


def test_equalising_is_like_repeating_the_smaller_partition():
    rng = np.random.default_rng(0)
    model, test = rng.integers(0, 8, (2, 400))
    model[::4] = test[::4]
    scores, target = rng.normal(size=400) + 2 * (model == test), model == test
    # The first partition holds each of its trials three times.
    rows, partition = np.r_[np.tile(np.arange(400), 3), np.arange(400)], np.arange(1600) >= 1200
    shifted = scores[rows] + partition
    equalised = rkhs_dask.evaluate(
        shifted, target[rows], speakers=(model[rows], test[rows]), partition=partition
    )
    once = slice(800, None)
    plain = rkhs_dask.evaluate(
        shifted[once], target[rows][once], speakers=(model[rows][once], test[rows][once])
    )
    for name in ("eer", "eer_rocch", "min_dcf", "act_dcf", "cllr", "min_cllr"):
        assert equalised[name] == pytest.approx(plain[name])
    for name in ("eer", "cllr", "p_miss"):
        assert equalised["intervals"][name] == pytest.approx(plain["intervals"][name], rel=0.02)
