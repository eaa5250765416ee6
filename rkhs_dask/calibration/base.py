"""The interface of a calibration."""

import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from rkhs_dask.calibration.coverage import Coverage
from rkhs_dask.calibration.scored import Scored


class Evidence(NamedTuple):
    """What a calibration makes of some trials. Each field has shape (trials,)."""

    llrs: np.ndarray
    """Natural log-likelihood ratios within the calibration's `bounds`; 0 where `reasons` is not."""
    unbounded_llrs: np.ndarray
    """The same before clipping, for ranking."""
    reasons: np.ndarray
    """The index in `coverage.REASONS` of why the calibration does not hold, or 0 where it does."""


class Calibration(ABC):
    """Converts scores to LLRs, and false-accept rates to thresholds."""

    uses_embeddings: ClassVar[bool] = False
    """Whether `Sides` must hold the embeddings of the models and the tests."""

    if TYPE_CHECKING:  # a subclass may define these as dataclass fields, which a property would preclude

        @property
        def bounds(self) -> tuple[float, float]:
            """The lowest and the highest LLR that the calibration data supports."""

        @property
        def threshold(self) -> float:
            """The LLR from which a trial is accepted."""

        @property
        def coverage(self) -> Coverage:
            """The range of quality in which the calibration holds."""

    @abstractmethod
    def compute_unbounded_llrs(self, scored: Scored) -> np.ndarray:
        """Return the (trials,) LLRs, without regard to `bounds` and `coverage`."""

    @abstractmethod
    def normalise_scores(self, scored: Scored) -> np.ndarray:
        """Return (trials,) scores on which a false-accept rate has one threshold, at any quality."""

    @abstractmethod
    def get_rate_threshold(self, rate: float) -> tuple[float, bool]:
        """Return the normalised score that the share `rate` of impostors reaches, and True.

        If the calibration data cannot support so low a rate, return its strictest threshold, and False.
        """

    @abstractmethod
    def get_typical_quality(self) -> np.ndarray:
        """Return the (WIDTH,) quality row to assume for an embedding that comes without one."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """Return the calibration as a model file stores it."""

    def count_competitors(self, speaker_count: int) -> float:
        """Return how many independent chances an impostor has among `speaker_count` enrolled speakers."""
        return speaker_count

    def for_identification(self) -> Calibration:
        """Return the calibration that decides among all enrolled speakers, for trials in test order."""
        return self

    def cache_trials(self, scored: Scored) -> Scored:
        """Return `scored` with a cache that calls to this calibration and `for_identification` share."""
        return scored

    def compute_evidence(self, scored: Scored) -> Evidence:
        """Return the LLRs of the trials, and the reason for each that lies outside `coverage`."""
        reasons = self.coverage.find_reasons(scored.sides)
        llrs = np.where(reasons, 0, self.compute_unbounded_llrs(scored))
        return Evidence(llrs.clip(*self.bounds), llrs, reasons)


def interpolate_threshold(rate: float, rates: np.ndarray, thresholds: np.ndarray) -> tuple[float, bool]:
    """Look `rate` up in a table of descending `rates`, as `Calibration.get_rate_threshold` specifies."""
    return float(np.interp(-math.log(rate), -np.log(rates), thresholds)), bool(rate >= rates[-1])
