"""Dividing recordings into splits of given sizes, without separating those that are tied."""

import math
import re
from collections.abc import Iterable, Mapping

import numpy as np

from rkhs_dask.errors import UserError

GENDERS = ("f", "m", None)
"""The strata by which splits are balanced."""
MAX_SPLITS = 100
MAX_TIED_SHARE = 0.5
"""A loose tie holds unless its group would exceed this share of the smallest split."""
_NAME = re.compile(r"\w[\w.-]{0,99}")


def normalise_shares(shares: Mapping[str, float]) -> dict[str, float]:
    """Return `shares` with the sum 1. Raise `UserError` unless they are positive and add up to 1 or 100."""
    if len(shares) > MAX_SPLITS:
        raise UserError(f"there are {len(shares):,} splits, and the limit is {MAX_SPLITS}")
    for name, share in shares.items():
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise UserError(f"{name!r} cannot name a split's file; use letters, digits, '.', '-' and '_'")
        if not (isinstance(share, int | float | np.number) and 0 < share < math.inf):
            raise UserError(f"the share of the split {name} must be a number above 0, not {share!r}")
    if len({name.casefold() for name in shares}) < len(shares):
        raise UserError("the names of two splits differ only in letter case")
    total = sum(shares.values())
    if not any(math.isclose(total, expected, rel_tol=0.011) for expected in (1, 100)):
        raise UserError(f"the shares of the splits add up to {total:g}, and must add up to 1, or to 100")
    return {name: float(share / total) for name, share in shares.items()}


def assign_splits(
    sizes: np.ndarray,
    firm_ties: Iterable[tuple[int, int]],
    loose_ties: Iterable[tuple[int, int]],
    shares: Mapping[str, float],
    seed: int,
) -> np.ndarray:
    """Return the index in `shares` for each item, such as a speaker. The shares add up to 1.

    `sizes` is (items, strata): each item's size in each stratum, such as a gender. Every split gets its share
    of each. Tied items share a split; `loose_ties` are in order of priority.
    """
    fractions = np.array(list(shares.values()))
    groups = _join_items(sizes.sum(1), firm_ties, loose_ties, MAX_TIED_SHARE * fractions.min() * sizes.sum())
    group_sizes = np.zeros((groups.max() + 1, sizes.shape[1] + 1))
    np.add.at(group_sizes, groups, np.c_[sizes, sizes.sum(1)])
    order = np.random.default_rng(seed).permutation(np.flatnonzero(group_sizes[:, -1]))
    order = order[np.argsort(-np.log2(group_sizes[order, -1]).round(), kind="stable")]
    if len(order) < len(fractions):
        raise UserError(
            f"{len(fractions)} splits need as many people who share no audio, and there are {len(order)}"
        )
    targets = np.maximum(np.outer(fractions, group_sizes.sum(0)), 1e-9)
    totals, splits = np.zeros_like(targets), np.zeros(len(group_sizes), int)
    for rank, group in enumerate(order.tolist()):
        costs = ((2 * totals + group_sizes[group]) * group_sizes[group] / targets).sum(1)  # Sainte-Laguë
        if len(order) - rank <= len(fractions) and len(order) - rank <= np.sum(totals[:, -1] == 0):
            costs[totals[:, -1] > 0] = np.inf
        splits[group] = costs.argmin()
        totals[splits[group]] += group_sizes[group]
    return splits[groups]


def _join_items(
    sizes: np.ndarray,
    firm_ties: Iterable[tuple[int, int]],
    loose_ties: Iterable[tuple[int, int]],
    max_size: float,
) -> np.ndarray:
    """Return a group from 0 for each item. Only `firm_ties` may make a group larger than `max_size`."""
    from scipy.cluster.hierarchy import DisjointSet

    groups, totals = DisjointSet(range(len(sizes))), sizes.tolist()
    for ties, limit in ((firm_ties, math.inf), (loose_ties, max_size)):
        for first, second in ties:
            first, second = groups[first], groups[second]
            if first != second and (total := totals[first] + totals[second]) <= limit:
                groups.merge(first, second)
                totals[groups[first]] = total
    return np.unique([groups[item] for item in range(len(sizes))], return_inverse=True)[1]
