"""The metrics of spoof trials, which count in no other figure."""

from typing import Any

import numpy as np

from rkhs_dask.calibration.scored import REJECT
from rkhs_dask.corpus.records import MAX_CONDITION_VALUES, Trials
from rkhs_dask.evaluation.measurement import Decisions, Measurement
from rkhs_dask.evaluation.metrics import OperatingPoint, Roc, equal_error


def name_spoof_list(set_name: str) -> str:
    """Return the name under which the spoof trials of the set `set_name` are scored."""
    return f"{set_name} spoofs"


def add_spoof_metrics(
    measurement: Measurement,
    trials: Trials,
    scores: np.ndarray,
    spoof_scores: np.ndarray,
    decisions: Decisions | None,
    point: OperatingPoint,
) -> None:
    """Add `spoof` to the metrics of `measurement`, which is of the (trials,) `scores`.

    `spoof_scores` and `decisions` are those of `trials.spoofs`. The EER is of targets against spoofs.
    A condition's value takes the targets that share it, or all targets if none does, as for an attack.
    """
    assert trials.spoofs and trials.target is not None
    targets = np.sort(scores[trials.target])

    def measure_rows(mask: np.ndarray, target_scores: np.ndarray) -> dict[str, Any]:
        roc = Roc(target_scores, spoof_scores[mask]) if len(target_scores) else None
        return {
            "trials": int(np.count_nonzero(mask)),
            "unscored": int(np.count_nonzero(spoof_scores[mask] == REJECT)),
            "p_accept": float(decisions.accepted["dcf"][mask].mean()) if decisions else None,
            "eer": float(equal_error(roc.p_miss, roc.p_fa)) if roc else None,
        }

    def select_targets(name: str, value: str) -> np.ndarray:
        column = trials.conditions.get(name)
        if column is None or (code := column.names.index_of(value)) is None:
            return targets
        return selected if len(selected := scores[(column.codes == code) & trials.target]) else targets

    by_condition = {
        name: {
            value: measure_rows(column.codes == code, select_targets(name, value))
            for code, value in sorted(enumerate(column.names), key=lambda item: item[1])
        }
        for name, column in trials.spoofs.trials.conditions.items()
        if len(column.names) <= MAX_CONDITION_VALUES
    }
    measurement.metrics["spoof"] = measure_rows(np.ones(len(spoof_scores), bool), targets) | {
        "by": by_condition
    }
    measurement.spoof_det = Roc(targets, spoof_scores).det_curve(point) if len(targets) else None
