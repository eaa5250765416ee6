"""The generalised linear discriminant sequence (GLDS) map: the mean of every monomial of a frame."""

from functools import cache
from itertools import combinations_with_replacement
from math import comb
from typing import Annotated

import numpy as np
from pydantic import Field, StrictInt

from rkhs_dask.compiled.jit import jit
from rkhs_dask.compiled.panels import aligned, as_rows
from rkhs_dask.compiled.simd import LANES, lane_sum, load, splat
from rkhs_dask.errors import UserError
from rkhs_dask.mappings.base import Mapping
from rkhs_dask.mappings.blocks import Block, Blocks, Learner
from rkhs_dask.settings import Arrays

TILE, GROUP = 288, 5
STRIDE = TILE + LANES
"""Padding that spreads the table's rows over the cache's sets."""
MAX_MONOMIALS = 100_000


class Glds(Mapping):
    """The mean of each monomial of a frame, divided by its root mean square over the background."""

    glds_degree: Annotated[StrictInt, Field(ge=1, le=4)] = 3

    def size(self, width: int) -> int:
        if (count := comb(width + self.glds_degree, width)) > MAX_MONOMIALS:
            raise UserError(f"{width} dimensions have over {MAX_MONOMIALS:,} monomials; lower glds_degree")
        return count

    def learner(self) -> Learner:
        return Learner("moments", _fit, (self.glds_degree,), 1_000_000, 1)

    def vector(self, frames: np.ndarray, prepared: Arrays) -> np.ndarray:
        return monomial_sums(frames, self.glds_degree) / len(frames) / prepared["root_mean_squares"]


def monomial_sums(frames: np.ndarray, degree: int) -> np.ndarray:
    """Sums over the frames, lowest degree first, in the order of scikit-learn's `PolynomialFeatures`."""
    factors, groups, places = _layout(frames.shape[1], degree)
    sums = np.zeros(len(groups) * GROUP)
    _add_up(as_rows(frames, frames.shape[1]), factors, groups, aligned((len(factors) + GROUP, STRIDE)), sums)
    return sums[places]


@cache
def _layout(width: int, degree: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How to form every monomial from the rows of a table, which holds 1, the variables, and low products.

    With 1 as a further variable, a monomial is a product of three rows. Returns the two factors of each
    row; the groups (a, b, c), which stand for a·b times GROUP rows from c on; and each monomial's place.
    """
    terms = [term for n in range(degree + 1) for term in combinations_with_replacement(range(width), n)]
    rows = {term: row for row, term in enumerate(terms) if len(term) <= max(degree - 2, 1)}
    groups: list[tuple[int, int, int]] = []
    places = []
    for term in terms:
        a, b, c = rows[term[:-2]], rows[term[-2:-1]], rows[term[-1:]]
        if not groups or groups[-1][:2] != (a, b) or c >= groups[-1][2] + GROUP:
            groups.append((a, b, c))
        places.append((len(groups) - 1) * GROUP + c - groups[-1][2])
    return np.array([(rows[term[:1]], rows[term[1:]]) for term in rows]), np.array(groups), np.array(places)


@jit
def _add_up(
    frames: np.ndarray, factors: np.ndarray, groups: np.ndarray, table: np.ndarray, sums: np.ndarray
) -> None:
    """One frame in each lane."""
    width = frames.shape[1]
    for start in range(0, len(frames), TILE):
        count = min(TILE, len(frames) - start)
        steps = -(-count // LANES)
        for t in range(steps * LANES):
            table[0, t] = t < count
            for j in range(width):
                table[1 + j, t] = frames[start + t, j] if t < count else 0
        for row in range(1 + width, len(factors)):
            for t in range(steps * LANES):
                table[row, t] = table[factors[row, 0], t] * table[factors[row, 1], t]
        for group in range(len(groups)):
            a, b, c = groups[group, 0] * STRIDE, groups[group, 1] * STRIDE, groups[group, 2] * STRIDE
            s0 = s1 = s2 = s3 = s4 = splat(0.0)
            for step in range(steps):
                t = step * LANES
                pair = load(table, a + t) * load(table, b + t)
                s0 = s0 + pair * load(table, c + t)
                s1 = s1 + pair * load(table, c + t + STRIDE)
                s2 = s2 + pair * load(table, c + t + 2 * STRIDE)
                s3 = s3 + pair * load(table, c + t + 3 * STRIDE)
                s4 = s4 + pair * load(table, c + t + 4 * STRIDE)
            for k, total in enumerate((lane_sum(s0), lane_sum(s1), lane_sum(s2), lane_sum(s3), lane_sum(s4))):
                sums[group * GROUP + k] += total


def _fit(blocks: Blocks, degree: int) -> Arrays:
    (sums,) = blocks.sum(_squares, degree)
    return {"root_mean_squares": np.sqrt(np.maximum(sums / sums[0], 1e-30))}


def _squares(block: Block, degree: int) -> tuple[np.ndarray]:
    return (monomial_sums(block.frames**2, degree),)
