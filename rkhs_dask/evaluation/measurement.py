"""What measuring takes and gives: a system's decisions, and its metrics with their bootstrap replicates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rkhs_dask.calibration.scored import REJECT
from rkhs_dask.errors import UserError
from rkhs_dask.evaluation.bootstrap import Difference, paired_test
from rkhs_dask.evaluation.key import Key
from rkhs_dask.evaluation.metrics import (
    DetCurve,
    OperatingPoint,
    costs,
)

METRICS = (
    *("eer", "eer_rocch", "min_dcf", "act_dcf", "p_miss", "p_fa"),
    *("min_paper_cost", "act_paper_cost", "cllr", "min_cllr"),
)
MINIMA = {"act_dcf": "min_dcf", "act_paper_cost": "min_paper_cost", "cllr": "min_cllr"}
WHY_BELOW_MINIMUM = (
    "a minimum is for one threshold or calibration of the scores, and here those differ between trials, "
    "with their length and noise, and from fold to fold of a cross-validation"
)


@dataclass(frozen=True)
class Decisions:
    """A system's log-likelihood ratios (trials,), and for each of `costs` its decisions and threshold."""

    llrs: np.ndarray
    accepted: Mapping[str, np.ndarray]
    thresholds: Mapping[str, float]
    source: str
    optimistic: bool = False
    undecided: Mapping[str, int] = field(default_factory=dict)
    """The number of trials without a decision, by reason."""
    decided: np.ndarray | bool = True
    """Which trials can be accepted at all."""
    threshold: float | None = None
    """One that serves every operating point, in place of Bayes' rule."""

    def at(self, point: OperatingPoint) -> Decisions:
        """Decide anew, at this operating point."""
        own = {name: cost.bayes_threshold for name, cost in costs(point).items()}
        own = own if self.threshold is None else dict.fromkeys(own, self.threshold)
        accepted = {name: self.decided & (self.llrs >= value) for name, value in own.items()}
        return replace(self, accepted=accepted, thresholds=own)

    @classmethod
    def given(cls, scores: np.ndarray, point: OperatingPoint, threshold: float | None = None) -> Decisions:
        """Take scores as log-likelihood ratios, and accept from `threshold` or else Bayes' threshold."""
        source = "scores taken as log-likelihood ratios"
        if threshold is not None:
            source = f"the given threshold; for Cllr, {source}"
        return cls(scores, {}, {}, source, decided=scores != REJECT, threshold=threshold).at(point)


@dataclass
class Measurement:
    """One system's metrics on one set, with their bootstrap replicates and its DET curve."""

    metrics: dict[str, Any]
    replicates: dict[str, np.ndarray] = field(default_factory=dict)
    speakers: int = 0
    """How many of the resampled speakers, or groups of them, have target trials."""
    det: DetCurve | None = None
    by: dict[str, dict[str, Measurement]] = field(default_factory=dict)
    """By condition and its value."""
    compute_pooled_det: Callable[[], DetCurve] | None = None
    """For a condition's value with one class of trials: its curve with all trials of the other class."""
    spoof_det: DetCurve | None = None
    """Of the targets against the spoof trials."""

    def minus(self, other: Measurement) -> dict[str, Difference]:
        """Test the difference from another system on the same trials, for each metric that both have."""
        ours, theirs = self.replicates, other.replicates
        drawn = {name: ours[name] - theirs[name] for name in ours if name in theirs}
        return {n: paired_test(self.metrics[n] - other.metrics[n], drawn[n], self.speakers) for n in drawn}


def below_minimum(name: str, metrics: Mapping[str, Any]) -> bool:
    """Return whether a metric is an actual cost or Cllr that lies below its minimum."""
    return name in MINIMA and metrics[name] is not None and metrics[name] < metrics[MINIMA[name]] - 1e-6


def check_scores(scores: np.ndarray, key: Key, name: str) -> None:
    """Raise unless there is one finite score for each trial. The message starts with `name`."""
    if scores.shape != (len(key.trials),):
        raise ValueError(f"{name}: got scores of shape {scores.shape} for {len(key.trials)} trials")
    if bad := np.count_nonzero(~np.isfinite(scores)):
        raise UserError(f"{name}: {bad} of {len(scores)} scores are not finite numbers")


def ceiling(metric: str, point: OperatingPoint) -> float:
    """Return the highest value that a metric can take."""
    ceilings = {"eer": 1.0, "p_miss": 1.0, "p_fa": 1.0, "cllr": np.inf}
    for name, cost in costs(point).items():
        ceilings |= {f"min_{name}": cost.weights[0], f"act_{name}": sum(cost.weights)}
    return ceilings[metric]
