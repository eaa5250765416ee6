"""The audio for which a calibration holds, and the reason where a trial lies outside it."""

from dataclasses import dataclass

import numpy as np

from rkhs_dask.calibration.blocks import split_blocks
from rkhs_dask.calibration.scored import JsonArray, Sides
from rkhs_dask.quality import NON_SPEECH, RESPONSE, SECONDS, SNR, STEADINESS, TONES, VOICING, WIDTH

REASONS = (
    "",
    "hum or music is heard on both sides",
    "both sides are noisier than the calibration data",
    "the audio is unlike the calibration data in its noise or kind of voice, as on another channel",
    "the audio is unlike the calibration data in its frequency response, as from another microphone",
    "both sides are far longer than the calibration data",
    "neither side is clearly speech",
)
"""Why a trial gets no decision, by the number that `Coverage.find_reasons` gives."""

_COLUMNS = np.arange(WIDTH)
_ASPECTS = (np.r_[_COLUMNS[SNR], STEADINESS, VOICING], _COLUMNS[RESPONSE])
"""The measures that the third and the fourth reason look at."""
AUDIBLE_TONES = 6e-5
"""From this share of the speech's energy (−42 dB), tones on both sides raise impostors' scores."""
FEWEST_ROWS, USUAL = 30, 0.995
"""A cloud needs so many recordings, and reaches as far as this share of those of other speakers."""


@dataclass(frozen=True)
class Cloud:
    """An ellipsoid in one group (`aspect`) of quality measures: rows with |(row − centre) · axes| ≤ 1."""

    aspect: int
    centre: JsonArray
    axes: JsonArray

    def distances(self, rows: np.ndarray) -> np.ndarray:
        """Return the distances (rows,) of quality rows from the centre, where the surface is at 1."""
        return np.linalg.norm((rows[:, _ASPECTS[self.aspect]] - self.centre) @ self.axes, axis=1)


@dataclass(frozen=True)
class Coverage:
    """The range of quality that a calibration has seen. The defaults suit clean audio of unknown kind."""

    most_tones: float = AUDIBLE_TONES
    least_snr: float = 10.0
    """In dB, as a mean over the bands."""
    most_seconds: float = 1e9
    clouds: tuple[Cloud, ...] = ()

    @classmethod
    def fit(cls, rows: np.ndarray, sounds: np.ndarray, speakers: np.ndarray) -> Coverage:
        """Fit the range to quality rows (rows, WIDTH), given each one's added sound (or '') and speaker."""
        clouds = [
            _cloud(aspect, rows[sounds == sound], speakers[sounds == sound])
            for sound in np.unique(sounds)
            for aspect in range(len(_ASPECTS))
            if np.sum(sounds == sound) >= FEWEST_ROWS and rows[:, SNR].any()
        ]
        # Only a network's copies get music. It ignores tones well enough to be calibrated for them.
        tonal_rows = np.isin(sounds, ["hum", "music"]) if "music" in sounds else sounds == ""
        return cls(
            most_tones=max(AUDIBLE_TONES, 2 * float(np.quantile(rows[tonal_rows, TONES], 0.9))),
            least_snr=float(np.quantile(rows[:, SNR].mean(1), 0.005)),
            most_seconds=4 * float(rows[:, SECONDS].max()),
            clouds=tuple(clouds),
        )

    def find_reasons(self, sides: Sides) -> np.ndarray:
        """Return, for each trial, the index of the first of REASONS that applies, or 0: (trials,)."""
        sides, reasons = sides.reduced(), np.zeros(len(sides.model), np.uint8)
        models, tests = self._excess(sides.models), self._excess(sides.tests)
        model_peaks, test_peaks = np.fmax.reduce(models), np.fmax.reduce(tests)
        if model_peaks.max(initial=0) + test_peaks.max(initial=0) <= 1:
            return reasons
        for block in split_blocks(len(reasons)):
            model, test = sides.model[block], sides.test[block]
            candidates = np.flatnonzero(model_peaks.take(model) + test_peaks.take(test) > 1)
            applies = models.take(model[candidates], 1) + tests.take(test[candidates], 1) > 1
            reasons[block][candidates] = applies.any(0) * (applies.argmax(0) + 1)
        return reasons

    def centre_quality(self, row: np.ndarray) -> np.ndarray:
        """Return the quality `row` with its acoustic measures at the centre of the unaltered recordings."""
        row = row.copy()
        for cloud in self.clouds[: len(_ASPECTS)]:
            row[_ASPECTS[cloud.aspect]] = cloud.centre
        return row

    def _excess(self, rows: np.ndarray) -> np.ndarray:
        """(reasons, rows). A reason applies where the values of a trial's two sides add up to over 1."""
        unlike = []
        for aspect in range(len(_ASPECTS)):
            distances = [cloud.distances(rows) for cloud in self.clouds if cloud.aspect == aspect]
            unlike.append(0.6 * np.min(distances, axis=0) ** 2 if distances else np.zeros(len(rows)))
        snr = rows[:, SNR].mean(1)
        noisy = (snr < self.least_snr) & (snr > 0)
        tonal, long = rows[:, TONES] > self.most_tones, rows[:, SECONDS] > self.most_seconds
        return np.array([tonal, noisy, *unlike, long, rows[:, NON_SPEECH]], np.float32)


def _cloud(aspect: int, rows: np.ndarray, speakers: np.ndarray) -> Cloud:
    """Fit an ellipsoid. Its size is measured on held-out speakers, and allows for how few they are."""
    distinct, speakers = np.unique(speakers, return_inverse=True)
    folds = speakers % 5 if len(distinct) > 2 else np.argsort(np.lexsort(rows.T)) % 5
    masks = [folds == fold for fold in set(folds)]
    held_out = [_unit_cloud(aspect, rows[~mask]).distances(rows[mask]) for mask in masks]
    radius = np.quantile(np.concatenate(held_out), USUAL) * (1 + 2 / len(distinct))
    whole = _unit_cloud(aspect, rows)
    return Cloud(aspect, whole.centre, whole.axes / max(radius, 1))


def _unit_cloud(aspect: int, rows: np.ndarray) -> Cloud:
    """Fit an ellipsoid whose distances are Mahalanobis distances."""
    values = rows[:, _ASPECTS[aspect]].astype(np.float64)
    covariance = np.cov(values.T, bias=True)
    covariance += np.diag(0.02 * covariance.diagonal() + 1e-6)
    return Cloud(aspect, values.mean(0), np.linalg.cholesky(np.linalg.inv(covariance)))
