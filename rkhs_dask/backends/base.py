"""The interface of a back end, and its common form for linear models."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from rkhs_dask.component import Component
from rkhs_dask.mappings.blocks import Learner, grouped
from rkhs_dask.settings import Arrays

Items = Sequence[np.ndarray] | np.ndarray
"""One array for each recording: its vector, or for a back end on frames its (frames, width) array.
Vectors may come as the rows of one matrix."""

_CACHED_VALUES = 1 << 17


def picked(items: Items, rows: np.ndarray) -> Items:
    """Return the recordings with these numbers."""
    return items.take(rows, 0) if isinstance(items, np.ndarray) else [items[row] for row in rows.tolist()]


def stack_models(models: Sequence[Items] | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (recordings, size) vectors of all `models`, and the (models,) number that each has."""
    if isinstance(models, np.ndarray):  # shape (models, recordings, size)
        return models.reshape(-1, models.shape[2]), np.full(len(models), models.shape[1])
    return np.concatenate(models), np.array([len(vectors) for vectors in models])


class BackEnd(Component):
    """Enrols speaker models and scores tests against them. A subclass gives `enrol` and `score`.

    A speaker model is one row of numbers, of the same length for all. `state` is what `fit` returned,
    or for a back end on frames what `learner` learned.
    """

    takes_frames: ClassVar[bool] = False
    """Whether items are frames, so that the system has no mapping."""
    background_limit: ClassVar[int] = 0
    """The most background vectors that `fit` gets. With 0 it is not called."""
    keeps_background: ClassVar[bool] = False
    """Whether `state` also holds what `fit` got, as `vectors` and `speakers`."""
    exact_limit: ClassVar[int | None] = None
    """More standardised vectors than this are not fitted, and are kept in 8 bits for `kept_vectors`."""
    symmetric: ClassVar[bool] = False
    """Whether a score stays the same when a test and a model of one recording change places."""
    scores_with_state: ClassVar[bool] = True
    """Whether `score` needs `state`, and not only `enrol`."""
    opposes_background: ClassVar[bool] = False
    """Whether models are trained to reject that background, which then cannot serve for Z-norm too."""
    compact: ClassVar[bool] = False
    """Whether it has `score_background`, and works as well from a background of unit vectors in 8 bits."""
    dense_from: ClassVar[float] = 1 / 16
    """The share of all pairs from which it is quicker to score them all."""

    def learner(self) -> Learner | None:
        """Return how a back end on frames learns its state."""
        return None

    def fit(self, vectors: np.ndarray, speakers: np.ndarray) -> Arrays:
        """Learn from (recordings, size) background vectors and a speaker number for each.

        A recording without a label has a negative number, which only its copies share.
        """
        return {}

    def prepare(self, state: Arrays) -> Arrays:
        """Return the stored state in the form that is computed with. It is called once, not for each task."""
        return state

    def enrol(
        self, state: Arrays, models: Sequence[Items], speakers: Sequence[int] | None = None
    ) -> np.ndarray:
        """Return a row for each model's recordings. Cohort models come with their background `speakers`."""
        raise NotImplementedError

    def score(self, state: Arrays, models: np.ndarray, tests: Items) -> np.ndarray:
        """Return (models, tests), higher for the same speaker."""
        raise NotImplementedError

    def score_background(self, state: Arrays, count: int, tests: Items) -> np.ndarray:
        """Return (count, tests): the scores of cohort models of the first so many background vectors."""
        raise NotImplementedError

    def whitened(self, state: Arrays, vectors: np.ndarray) -> np.ndarray:
        """Return the vectors in a form whose cosines resemble the scores, for grouping recordings."""
        return vectors

    def score_pairs(
        self, state: Arrays, models: np.ndarray, tests: Items, rows: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        """Return `score(...)[rows, columns]`, without the whole matrix where few pairs are wanted."""
        used_rows, used_columns = np.bincount(rows) > 0, np.bincount(columns) > 0
        if len(rows) < self.dense_from * int(used_rows.sum()) * int(used_columns.sum()):
            return self._score_sparse(state, models, tests, rows, columns)
        used = picked(tests, np.flatnonzero(used_columns))
        matrix = self.score(state, models[np.flatnonzero(used_rows)], used)
        return matrix[np.cumsum(used_rows)[rows] - 1, np.cumsum(used_columns)[columns] - 1]

    def _score_sparse(
        self, state: Arrays, models: np.ndarray, tests: Items, rows: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        scores = np.empty(len(rows))
        for same in grouped(columns):
            scores[same] = self.score(state, models[rows[same]], [tests[columns[same[0]]]])[:, 0]
        return scores


class LinearBackEnd(BackEnd):
    """A back end whose speaker model is a weight for each of a test's `features`, and then a bias."""

    scores_with_state: ClassVar[bool] = False

    def features(self, state: Arrays, tests: Items) -> np.ndarray:
        """Return (tests, features) float32: by default, the vectors themselves."""
        return np.asarray(tests, np.float32)

    def score(self, state: Arrays, models: np.ndarray, tests: Items) -> np.ndarray:
        weights, features = models[:, :-1], self.features(state, tests)
        # The longer axis is the cohort's, which normalisation sorts along, so it is made the contiguous one.
        scores = (features @ weights.T).T if len(weights) > len(features) else weights @ features.T
        if models[:, -1].any():
            scores += models[:, -1:]
        return scores

    def _score_sparse(
        self, state: Arrays, models: np.ndarray, tests: Items, rows: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        scores, step = models[rows, -1].astype(np.float64), max(16, _CACHED_VALUES // models.shape[1])
        for start in range(0, len(rows), step):
            some = slice(start, start + step)
            scores[some] += self.multiply_pairs(
                state, models.take(rows[some], 0)[:, :-1], picked(tests, columns[some])
            )
        return scores

    def multiply_pairs(self, state: Arrays, weights: np.ndarray, tests: Items) -> np.ndarray:
        """Return the (pairs,) product of each row of `weights` with the `features` of that test."""
        return np.vecdot(weights, self.features(state, tests))
