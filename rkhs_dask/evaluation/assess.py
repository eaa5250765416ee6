"""Calibrating, fusing and measuring the scores of all systems of a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rkhs_dask.calibration.calibrator import Calibrator
from rkhs_dask.calibration.coverage import REASONS
from rkhs_dask.calibration.fitted import FittedCalibration
from rkhs_dask.calibration.folds import Folds
from rkhs_dask.calibration.fusion import Fusion, all_scored, fit_fusion
from rkhs_dask.calibration.scored import REJECT, CopiedTrials, Scored, Sides
from rkhs_dask.errors import UserError
from rkhs_dask.evaluation.bootstrap import Comparison
from rkhs_dask.evaluation.key import Key, why_undefined
from rkhs_dask.evaluation.measure import measure
from rkhs_dask.evaluation.measurement import Decisions, Measurement, check_scores
from rkhs_dask.evaluation.metrics import Criteria, OperatingPoint
from rkhs_dask.evaluation.speaker_trials import SpeakerTrials, select_best
from rkhs_dask.evaluation.spoofs import add_spoof_metrics, name_spoof_list

DEV = "dev"
"""The name of the set that is learned from."""


@dataclass
class Assessment:
    """The scores, calibrations, decisions and metrics of a run, by system and then by set."""

    scores: dict[str, dict[str, np.ndarray]]
    """Includes the fusions, whose scores are cross-validated on dev."""
    calibrations: dict[str, FittedCalibration | None] = field(default_factory=dict)
    fusions: dict[str, Fusion] = field(default_factory=dict)
    measurements: dict[str, dict[str, Measurement]] = field(default_factory=dict)
    decisions: dict[str, dict[str, Decisions]] = field(default_factory=dict, repr=False)
    """Cross-validated on dev. A system has none if dev cannot calibrate it."""
    spoofs: dict[tuple[str, str], tuple[np.ndarray, Decisions | None]] = field(
        default_factory=dict, repr=False
    )
    """The scores and decisions of spoof trials, by system and set."""

    @property
    def metrics(self) -> dict[str, dict[str, dict[str, Any]]]:
        """The content of `metrics.json`."""
        return {
            system: {name: measured.metrics for name, measured in sets.items()}
            for system, sets in self.measurements.items()
        }

    def llrs(self, system: str, set_name: str) -> np.ndarray | None:
        """Return log-likelihood ratios (trials,), 0 where unscored or undecided; None if uncalibrated."""
        return self.decisions[system][set_name].llrs if self.decisions[system] else None

    def ranking(self, set_name: str) -> list[str]:
        """Return the systems that have an EER on a set, best first."""
        eers = {system: sets[set_name].metrics["eer"] for system, sets in self.measurements.items()}
        return sorted((system for system in eers if eers[system] is not None), key=eers.__getitem__)

    @property
    def comparisons(self) -> dict[str, list[Comparison]]:
        """By set, the paired tests of each other system against the one with the lowest EER there."""
        found: dict[str, list[Comparison]] = {}
        for name in next(iter(self.measurements.values()), {}):
            ranked = [(system, self.measurements[system][name]) for system in self.ranking(name)]
            found[name] = [
                Comparison(system, best, ours.minus(theirs))
                for best, theirs in ranked[:1]
                for system, ours in ranked[1:]
            ]
        return found


def assess(
    keys: Mapping[str, Key],
    scores: Mapping[str, Mapping[str, Scored | np.ndarray]],
    *,
    copies: Mapping[str, CopiedTrials] | None = None,
    fusions: Mapping[str, Sequence[str]] | None = None,
    criteria: Criteria | None = None,
    speakers: Mapping[str, SpeakerTrials] | None = None,
) -> Assessment:
    """Measure `scores[system][set]`, each (trials,), with calibration and fusion fitted on `keys["dev"]`.

    Without dev nothing is calibrated, and a fusion is a UserError. `copies` are lists of trials between
    copies of dev, by name. A system learns from the first for which it has scores, or all its members have.
    A list that is named in `speakers` has a score for each speaker of a test, and the best one counts.
    The scores of a set's spoof trials are under `name_spoof_list`.
    """
    given: dict[str, dict[str, Scored]] = {system: {} for system in scores}
    by_speaker: dict[str, dict[str, Scored]] = {system: {} for system in scores}
    speakers = speakers or {}
    for system, own in scores.items():
        for name, s in own.items():
            scored = s if isinstance(s, Scored) else Scored(s, Sides.alike(keys[name].trials))
            by_speaker[system][name] = scored
            (given[system][name],) = select_best([scored], speakers.get(name))
        for name, key in keys.items():
            check_scores(given[system][name].scores, key, f"system {system} on {name}")
    pairs = {name: key.speaker_pairs for name, key in keys.items()}
    target = keys[DEV].trials.target if DEV in keys else None
    result, criteria = Assessment({}), criteria or Criteria()
    point = criteria.points[0]

    for system, members in ({system: [system] for system in scores} | dict(fusions or {})).items():
        shared = [name for name in given[members[0]] if all(name in given[member] for member in members)]
        lists = {name: [by_speaker[member][name] for member in members] for name in shared}
        folds = None
        if target is not None:
            dev = select_best(lists[DEV], speakers.get(DEV))
            folds = Folds(pairs[DEV], target, all_scored([member.scores for member in dev]))
        folds = folds if folds and folds.trainable else None
        if system not in given:
            if not folds:
                reason = why_undefined(target) if DEV in keys else "there are no dev trials"
                reason = reason or "all trials of one class were skipped"
                raise UserError(f"the fusion {system} cannot be trained on dev: {reason}")
            result.fusions[system], given[system] = _fuse_lists(folds, members, lists, speakers)
        sets = given[system]
        result.scores[system] = {name: sets[name].scores for name in keys}
        calibration, decisions, spoof_decisions = None, {}, {}
        spoof_lists = {name: name_spoof_list(name) for name, key in keys.items() if key.trials.spoofs}
        if folds:
            copied = next(((own, sets[name]) for name, own in (copies or {}).items() if name in sets), None)
            calibrator = Calibrator(folds, sets[DEV], copied, point.bayes_threshold)
            calibration = calibrator.calibration
            decisions = {name: _decide(calibrator, sets[name], name, folds, point) for name in keys}
            spoof_decisions = {
                name: _decide(calibrator, sets[own], own, folds, point) for name, own in spoof_lists.items()
            }
        result.calibrations[system], result.decisions[system] = calibration, decisions
        result.measurements[system] = {
            name: measure(key, pairs[name], sets[name].scores, decisions.get(name), criteria)
            for name, key in keys.items()
        }
        for name, list_name in spoof_lists.items():
            result.spoofs[system, name] = spoofs = sets[list_name].scores, spoof_decisions.get(name)
            add_spoof_metrics(
                result.measurements[system][name], keys[name].trials, sets[name].scores, *spoofs, point
            )
    return result


def _fuse_lists(
    folds: Folds,
    members: Sequence[str],
    lists: Mapping[str, Sequence[Scored]],
    speakers: Mapping[str, SpeakerTrials],
) -> tuple[Fusion, dict[str, Scored]]:
    """Fit a fusion of `members` on dev, and return it with its scores on `lists`.

    All members score the same speaker of a test. On dev, a first fit chooses that speaker for the second.
    """

    def fit_on_dev(previous: Fusion | None) -> tuple[Fusion, Scored]:
        dev = select_best(lists[DEV], speakers.get(DEV), previous)
        fusion, scores = fit_fusion(folds, members, [member.scores for member in dev])
        return fusion, Scored(scores, dev[0].sides)

    def apply_fusion(name: str) -> Scored:
        best = select_best(lists[name], speakers.get(name), fusion)
        return Scored(fusion([member.scores for member in best]), best[0].sides)

    fusion, on_dev = fit_on_dev(fit_on_dev(None)[0] if DEV in speakers else None)
    return fusion, {name: on_dev if name == DEV else apply_fusion(name) for name in lists}


def _decide(
    calibrator: Calibrator, scored: Scored, name: str, folds: Folds, point: OperatingPoint
) -> Decisions:
    """Accept by Bayes' rule. A trial without a score, or outside the coverage, has a ratio of 1."""
    is_scored = scored.scores != REJECT
    reasons = calibrator.calibration.coverage.find_reasons(scored.sides) * is_scored
    decided = is_scored & (reasons == 0)
    llrs = calibrator.compute_llrs(scored, is_dev=name == DEV)
    llrs[~decided] = 0
    optimistic = name == DEV and not folds.separable
    source = "cross-validated by speaker" if name == DEV else "fitted on dev"
    if optimistic:
        source = "fitted on these same trials, whose speakers are too few to cross-validate"
    counts = {REASONS[n]: int(count) for n, count in enumerate(np.bincount(reasons[reasons > 0])) if count}
    return Decisions(llrs, {}, {}, source, optimistic, counts, decided).at(point)
