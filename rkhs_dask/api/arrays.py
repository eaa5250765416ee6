"""`fit_backend`: fitting a back end to arrays of vectors and scoring with it, with no config or files."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rkhs_dask.backends.base import BackEnd
from rkhs_dask.backends.normalisation import Normalisation
from rkhs_dask.backends.registry import BACKENDS
from rkhs_dask.backends.sampling import sample_speakers
from rkhs_dask.config.validation import validated
from rkhs_dask.errors import UserError
from rkhs_dask.inference.system import Scorer
from rkhs_dask.settings import Arrays
from rkhs_dask.vector_math import squeeze_shape, to_numpy


class FittedBackEnd:
    """A back end with what it has learned, as `fit_backend` returns it.

    Each speaker model is one vector, or the (recordings, size) vectors of one speaker.
    """

    def __init__(self, backend: BackEnd, state: Arrays, centre: np.ndarray) -> None:
        self._scorer, self._centre = Scorer(backend, Normalisation(), {"scorer": state}.__getitem__), centre

    def score(self, models: Iterable[ArrayLike], tests: ArrayLike) -> np.ndarray:
        """Return the (models, tests) scores of every model against every test."""
        return self._scorer.score(self._enrolled(models), self._centred(tests))

    def score_pairs(self, models: Iterable[ArrayLike], tests: ArrayLike) -> np.ndarray:
        """Return the (pairs,) scores of each model against the test in the same place."""
        enrolled, tested = self._enrolled(models), self._centred(tests)
        if len(enrolled) != len(tested):
            raise UserError(f"got {len(enrolled)} models for {len(tested)} tests")
        return self._scorer.score_pairs(enrolled, tested, *[np.arange(len(tested))] * 2)

    def _enrolled(self, models: Iterable[ArrayLike]) -> np.ndarray:
        return self._scorer.enrol([self._centred(vectors) for vectors in models])

    def _centred(self, vectors: ArrayLike) -> Any:
        if (rows := _matrix(np.atleast_2d(to_numpy(vectors)))).shape[1] != len(self._centre):
            raise UserError(
                f"the vectors have {rows.shape[1]} values, and the back end takes {len(self._centre)}"
            )
        return rows - self._centre


def fit_backend(
    vectors: ArrayLike, labels: Sequence[Any] | None = None, scorer: str = "plda", **settings: Any
) -> FittedBackEnd:
    """Fit a back end to (recordings, size) vectors of other speakers than those to be scored.

    `labels` names each one's speaker, or is None where that is unknown. `scorer` and the `settings` are as in
    a config: `plda`, `cosine`, `whitened`, `svm` or your own. The last three get the vectors less their mean.
    """
    rows, backend = _matrix(vectors), validated(BACKENDS.find(scorer), settings, scorer)
    names = [None] * len(rows) if labels is None else list(labels)
    if backend.takes_frames or len(names) != len(rows):
        raise UserError(
            f"{scorer} scores frames"
            if backend.takes_frames
            else f"got {len(names)} labels for {len(rows)} vectors"
        )
    numbers: dict[Any, int] = {}
    speakers = np.array(
        [-1 - n if name is None else numbers.setdefault(name, len(numbers)) for n, name in enumerate(names)]
    )
    centre = rows.mean(0) * (scorer != "plda")
    used = sample_speakers(np.arange(len(rows)), speakers, backend.background_limit)
    learned_from = {"vectors": rows[used] - centre, "speakers": speakers[used]}
    state = backend.fit(*learned_from.values()) if len(used) else {}
    return FittedBackEnd(backend, state | (learned_from if backend.keeps_background else {}), centre)


def _matrix(vectors: ArrayLike) -> np.ndarray:
    rows = to_numpy(vectors).astype(np.float32, copy=False)
    rows = rows.reshape(squeeze_shape(rows.shape))
    if rows.ndim != 2 or not rows.size or not np.isfinite(rows).all():
        raise UserError(f"expected finite vectors of shape (recordings, size), not {rows.shape}")
    return rows
