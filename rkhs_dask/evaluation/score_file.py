"""Measuring any tool's score file: its speakers come from Kaldi tables, and its sign may be reversed."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rkhs_dask.calibration.scored import REJECT
from rkhs_dask.corpus.manifests import words
from rkhs_dask.corpus.manifests.speakers import read_genders
from rkhs_dask.corpus.manifests.table import Table
from rkhs_dask.corpus.manifests.trials import has_ids
from rkhs_dask.corpus.manifests.validation import ValidationErrors
from rkhs_dask.corpus.records import Trials
from rkhs_dask.errors import UserError
from rkhs_dask.evaluation.key import Key, check_partitions
from rkhs_dask.evaluation.measure import measure
from rkhs_dask.evaluation.measurement import Decisions, Measurement
from rkhs_dask.evaluation.metrics import Criteria
from rkhs_dask.evaluation.speakers import SpeakerPairs
from rkhs_dask.evaluation.spoofs import add_spoof_metrics

log = logging.getLogger(__name__)


def with_speakers(trials: Trials, utt2spk: Sequence[Path], spk2gender: Path | None) -> Key:
    """Return the trials' key, with the speakers and genders that these tables give."""
    if not utt2spk and spk2gender is None:
        return Key(trials)
    findings, ids = ValidationErrors(), {*trials.model.names, *trials.test.names}
    speaker: dict[str, str] = {}
    for path in utt2spk:
        table = Table(path, findings, {"utterance": words.UTTERANCE, "speaker": words.SPEAKER})
        records = table.records(["utterance", "speaker"])
        rows = [(line, name, who) for line, (name, who) in records if name in ids]
        if not rows:
            example = trials.test.names[0]
            findings.note(f"{path}: names none of the key's models or tests, such as {example!r}")
        for line, name, who in rows:
            if speaker.setdefault(name, who) != who:
                table.fault(line, "ids with two speakers", f"{name!r} already belongs to {speaker[name]!r}")
    genders = read_genders(spk2gender, findings) if spk2gender else {}
    findings.raise_any()

    key = Key(trials, *([speaker.get(name) for name in side.names] for side in (trials.model, trials.test)))
    if spk2gender is None:
        return key
    # A model that the table does not name has the gender of the tests that are its targets.
    of_model, of_test = key.speakers()
    tests = zip(of_test, trials.test.names, strict=True)
    inferred = {number: genders[speaker[name]] for number, name in tests if speaker.get(name) in genders}
    models = zip(of_model, trials.model.names, strict=True)
    found = [genders.get(speaker.get(name, name), inferred.get(number)) for number, name in models]
    if not any(found):
        raise UserError(
            f"{spk2gender}: names none of the key's models; link them to its speakers with `utt2spk=`"
        )
    if unknown := found.count(None):
        log.warning("%s: %d of %d models have no gender", spk2gender, unknown, len(found))
    return replace(key, model_gender=found)


def measure_scores(
    key: Key,
    pairs: SpeakerPairs,
    scores: np.ndarray,
    criteria: Criteria,
    threshold: float | None,
    flip: bool,
    decide: bool = True,
) -> Measurement:
    """Measure `scores`, which include those of any spoof trials. `flip` is for those where low is alike."""
    if flip:
        scores, threshold = np.where(scores == REJECT, REJECT, -scores), threshold and -threshold
    check_partitions(criteria.partitions, [key])
    point, spoofs = criteria.points[0], key.trials.spoofs
    scores, spoof_scores = (scores[~spoofs.mask], scores[spoofs.mask]) if spoofs else (scores, scores[:0])
    decisions = Decisions.given(scores, point, threshold) if decide else None
    result = measure(key, pairs, scores, decisions, criteria)
    if spoofs:
        spoof_decisions = Decisions.given(spoof_scores, point, threshold) if decide else None
        add_spoof_metrics(result, key.trials, scores, spoof_scores, spoof_decisions, point)
    if flip:
        _flip_thresholds(result.metrics)
    if not has_ids(key.trials) and result.metrics["eer"] is not None:
        result.metrics |= {
            "target_speakers": None,
            "reason": "no intervals: they need the trials' speakers or ids",
        }
    return result


def looks_reversed(metrics: Mapping[str, Any]) -> bool:
    """Return whether the EER lies further above one half than chance would put it."""
    if metrics["eer"] is None:
        return False
    fewest = min(metrics["targets"], metrics["trials"] - metrics["targets"])
    unscored = metrics["unscored"] / metrics["trials"]  # those are missed under either sign
    return bool(metrics["eer"] > 0.5 + min(0.25, fewest**-0.5) + unscored / 2)


def _flip_thresholds(metrics: dict[str, Any]) -> None:
    """Put the thresholds that were found on flipped scores back on the scale of the file."""
    metrics["thresholds"] = {name: 0.0 - value for name, value in metrics["thresholds"].items()}
    for own in metrics.get("miss_at", []):
        own["threshold"] = 0.0 - own["threshold"]
    conditions = [part for values in metrics.get("by", {}).values() for part in values.values()]
    for part in [*conditions, *metrics.get("priors", [])]:
        _flip_thresholds(part)
