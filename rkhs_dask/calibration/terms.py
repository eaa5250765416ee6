"""The terms through which the quality of a trial's two sides enters calibration.

Each side has a few features. A term is the product of a feature of the model and one of the test, or a sum
of such products, so that any weighted sum of terms is one inner product for each trial.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rkhs_dask.calibration.coverage import AUDIBLE_TONES
from rkhs_dask.calibration.scored import JsonArray, Sides
from rkhs_dask.quality import BANDS, RECORDINGS, SECONDS, SNR, TONES, of_length

SHORT_SECONDS, LONG_SECONDS = 8, 60
"""The amounts of speech at which a side counts as half short, and as half long."""
FEATURES = 7 + BANDS
_ONE, _SHORT, _SHORTER, _LONG, _SEVERAL, _NOISY, *_BANDS, _TONAL = range(FEATURES)
_PRODUCTS = [
    [(_ONE, _ONE)],
    *([pair] for feature in (_SHORT, _SHORTER, _NOISY) for pair in ((feature, _ONE), (_ONE, feature))),
    [(_LONG, _ONE), (_ONE, _LONG)],
    *([(feature, feature)] for feature in (_SHORT, _LONG)),
    *([(_SEVERAL, feature)] for feature in (_ONE, _SHORT)),
    [(_NOISY, _SHORT), (_SHORT, _NOISY)],
    # Noise of the same colour on both sides, whose effect grows with length.
    [(band, band) for band in _BANDS],
    [(_TONAL, _ONE), (_ONE, _TONAL)],
    [(_TONAL, _TONAL)],
]
"""New terms go at the end, because model files store their weights by index."""
TERMS = len(_PRODUCTS)


@dataclass(frozen=True)
class Terms:
    """Computes the quality terms of trials. All but the first, a constant, are near 0 for dev's own."""

    OF_TEST_LENGTH: ClassVar[list[int]] = [_PRODUCTS.index([(_ONE, one)]) for one in (_ONE, _SHORT, _SHORTER)]
    """The places of the constant, and of the terms that depend on nothing but the test's length."""
    quiet: JsonArray
    """For each band, the SNR in dB below which it counts as noisy."""
    centres: JsonArray
    """(2, features): the mean features of dev's models and of its tests."""

    @classmethod
    def of(cls, models: np.ndarray, tests: np.ndarray) -> Terms:
        """Centre the terms on the quality rows (n, WIDTH) of dev's models and tests."""
        terms = cls(np.median(tests[:, SNR], axis=0) - 4, np.zeros((2, FEATURES)))
        for side, rows in enumerate((models, tests)):
            terms.centres[side, _SHORT : _BANDS[0]] = terms._features(rows, side).mean(0)[_SHORT : _BANDS[0]]
        return terms

    def get_typical_quality(self) -> np.ndarray:
        """Return the quality row of one recording with as much speech as dev's tests have."""
        return of_length(SHORT_SECONDS / self.centres[1, _SHORT] - SHORT_SECONDS)

    def values(self, sides: Sides) -> np.ndarray:
        """Return every term of every trial: (trials, TERMS)."""
        left, right = self._features(sides.models[sides.model], 0), self._features(sides.tests[sides.test], 1)
        return np.column_stack([sum(left[:, i] * right[:, j] for i, j in pairs) for pairs in _PRODUCTS])

    def compute_features(self, sides: Sides) -> Sides:
        """Return the trials of `sides` with (n, FEATURES) features in place of their quality rows."""
        sides = sides.reduced()
        return Sides(self._features(sides.models, 0), self._features(sides.tests, 1), sides.model, sides.test)

    def _features(self, rows: np.ndarray, side: int) -> np.ndarray:
        rows = rows.astype(np.float64)
        short = SHORT_SECONDS / (SHORT_SECONDS + rows[:, SECONDS])
        long = 1 - 1 / (1 + rows[:, SECONDS] / LONG_SECONDS)
        bands = np.logaddexp(0, (self.quiet - rows[:, SNR]) / 2) / 6 * (rows[:, SNR] > 0)
        several = 1 - 1 / rows[:, RECORDINGS].clip(1)
        colour = bands * np.sqrt(2 * (1 - short) / BANDS)[:, None]
        tonal = np.log1p(rows[:, TONES] / AUDIBLE_TONES) / 6
        features = [np.ones(len(rows)), short, short**2, long, several, bands.mean(1), colour, tonal]
        return (np.column_stack(features) - self.centres[side]).round(9)


def sum_terms(features: Sides, *weights: np.ndarray) -> np.ndarray:
    """Return the (len(weights), trials) sums of the terms under each of the (TERMS,) `weights`.

    `features` comes from `Terms.compute_features`. The matrix of `Terms.values` is never formed.
    """
    forms = np.zeros((FEATURES, len(weights), FEATURES))
    for term_weights, pairs in zip(np.transpose(weights), _PRODUCTS, strict=True):
        for model_feature, test_feature in pairs:
            forms[model_feature, :, test_feature] = term_weights
    features = features.reduced()
    of_models = (features.models @ forms.reshape(FEATURES, -1)).reshape(-1, len(weights), FEATURES)
    return features.products(of_models, features.tests).T
