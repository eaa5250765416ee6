"""Measuring one system on one set of trials: as a whole, and by condition."""

from dataclasses import asdict
from functools import partial

import numpy as np

from rkhs_dask.corpus.records import MAX_CONDITION_VALUES, Column
from rkhs_dask.evaluation.key import Key, why_undefined
from rkhs_dask.evaluation.measurement import Decisions, Measurement
from rkhs_dask.evaluation.metrics import Criteria, DetCurve, Roc
from rkhs_dask.evaluation.speakers import SpeakerPairs
from rkhs_dask.evaluation.subset import equalising_weights, measure_subset


def measure(
    key: Key, pairs: SpeakerPairs, scores: np.ndarray, decisions: Decisions | None, criteria: Criteria
) -> Measurement:
    """Compute all metrics of `scores` (trials,).

    `decisions` are those at the first operating point. Without them, actual costs and Cllr are None.
    """
    each = [decisions, *(decisions and decisions.at(point) for point in criteria.points[1:])]
    partition = key.partition(criteria.partitions)
    part = partial(measure_subset, key.trials.target, pairs, scores, each, criteria, partition)

    def compute_pooled_det(column: Column, code: int) -> DetCurve:
        target, chosen = key.trials.target, column.codes == code
        assert target is not None
        chosen |= target != target[chosen.argmax()]
        masks = chosen & target, chosen & ~target
        roc = Roc(scores[masks[0]], scores[masks[1]], equalising_weights(partition, *masks))
        return roc.det_curve(criteria.points[0])

    whole = part(np.ones(len(scores), bool))
    equalised = [name for name in criteria.partitions if key.condition(name)]
    lacking = [name for name in criteria.partitions if name not in equalised]
    notes = [f"not equalised over {name}, which these trials lack" for name in lacking]
    for name, column in ({} if why_undefined(key.trials.target) else key.conditions()).items():
        if len(column.names) > MAX_CONDITION_VALUES:
            notes.append(f"no figures by {name}: it has more than {MAX_CONDITION_VALUES} different values")
            continue
        values = sorted(enumerate(column.names), key=lambda item: item[1])
        whole.by[name] = parts = {value: part(column.codes == code) for code, value in values}
        for code, value in values:
            if not parts[value].det and parts[value].metrics["trials"]:
                parts[value].compute_pooled_det = partial(compute_pooled_det, column, code)
    if whole.replicates and pairs.target_speakers is None:
        notes.append(
            f"the targets are of {pairs.at_least:,} to {pairs.at_most:,} speakers, and the intervals allow "
            "for the fewest; an utt2spk for the tests would settle it"
        )
    priors = [point.p_target for point in criteria.points]
    undecided = dict(decisions.undecided) if decisions else {}
    whole.metrics |= {
        "undecided": sum(undecided.values()),
        "why_undecided": undecided,
        "target_speakers": None if key.trials.target is None else pairs.target_speakers,
        "operating_point": asdict(criteria.points[0]) | ({"p_target": priors} if priors[1:] else {}),
        "partitions": equalised,
        "decisions": decisions and decisions.source,
        "optimistic": bool(decisions and decisions.optimistic),
        "by": {
            name: {value: own.metrics for value, own in parts.items()} for name, parts in whole.by.items()
        },
        "notes": notes,
    }
    return whole
