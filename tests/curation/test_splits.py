"""Dividing generated speakers into splits."""

import numpy as np
import pytest

from rkhs_dask import UserError
from rkhs_dask.corpus.splits import assign_splits, normalise_shares

SHARES = {"train": 0.8, "dev": 0.1, "test": 0.1}


@pytest.mark.parametrize("seed", range(5))
def test_splits_have_their_share_of_each_gender_and_keep_ties(seed):
    rng = np.random.default_rng(seed)
    sizes = np.eye(3, dtype=int)[rng.choice(2, 300, p=[0.3, 0.7])] * rng.geometric(0.05, (300, 1))
    ties = rng.integers(300, size=(40, 2))
    splits = assign_splits(sizes, ties[:20].tolist(), ties[20:].tolist(), SHARES, seed)
    assert (splits[ties[:, 0]] == splits[ties[:, 1]]).all()
    for index, share in enumerate(SHARES.values()):
        assert sizes[splits == index].sum(0)[:2] / sizes.sum(0)[:2] == pytest.approx(share, abs=0.01)
        assert np.mean(splits == index) == pytest.approx(share, abs=0.05)  # not only small speakers
    assert (splits != assign_splits(sizes, ties[:20].tolist(), ties[20:].tolist(), SHARES, seed + 1)).any()


def test_a_chain_of_loose_ties_yields_to_the_sizes_and_one_of_firm_ties_is_refused():
    sizes, chain = np.ones((100, 1), int), [(index, index + 1) for index in range(99)]
    assert np.bincount(assign_splits(sizes, [], chain, SHARES, 0)).tolist() == [80, 10, 10]
    with pytest.raises(UserError, match="3 splits need as many people who share no audio, and there are 1"):
        assign_splits(sizes, chain, [], SHARES, 0)


def test_no_split_is_empty():
    assert sorted(assign_splits(np.full((3, 1), 9), [], [], SHARES, 0)) == [0, 1, 2]


@pytest.mark.parametrize(
    ("shares", "message"),
    [
        ({"a": 0.8, "b": 0.1}, "add up to 0.9"),
        ({"a": 1, "b": 0}, "above 0"),
        ({"a": float("nan")}, "above 0"),
        ({"../a": 1}, "cannot name"),
        ({"a": 0.5, "A": 0.5}, "letter case"),
    ],
)
def test_bad_shares_are_refused(shares, message):
    with pytest.raises(UserError, match=message):
        normalise_shares(shares)


def test_shares_may_be_percentages_or_rounded():
    assert normalise_shares({"a": 75, "b": 25}) == {"a": 0.75, "b": 0.25}
    assert normalise_shares(dict.fromkeys("abc", 0.33))["a"] == pytest.approx(1 / 3)
