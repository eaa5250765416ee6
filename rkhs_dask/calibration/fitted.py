"""A calibration that is fitted to the user's trials. It depends on the scores and the quality measures."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from rkhs_dask.calibration.base import Calibration, interpolate_threshold
from rkhs_dask.calibration.coverage import Coverage
from rkhs_dask.calibration.scored import JsonArray, Scored, Sides
from rkhs_dask.calibration.terms import TERMS, Terms, sum_terms
from rkhs_dask.quality import of_length


@dataclass(frozen=True)
class Impostors:
    """The distribution of nontarget scores, for thresholds at a given false-accept rate."""

    mean: JsonArray
    spread: JsonArray
    """With `mean`, weights of the quality terms."""
    rates: JsonArray
    """False-accept rates, falling to the lowest that the calibration data supports."""
    thresholds: JsonArray
    """For each rate, the threshold on (score − mean) / spread."""


@dataclass(frozen=True)
class FittedCalibration(Calibration):
    """Maps a score to `llr = scale · score + offset`, where both are weighted sums of the quality terms."""

    terms: Terms
    scale: JsonArray
    offset: JsonArray
    bounds: tuple[float, float]
    threshold: float
    coverage: Coverage
    impostors: Impostors | None

    def compute_unbounded_llrs(self, scored: Scored) -> np.ndarray:
        return self.map_scores(scored.scores, self.terms.compute_features(scored.sides))

    def map_scores(self, scores: np.ndarray, features: Sides) -> np.ndarray:
        """Return the unbounded LLRs of (trials,) `scores`, with `features` from `terms.compute_features`."""
        scale, offset = sum_terms(features, self.scale, self.offset)
        scale[scale * self.scale[0] < 0] = 0  # poor quality can void a score, but never reverse it
        return scale * scores + offset

    def normalise_scores(self, scored: Scored) -> np.ndarray:
        if not self.impostors:
            return self.compute_unbounded_llrs(scored)
        features = self.terms.compute_features(scored.sides)
        mean, spread = sum_terms(features, self.impostors.mean, self.impostors.spread)
        return (scored.scores - mean) / np.maximum(spread, max(self.impostors.spread[0] / 4, 1e-300))

    def get_rate_threshold(self, rate: float) -> tuple[float, bool]:
        if self.impostors:
            return interpolate_threshold(rate, self.impostors.rates, self.impostors.thresholds)
        llr = -math.log(rate)  # by Markov's inequality, at most the share `rate` of impostors reaches it
        return min(llr, self.bounds[1]), llr <= self.bounds[1]

    def get_typical_quality(self) -> np.ndarray:
        return self.coverage.centre_quality(self.terms.get_typical_quality())

    def to_json(self) -> dict[str, Any]:
        return TypeAdapter(FittedCalibration).dump_python(self, mode="json")

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> FittedCalibration:
        """Rebuild a calibration from the result of `to_json`."""
        return TypeAdapter(cls).validate_python(content)

    @classmethod
    def from_line(cls, scale: float, offset: float, threshold: float, bound: float) -> FittedCalibration:
        """Return a calibration that ignores quality measures. `threshold` is on the score."""
        first, level, row = np.eye(TERMS)[0], scale * threshold + offset, of_length(1)[None]
        bounds = (-bound, max(bound, level))
        return cls(Terms.of(row, row), scale * first, offset * first, bounds, level, Coverage(), None)
