"""Calibration and fusion of any tool's scores, with the durations of the recordings if they are known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from rkhs_dask import quality
from rkhs_dask.calibration.base import Calibration
from rkhs_dask.calibration.calibrator import Calibrator
from rkhs_dask.calibration.coverage import Coverage
from rkhs_dask.calibration.folds import Folds
from rkhs_dask.calibration.fusion import Fusion, all_scored, fit_fusion
from rkhs_dask.calibration.scored import REJECT, Scored, Sides
from rkhs_dask.corpus.records import Column, Trials
from rkhs_dask.errors import UserError
from rkhs_dask.evaluation.key import Key, why_undefined
from rkhs_dask.evaluation.metrics import NIST
from rkhs_dask.evaluation.speakers import SpeakerPairs


@dataclass(frozen=True)
class ScoreMap:
    """A fitted calibration or fusion. Call it with scores, and durations if it was fitted with them."""

    fusion: Fusion
    calibration: Calibration
    with_durations: bool

    @classmethod
    def fit(cls, scores: ArrayLike, target: np.ndarray, durations: ArrayLike | None = None) -> ScoreMap:
        """Fit to (trials,) or (trials, systems) scores, and the (trials, 2) seconds of model and test."""
        columns = _columns(scores)
        sides = _sides(durations, len(columns[0]))
        models, tests = (list(map(str, range(len(rows)))) for rows in (sides.models, sides.tests))
        key = Key(Trials(Column(models, sides.model), Column(tests, sides.test), target))
        folds = Folds(SpeakerPairs(key), target, all_scored(columns))
        if not folds.trainable:
            raise UserError(f"cannot calibrate: {why_undefined(target) or 'one class has no scores'}")
        fusion = Fusion({"0": 1.0}, 0.0)
        if len(columns) > 1:
            fusion = fit_fusion(folds, list(map(str, range(len(columns)))), columns)[0]
        calibrator = Calibrator(folds, Scored(fusion(columns), sides), None, NIST.bayes_threshold)
        calibration = replace(calibrator.calibration, coverage=Coverage())  # these scores have no audio
        return cls(fusion, calibration, durations is not None)

    def __call__(self, scores: ArrayLike, durations: ArrayLike | None = None) -> np.ndarray:
        """Return natural log-likelihood ratios (trials,). A trial that a run left unscored gets 0."""
        columns = _columns(scores)
        if len(columns) != len(self.fusion.weights):
            raise UserError(
                f"this was fitted to {len(self.fusion.weights)} system(s), and got {len(columns)}"
            )
        if (durations is not None) != self.with_durations:
            raise UserError("give durations both for fitting and for applying, or for neither")
        fused = self.fusion(columns)
        evidence = self.calibration.compute_evidence(Scored(fused, _sides(durations, len(fused))))
        return evidence.llrs * (fused != REJECT)


def _columns(scores: ArrayLike) -> Sequence[np.ndarray]:
    values = np.asarray(scores, float)
    if values.ndim not in (1, 2) or not values.size or not np.isfinite(values).all():
        raise UserError(f"expected finite scores of shape (trials,) or (trials, systems), not {values.shape}")
    return list(values.reshape(len(values), -1).T)


def _sides(durations: ArrayLike | None, count: int) -> Sides:
    """Durations are rounded to 2%, so that there are few different ones."""
    seconds = np.ones((count, 2)) if durations is None else np.asarray(durations, float)
    if seconds.shape != (count, 2) or not ((seconds > 0) & (seconds < np.inf)).all():
        raise UserError(f"expected positive durations of shape ({count}, 2), for the enrolment and the test")
    steps = (np.unique(np.rint(50 * np.log(side)), return_inverse=True) for side in seconds.T)
    (models, model), (tests, test) = (
        (np.array([quality.of_length(s) for s in np.exp(own / 50)]), at) for own, at in steps
    )
    return Sides(models, tests, model, test)
