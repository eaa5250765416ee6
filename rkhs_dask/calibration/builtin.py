"""The calibration that comes with the package, for embeddings of the default network, CAM++.

A channel that both sides share raises the cosine of two strangers. So a trial is scored again after
`ChannelCompensation`, and standardised by the mean and the deviation that impostors have at the features
of its two sides. The LLR and the thresholds for false-accept rates follow from that standard score.
`benchmarks/calibration/fit.py` writes the parameters.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from rkhs_dask.calibration.base import Calibration, interpolate_threshold
from rkhs_dask.calibration.channel_compensation import ChannelCompensation
from rkhs_dask.calibration.coverage import Coverage
from rkhs_dask.calibration.scored import Scored, Sides
from rkhs_dask.quality import PITCH, of_length
from rkhs_dask.settings import Arrays

PARAMETERS_PATH = Path(__file__).with_suffix(".npz")
CHILD_SHIFT, CHILD_PITCH_WIDTH_HZ = 1.0, 12
"""Children are more alike to the network than women, by about this many standard deviations. The
calibration data has no children, so a logistic function of the pitch, of this width, stands in for them."""
LIKELY_CHILD_HZ, POSSIBLE_CHILD_HZ = 265, 240
"""The midpoint of that function for LLRs, and for false-accept rates, which must hold in case of doubt."""
TYPICAL_SECONDS = 6
COHORT_PRIOR_SPEAKERS = 6
"""A test's mean score against this many other speakers gets half of the weight."""
_STORED_FIELDS = ("shift", "competitor_share", "gallery_mean")


@cache
def load_parameters() -> Arrays:
    """Return the arrays of PARAMETERS_PATH. Each `*_form` is a bilinear form of two sides' features."""
    with np.load(PARAMETERS_PATH) as file:
        return {
            name: values.astype(np.float32) if values.dtype == np.float16 else values
            for name, values in file.items()
        }


@dataclass(frozen=True)
class _CompensatedSides(Sides):
    """Trials that cache the values which depend on `parameters` alone, and not on a gallery."""

    parameters: Arrays = field(kw_only=True)

    @cached_property
    def standard_scores(self) -> np.ndarray:
        """The (trials,) compensated cosines, standardised by the impostors' mean and deviation."""
        (models, _), (tests, _) = self._compensated
        deviations = np.maximum(self._evaluate_form("deviation_form"), self.parameters["min_deviation"])
        return (self.products(models, tests) - self._evaluate_form("mean_form")) / deviations

    @cached_property
    def slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """The (trials,) slopes of the LLR below and above the anchor score."""
        return self._evaluate_form("lower_slope_form"), self._evaluate_form("upper_slope_form")

    @cached_property
    def _compensated(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The compensated embeddings and the features of the models, and those of the tests."""
        assert self.embeddings
        compensation = ChannelCompensation(
            *(self.parameters[name] for name in ChannelCompensation.__match_args__)
        )
        return list(map(compensation.apply, self.embeddings, (self.models, self.tests), strict=True))

    def _evaluate_form(self, name: str) -> np.ndarray:
        (_, model_features), (_, test_features) = self._compensated
        return self.products(model_features @ self.parameters[name], test_features)


@dataclass(frozen=True)
class BuiltinCalibration(Calibration):
    """The built-in calibration. It is symmetric in the two sides of a trial."""

    uses_embeddings: ClassVar[bool] = True
    shift: float = 0.0
    """By how many standard deviations the impostors of a gallery were found to score higher than usual."""
    competitor_share: float = 1.0
    """How often a gallery's speakers are confused with a stranger, relative to the calibration data."""
    gallery_mean: float | None = None
    """The mean standard score between a gallery's speakers, if it has been measured."""
    uses_cohort: bool = False
    """Whether the other enrolled speakers serve as a cohort for each test, as in T-norm."""
    parameters: Arrays = field(default_factory=load_parameters, repr=False, compare=False)

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and the highest LLR that the calibration data supports."""
        return tuple(self.parameters["bounds"].tolist())

    @property
    def threshold(self) -> float:
        """The LLR from which a trial is accepted."""
        return float(self.parameters["threshold"])

    @property
    def coverage(self) -> Coverage:
        """Any audio that is not noisier than the calibration data."""
        return Coverage(most_tones=np.inf, least_snr=float(self.parameters["least_snr"]))

    def cache_trials(self, scored: Scored) -> Scored:
        return Scored(scored.scores, self._compensate(scored.sides))

    def compute_unbounded_llrs(self, scored: Scored) -> np.ndarray:
        sides = self._compensate(scored.sides)
        distances = self._standardise(sides, LIKELY_CHILD_HZ) - self.parameters["anchor_score"]
        return self.threshold + np.where(distances < 0, *sides.slopes) * distances

    def normalise_scores(self, scored: Scored) -> np.ndarray:
        return self._standardise(scored.sides, POSSIBLE_CHILD_HZ)

    def get_rate_threshold(self, rate: float) -> tuple[float, bool]:
        return interpolate_threshold(rate, self.parameters["rates"], self.parameters["rate_thresholds"])

    def get_rate(self, threshold: float) -> float:
        """Return the false-accept rate at a normalised score: the inverse of `get_rate_threshold`."""
        return math.exp(
            np.interp(threshold, self.parameters["rate_thresholds"], np.log(self.parameters["rates"]))
        )

    def count_competitors(self, speaker_count: int) -> float:
        return 1 + (speaker_count - 1) * self.competitor_share

    def for_identification(self) -> BuiltinCalibration:
        return self if self.gallery_mean is None else replace(self, uses_cohort=True)

    def get_typical_quality(self) -> np.ndarray:
        return of_length(TYPICAL_SECONDS)

    def to_json(self) -> dict[str, Any]:
        return {"builtin": "campplus"} | {name: getattr(self, name) for name in _STORED_FIELDS}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> BuiltinCalibration:
        """Rebuild a calibration from the result of `to_json`, with the parameters of this release."""
        return cls(**{name: content[name] for name in _STORED_FIELDS})

    def measure_gallery_mean(self, scored: Scored, is_impostor: np.ndarray) -> float:
        """Return the value for `gallery_mean`, from those trials of `scored` that `is_impostor` marks."""
        return float(self._standardise(scored.sides, np.inf)[is_impostor].mean()) + self.shift

    def _compensate(self, sides: Sides) -> _CompensatedSides:
        if isinstance(sides, _CompensatedSides) and sides.parameters is self.parameters:
            return sides
        return _CompensatedSides(
            sides.models, sides.tests, sides.model, sides.test, sides.embeddings, parameters=self.parameters
        )

    def _standardise(self, sides: Sides, child_pitch: float) -> np.ndarray:
        """Return the (trials,) standard scores, corrected for the gallery and for children."""
        scores, model_count = self._compensate(sides).standard_scores, len(sides.models)
        if self.uses_cohort and self.gallery_mean is not None and model_count > 1:
            scores = _subtract_cohort_mean(scores.reshape(-1, model_count), self.gallery_mean).ravel()
        return scores - self.shift - _compute_child_shift(sides, child_pitch)


def _subtract_cohort_mean(scores: np.ndarray, expected_mean: float) -> np.ndarray:
    """Correct (tests, speakers) `scores` by how far each test's mean, without its best, is from the usual."""
    cohort_size = scores.shape[1] - 1
    excess = scores.sum(1) - scores.max(1) - cohort_size * expected_mean
    return scores - excess[:, None] / (cohort_size + COHORT_PRIOR_SPEAKERS)


def _compute_child_shift(sides: Sides, midpoint: float) -> np.ndarray:
    """Return the (trials,) allowance for children, from the mean of the two sides' known pitches."""
    pitches = np.array([sides.models[sides.model, PITCH], sides.tests[sides.test, PITCH]])
    mean_pitch = pitches.sum(0) / np.maximum(np.count_nonzero(pitches, axis=0), 1)
    return CHILD_SHIFT / (1 + np.exp((midpoint - mean_pitch) / CHILD_PITCH_WIDTH_HZ))
