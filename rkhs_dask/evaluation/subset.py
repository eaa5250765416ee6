"""The metrics of some of a set's trials: all of them, or those of one condition."""

from functools import cached_property
from typing import Any

import numpy as np

from rkhs_dask.calibration.scored import REJECT
from rkhs_dask.evaluation.bootstrap import MIN_SPEAKERS, Resampler, interval
from rkhs_dask.evaluation.key import why_undefined
from rkhs_dask.evaluation.measurement import (
    METRICS,
    MINIMA,
    WHY_BELOW_MINIMUM,
    Decisions,
    Measurement,
    below_minimum,
    ceiling,
)
from rkhs_dask.evaluation.metrics import (
    Criteria,
    OperatingPoint,
    Roc,
    Weights,
    bits,
    costs,
    equal_error,
)
from rkhs_dask.evaluation.priors import mean_over
from rkhs_dask.evaluation.speakers import MAX_OVERCOUNT, SpeakerPairs

BANDS = 200


def measure_subset(
    target: np.ndarray | None,
    pairs: SpeakerPairs,
    scores: np.ndarray,
    decisions: list[Decisions | None],
    criteria: Criteria,
    partition: np.ndarray | None,
    chosen: np.ndarray,
) -> Measurement:
    """Measure the trials of the mask `chosen`. `decisions` are those at each operating point."""
    labels = None if target is None else target[chosen]
    counts: dict[str, Any] = dict.fromkeys(METRICS) | {
        "trials": int(np.count_nonzero(chosen)),
        "targets": None if labels is None else int(np.count_nonzero(labels)),
        "unscored": int(np.count_nonzero(chosen & (scores == REJECT))),
        "miss_at": [],
        "thresholds": {},
        "intervals": {},
        "reason": why_undefined(labels),
    }
    if target is None or counts["reason"]:
        each = [Measurement(counts | _measure_one_class(labels, chosen, partition, own)) for own in decisions]
        return mean_over(criteria.points, each)
    both = _BothClasses(pairs, scores, (chosen & target, chosen & ~target), partition, criteria, decisions[0])
    each = [both.at(point, own, counts) for point, own in zip(criteria.points, decisions, strict=True)]
    return mean_over(criteria.points, each)


def _measure_one_class(
    labels: np.ndarray | None, chosen: np.ndarray, partition: np.ndarray | None, decisions: Decisions | None
) -> dict[str, Any]:
    """Return the one error rate of the trials `chosen`, whose `labels` are all equal, with its threshold."""
    if labels is None or decisions is None or not len(labels):
        return {}
    is_error = decisions.accepted["dcf"][chosen] != labels
    rate = float(np.average(is_error, weights=equalising_weights(partition, chosen, chosen)[0]))
    return {"p_miss" if labels[0] else "p_fa": rate, "thresholds": {"act_dcf": decisions.thresholds["dcf"]}}


def equalising_weights(partition: np.ndarray | None, targets: np.ndarray, nontargets: np.ndarray) -> Weights:
    """Weigh the trials of two masks so that, in each, all partitions that have any weigh the same."""
    if partition is None:
        return None, None
    same, other = partition[targets], partition[nontargets]
    return 1 / np.bincount(same)[same], 1 / np.bincount(other)[other]


def _explain_missing_intervals(pairs: SpeakerPairs, speaker_count: int) -> str | None:
    """Return why trials whose targets are of `speaker_count` speakers cannot be resampled, or None."""
    if speaker_count < MIN_SPEAKERS:
        return f"no intervals: fewer than {MIN_SPEAKERS} speakers have target trials"
    if pairs.at_least < MIN_SPEAKERS or pairs.overcount > MAX_OVERCOUNT:
        return "no intervals: the trials do not show who the speakers are; give an utt2spk for the tests"
    return None


class _BothClasses:
    """Target and nontarget trials, with the ROC and the replicates that all operating points share."""

    def __init__(
        self,
        pairs: SpeakerPairs,
        scores: np.ndarray,
        masks: tuple[np.ndarray, np.ndarray],
        partition: np.ndarray | None,
        criteria: Criteria,
        decisions: Decisions | None,
    ) -> None:
        self._pairs, self._masks, self._criteria, self._decisions = pairs, masks, criteria, decisions
        self._weights = equalising_weights(partition, *masks)
        targets, nontargets = (scores[mask] for mask in masks)
        self._roc = Roc(targets, nontargets, self._weights)
        self._scores, self._speaker_count = scores, int(np.count_nonzero(np.bincount(pairs.pair[masks[0]])))
        self._no_interval_reason = _explain_missing_intervals(pairs, self._speaker_count)

    @cached_property
    def _resamplers(self) -> list[Resampler]:
        return [Resampler(self._pairs, *own) for own in zip(self._masks, self._weights, strict=True)]

    @cached_property
    def _curves(self) -> tuple[np.ndarray, np.ndarray, int]:
        """P_miss and P_fa (replicates, bands), and the first band that accepts no unscored trial."""
        roc, (same, other) = self._roc, self._resamplers
        targets, nontargets = (self._scores[mask] for mask in self._masks)
        # Bands of scores that end at these corners keep the EER and the minima exact.
        cheapest = [roc.cheapest(cost) for point in self._criteria.points for cost in costs(point).values()]
        edges = np.unique(roc.edges[np.r_[roc.outline(BANDS), roc.crossing() - 1, roc.crossing(), *cheapest]])
        return (
            same.share_below(targets, edges),
            1 - other.share_below(nontargets, edges),
            int(edges[0] == REJECT),
        )

    def at(self, point: OperatingPoint, decisions: Decisions | None, counts: dict[str, Any]) -> Measurement:
        """Return all metrics at one operating point."""
        roc, det = self._roc, self._roc.det_curve(point)
        metrics: dict[str, Any] = dict(
            counts, eer=det.eer[0], eer_rocch=roc.hull_eer(), min_cllr=roc.min_cllr()
        )
        metrics["thresholds"], metrics["intervals"] = {"eer": roc.threshold(roc.crossing())}, {}
        metrics["miss_at"] = [
            {"p_fa": rate, "p_miss": float(roc.p_miss[corner]), "threshold": roc.threshold(corner)}
            for rate in self._criteria.false_accepts
            for corner in [roc.within(rate)]
        ]
        for name, cost in costs(point).items():
            corner = roc.cheapest(cost)
            metrics[f"min_{name}"] = float(cost.cost(roc.p_miss[corner], roc.p_fa[corner]))
            metrics["thresholds"][f"min_{name}"] = roc.threshold(corner)

        result, reasons = Measurement(metrics, det=det), []
        if decisions is None:
            reasons.append("no actual cost or Cllr: they need scored dev trials of both classes")
        else:
            for name, cost in costs(point).items():
                rates = self._average(self._find_errors(decisions.accepted[name]))
                metrics[f"act_{name}"] = float(cost.cost(*rates))
                metrics["thresholds"][f"act_{name}"] = decisions.thresholds[name]
                if name == "dcf":
                    metrics["p_miss"], metrics["p_fa"] = rates
            metrics["cllr"] = self._cllr[0]
        if self._no_interval_reason:
            reasons.append(self._no_interval_reason)
        else:
            reasons += self._add_intervals(result, self._resample_metrics(point, decisions), point)
        if below := [f"{name} is below {MINIMA[name]}" for name in MINIMA if below_minimum(name, metrics)]:
            reasons.append(f"{' and '.join(below)} (†): {WHY_BELOW_MINIMUM}")
        metrics["reason"] = "; ".join(reasons) or None
        return result

    def _resample_metrics(self, point: OperatingPoint, decisions: Decisions | None) -> dict[str, np.ndarray]:
        """Return the (replicates,) values of each metric that gets an interval."""
        p_miss, p_fa, first_band = self._curves
        drawn = {"eer": equal_error(p_miss, p_fa)}
        for name, cost in costs(point).items():
            drawn[f"min_{name}"] = cost.cost(p_miss, p_fa)[:, first_band:].min(axis=1)
        if decisions is None:
            return drawn
        for name, cost in costs(point).items():
            rates = self._resample_means(self._find_errors(decisions.accepted[name]))
            drawn[f"act_{name}"] = cost.cost(*rates)
            if name == "dcf":
                drawn["p_miss"], drawn["p_fa"] = rates
        return drawn | {"cllr": self._cllr[1]}

    def _find_errors(self, accepted: np.ndarray) -> list[np.ndarray]:
        return [~accepted[self._masks[0]], accepted[self._masks[1]]]

    def _average(self, values: list[np.ndarray]) -> list[Any]:
        """Return the means of `values`: one array for the target and one for the nontarget trials."""
        return [
            float(own.mean(dtype=np.float64) if weights is None else np.average(own, weights=weights))
            for own, weights in zip(values, self._weights, strict=True)
        ]

    def _resample_means(self, values: list[np.ndarray]) -> list[np.ndarray]:
        return [resampler.mean(own) for resampler, own in zip(self._resamplers, values, strict=True)]

    @cached_property
    def _cllr(self) -> tuple[float, Any]:
        """Cllr, and its replicates if there are intervals."""
        assert self._decisions
        targets, nontargets = (self._decisions.llrs[mask] for mask in self._masks)
        terms = [bits(targets, target=True), bits(nontargets, target=False)]
        replicates = None if self._no_interval_reason else np.add(*self._resample_means(terms)) / 2
        return sum(self._average(terms)) / 2, replicates

    def _add_intervals(
        self, result: Measurement, drawn: dict[str, np.ndarray], point: OperatingPoint
    ) -> list[str]:
        """Give `result` its replicates and intervals. Return why any are lacking."""
        pairs, metrics, speakers = self._pairs, result.metrics, self._speaker_count
        result.speakers = min(speakers, pairs.at_least)
        for name, values in drawn.items():
            # Widened, as if each person had been resampled as `overcount` speakers.
            wide = values + (pairs.overcount**0.5 - 1) * (values - np.nanmean(values))
            result.replicates[name] = wide
            if (value := metrics[name]) > 0:
                metrics["intervals"][name] = interval(value, wide, result.speakers, ceiling(name, point))
        if drawn.keys() - metrics["intervals"].keys() - {"p_miss", "p_fa"}:
            return ["a figure of 0 gets no interval, as there are no errors to resample"]
        return []
