"""Error rates and costs of one list of scores. A trial is accepted when `score >= threshold`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy

from rkhs_dask.calibration.blocks import split_blocks
from rkhs_dask.calibration.scored import REJECT
from rkhs_dask.errors import UserError


@dataclass(frozen=True)
class OperatingPoint:
    """A detection cost, `c_miss·p_target·P_miss + c_fa·(1 − p_target)·P_fa`.

    `normalised` divides it by the cost of the better of accepting all and rejecting all.
    """

    p_target: float = 0.01
    c_miss: float = 10.0
    c_fa: float = 1.0
    normalised: bool = True

    def __post_init__(self) -> None:
        if not 0 < self.p_target < 1:
            raise UserError(f"the prior of a target must lie between 0 and 1, and is {self.p_target}")
        if not (0 < self.c_miss < math.inf and 0 < self.c_fa < math.inf):
            raise UserError(f"both costs must be positive numbers, and are {self.c_miss} and {self.c_fa}")

    @property
    def weights(self) -> tuple[float, float]:
        """The factors of P_miss and P_fa in the cost."""
        miss, false_alarm = self.c_miss * self.p_target, self.c_fa * (1 - self.p_target)
        unit = min(miss, false_alarm) if self.normalised else 1.0
        return miss / unit, false_alarm / unit

    @property
    def bayes_threshold(self) -> float:
        """The threshold on natural log-likelihood ratios that minimises the expected cost."""
        miss, false_alarm = self.weights
        return math.log(false_alarm / miss)

    def cost(self, p_miss: np.ndarray, p_fa: np.ndarray) -> np.ndarray:
        """Return the detection cost of error rates given as fractions, element by element."""
        miss, false_alarm = self.weights
        return miss * p_miss + false_alarm * p_fa


NIST = OperatingPoint()
PAPER = OperatingPoint(p_target=0.1, c_miss=1.0, c_fa=1.0, normalised=False)


@dataclass(frozen=True)
class Criteria:
    """What to measure besides the EER and Cllr."""

    points: tuple[OperatingPoint, ...] = (NIST,)
    """The DCFs are means over these. Decisions are made at the first."""
    partitions: tuple[str, ...] = ()
    """Condition columns. Each combination of their values weighs the same, within either class of trials."""
    false_accepts: tuple[float, ...] = ()
    """The false-accept rates at which to give the miss rate."""

    @classmethod
    def of(
        cls,
        p_targets: Sequence[float],
        c_miss: float,
        c_fa: float,
        partitions: Sequence[str] = (),
        false_accepts: Sequence[float] = (),
    ) -> Criteria:
        """Check these settings, and drop any repeats."""
        if bad := [rate for rate in false_accepts if not 0 < rate < 1]:
            raise UserError(
                f"a false-accept rate is a fraction between 0 and 1, such as 0.01, and not {bad[0]:g}"
            )
        points = (OperatingPoint(float(prior), c_miss, c_fa) for prior in dict.fromkeys(p_targets))
        return cls(tuple(points), tuple(dict.fromkeys(partitions)), tuple(dict.fromkeys(false_accepts)))


Weights = tuple[np.ndarray, np.ndarray] | tuple[None, None]
"""Of the target and of the nontarget trials. None where all weigh the same."""


def costs(point: OperatingPoint) -> dict[str, OperatingPoint]:
    """Return the reported cost functions, by the name that follows `min_` and `act_`."""
    return {"dcf": point, "paper_cost": PAPER}


class DetCurve(NamedTuple):
    """A DET curve as (P_fa, P_miss) fractions: `points` (points, 2), and those of the EER and minimum DCF."""

    points: np.ndarray
    eer: tuple[float, float]
    min_dcf: tuple[float, float]


class Roc:
    """The corners of the ROC, from accepting all to rejecting all, with ties taken together.

    Between two corners lie only targets, only nontargets, or one tied score. So the straight lines
    through the corners are the whole curve, under any weighting of the trials.
    """

    def __init__(self, targets: np.ndarray, nontargets: np.ndarray, weights: Weights = (None, None)) -> None:
        (targets, missed), (nontargets, rejected) = map(
            _sorted_shares, (targets, nontargets), weights, strict=True
        )
        self._sorted = targets, nontargets
        self._unscored = [
            float(share(np.count_nonzero(own == REJECT)))
            for own, share in ((targets, missed), (nontargets, rejected))
        ]
        below, up_to = _count_below(nontargets, targets)
        moved = (below[1:] != below[:-1]) | (up_to[1:] != up_to[:-1]) | (targets[:-1] == REJECT)
        first = np.flatnonzero(np.r_[True, moved & (targets[1:] != targets[:-1])])
        end = np.r_[first[1:], len(targets)]
        lowest, highest = min(targets[0], nontargets[0]), max(targets[-1], nontargets[-1])

        def corners(start: object, before: np.ndarray, after: np.ndarray, stop: object) -> np.ndarray:
            return np.r_[start, np.column_stack([before, after]).ravel(), stop]

        self.p_miss = missed(corners(0, first, end, len(targets)))
        self.p_fa = 1 - rejected(corners(0, below[first], up_to[first], len(nontargets)))
        above = np.nextafter(targets[end - 1], np.inf)
        self.edges = corners(lowest, targets[first], above, np.nextafter(highest, np.inf))
        """Per corner, a threshold that gives it."""
        self.usable = int(self.edges.searchsorted(REJECT, "right")) if lowest == REJECT else 0
        """The first corner that accepts no unscored trial."""

    def threshold(self, corner: int) -> float:
        """Return a corner's threshold: midway between the scores that it rejects and accepts."""
        edge = self.edges[max(corner, self.usable)]
        near = np.concatenate([s[max((i := s.searchsorted(edge)) - 1, 0) : i + 1] for s in self._sorted])
        low, high = near[(near < edge) & (near != REJECT)], near[near >= edge]
        if len(low) and len(high) and (middle := low.max() / 2 + high.min() / 2) > low.max():
            return float(middle)
        return float(edge)

    def cheapest(self, point: OperatingPoint) -> int:
        """Return the index of the corner with the minimum detection cost."""
        return self.usable + int(point.cost(self.p_miss, self.p_fa)[self.usable :].argmin())

    def within(self, p_fa: float) -> int:
        """Return the index of the corner with the fewest misses, of those with a P_fa of at most `p_fa`."""
        return max(self.usable, int(np.argmax(self.p_fa <= p_fa + 1e-12)))

    def crossing(self) -> int:
        """Return the index of the first corner with P_miss >= P_fa."""
        return int(np.argmax(self.p_miss >= self.p_fa))

    def outline(self, size: int) -> np.ndarray:
        """Return the indices of about `size` corners, evenly spread along the DET curve."""
        if len(self.edges) <= size:
            return np.arange(len(self.edges))
        along = _log_odds(self.p_miss, len(self._sorted[0])) - _log_odds(self.p_fa, len(self._sorted[1]))
        inner = along.searchsorted(np.linspace(along[1], along[-2], size - 2))
        return np.unique(np.r_[0, inner, len(along) - 1])

    def det_curve(self, point: OperatingPoint = NIST) -> DetCurve:
        """Return the curve thinned to about 500 points for plotting, with its minimum DCF at `point`."""
        eer, best = float(equal_error(self.p_miss, self.p_fa)), self.cheapest(point)
        shown = np.union1d(self.outline(500), [self.crossing() - 1, self.crossing(), best])
        points = np.column_stack([self.p_fa[shown], self.p_miss[shown]])
        return DetCurve(points, (eer, eer), (self.p_fa[best], self.p_miss[best]))

    def hull_eer(self) -> float:
        """Return the equal error rate of the ROC's convex hull, as a fraction."""
        return float(equal_error(*_hull(self.p_miss, self.p_fa)))

    def min_cllr(self) -> float:
        """Return Cllr in bits after the best monotone calibration, whose steps are the hull's sides."""
        miss, false_alarm = self._unscored
        usable = slice(self.usable, None)
        p_miss, p_fa = _hull(np.r_[miss, self.p_miss[usable]], np.r_[1 - false_alarm, self.p_fa[usable]])
        shares = np.array([np.diff(p_miss), -np.diff(p_fa)])
        shares = shares[:, (shares > 0).all(axis=0)]
        return float(miss + false_alarm + np.sum(shares * np.log2(shares.sum(axis=0) / shares))) / 2


def equal_error(p_miss: np.ndarray, p_fa: np.ndarray) -> np.ndarray:
    """Interpolate the equal error rate (...,) of curves (..., points) that run from (0, 1) to (1, 0)."""
    after = np.argmax(p_miss >= p_fa, axis=-1, keepdims=True)
    miss0, miss1, fa0, fa1 = (
        np.take_along_axis(rate, at, -1)[..., 0] for rate in (p_miss, p_fa) for at in (after - 1, after)
    )
    return miss0 + (miss1 - miss0) * (fa0 - miss0) / ((fa0 - miss0) + (miss1 - fa1))


def bits(llrs: np.ndarray, *, target: bool) -> np.ndarray:
    """Return each trial's term of Cllr in bits. An unscored trial has no evidence, and costs one bit."""
    terms = np.empty(len(llrs), np.result_type(llrs, np.float32))
    for block in split_blocks(len(llrs)):
        against = np.where(llrs[block] == REJECT, 0, -llrs[block] if target else llrs[block])
        # Equal to `np.logaddexp(0, against)`, which has no SIMD kernel.
        terms[block] = (np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))) / math.log(2)
    return terms


def _sorted_shares(scores: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, Callable[[Any], Any]]:
    """Return the scores sorted, and a function from a number of the lowest to their share of the weight."""
    if weights is None:
        return np.sort(scores), lambda count: count / len(scores)
    order = np.argsort(scores)
    totals = np.r_[0, np.cumsum(weights[order])]
    return scores[order], lambda count: totals[count] / totals[-1]


def _count_below(values: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Count the sorted `values` that are below each of the sorted `queries`, and those at most it."""
    below, up_to = np.empty((2, len(queries)), np.int32 if len(values) < 2**31 else np.int64)
    for block in split_blocks(len(queries), 1 << 12):
        block_queries = queries[block]
        start, stop = values.searchsorted(block_queries[0]), values.searchsorted(block_queries[-1], "right")
        window = values[start:stop]
        below[block] = up_to[block] = start + window.searchsorted(block_queries)
        ties = np.flatnonzero(values.take(below[block], mode="clip") == block_queries)
        up_to[block][ties] = start + window.searchsorted(block_queries[ties], "right")
    return below, up_to


def _log_odds(rate: np.ndarray, count: int) -> np.ndarray:
    return np.log((rate + 1 / count) / (1 - rate + 1 / count))


def _hull(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower convex hull of a falling curve. Its sides are the blocks of an isotonic regression."""
    length = np.diff(x) - np.diff(y)
    steps = np.flatnonzero(length)
    fit = scipy.optimize.isotonic_regression(np.diff(x)[steps] / length[steps], weights=length[steps])
    kept = np.r_[steps, len(x) - 1][fit.blocks]
    return x[kept], y[kept]
