"""Two-covariance PLDA, shrunk so that it also serves with few speakers, and adapted to unlabelled audio."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field, StrictFloat

from rkhs_dask.backends.base import Items, LinearBackEnd, stack_models
from rkhs_dask.clustering.agglomerative import agglomerate
from rkhs_dask.errors import UserError
from rkhs_dask.settings import Arrays, Positive, Share
from rkhs_dask.vector_math import cluster_means, unit_length

MAX_SIZE = 4096
CLUSTER_TRUST = 0.25
"""A cluster shows less of how a voice varies than a speaker does, and counts as this share of one."""
HALF_ADAPTED, HALF_CENTRED = 100, 5
"""So many unlabelled recordings get half of the weight: in the covariances, and in the mean."""


class _Moments(NamedTuple):
    """What some recordings show. The covariances are of vectors that are centred, and of length 1."""

    mean: np.ndarray
    within: np.ndarray
    between: np.ndarray
    repeated: float
    """How many speakers have several recordings."""
    speakers: float


class Plda(LinearBackEnd):
    """The log-likelihood ratio that a test shares its speaker with all of a model's recordings.

    Vectors are centred and brought to length 1. A speaker is Gaussian with the between-speaker covariance,
    and each recording Gaussian about it with the within-speaker one. Each covariance gets a ridge, of
    `shrinkage` · √(dimensions / speakers) mean eigenvalues. Recordings without labels are clustered into
    speakers. Beside labelled ones they stand for the trials' domain, and the model moves towards them.
    """

    background_limit: ClassVar[int] = 100_000
    scores_with_state: ClassVar[bool] = True
    symmetric: ClassVar[bool] = True
    shrinkage: Positive = 0.8
    damping: Share = 0.1
    """How far the directions in which speakers differ most, such as gender, are turned down."""
    enrolment_correlation: Share = 0.3
    """How much of their deviation from the speaker a model's recordings share. In the textbook, none."""
    cluster_distance: Annotated[StrictFloat, Field(ge=0, le=2)] = 0.45

    def fit(self, vectors: np.ndarray, speakers: np.ndarray) -> Arrays:
        """Return the `mean`, and the `axes` along which recordings vary by 1 and speakers by `variances`."""
        from scipy.linalg import eigh

        if (size := vectors.shape[1]) > MAX_SIZE:
            raise UserError(
                f"`plda` takes vectors of up to {MAX_SIZE:,} values, not {size:,}; use `whitened`"
            )
        found = self._background(vectors, speakers)
        within = self._ridged(found.within, found.repeated, found.between)
        variances, axes = eigh(self._ridged(found.between, found.speakers, within), within)
        spreads, directions = np.linalg.eigh(found.between)
        damped = directions / np.sqrt(1 + self.damping * spreads.clip(0) / max(spreads.mean(), 1e-12))
        state = {"mean": found.mean, "axes": damped @ directions.T @ axes, "variances": variances}
        return {name: values.astype(np.float32) for name, values in state.items()}

    def enrol(
        self, state: Arrays, models: Sequence[Items], speakers: Sequence[int] | None = None
    ) -> np.ndarray:
        """Return the factors of a test's coordinates, then those of their squares, and a constant."""
        vectors, counts = stack_models(models)
        sums = np.add.reduceat(coordinates(state, vectors), counts.cumsum() - counts, dtype=float)
        prior, worth = (
            state["variances"].astype(float),
            1 / (1 + (counts[:, None] - 1) * self.enrolment_correlation),
        )
        doubt = prior / (worth * counts[:, None] * prior + 1)
        expected = doubt * worth * sums
        constant = (np.log((1 + prior) / (1 + doubt)) - expected**2 / (1 + doubt)).sum(1) / 2
        return np.column_stack([expected / (1 + doubt), (1 / (1 + prior) - 1 / (1 + doubt)) / 2, constant])

    def features(self, state: Arrays, tests: Items) -> np.ndarray:
        points = coordinates(state, np.asarray(tests))
        return np.hstack([points, points**2])

    def _background(self, vectors: np.ndarray, speakers: np.ndarray) -> _Moments:
        labelled = speakers >= 0
        if labelled.all():
            return _moments(vectors, speakers)
        unlabelled = vectors[~labelled]
        clusters = agglomerate(unit_length(unlabelled - unlabelled.mean(0)), 1 - self.cluster_distance)
        own = _moments(unlabelled, clusters, CLUSTER_TRUST)
        if not labelled.any():
            return own
        other = _moments(vectors[labelled], speakers[labelled])
        near, share = (len(unlabelled) / (len(unlabelled) + half) for half in (HALF_CENTRED, HALF_ADAPTED))
        shares: Any = (near, share * own.repeated / (own.repeated + 1), share, share, share)
        return _Moments(*(part * a + (1 - part) * b for part, a, b in zip(shares, own, other, strict=True)))

    def _ridged(self, covariance: np.ndarray, speakers: float, other: np.ndarray) -> np.ndarray:
        """Add the ridge. Where nothing shows the covariance, the other one gives its scale."""
        size = len(covariance)
        eigenvalue = max(np.trace(covariance), 0.05 * np.trace(other), 1e-3) / size
        ridge = self.shrinkage * np.sqrt(size / (speakers + 1))
        return covariance + ridge * eigenvalue * np.eye(size)


def _moments(vectors: np.ndarray, speakers: np.ndarray, trust: float = 1.0) -> _Moments:
    """The mean shrinks towards zero where the speakers are few."""
    _, owner, counts = np.unique(speakers, return_inverse=True, return_counts=True)
    mean = vectors.mean(0, dtype=np.float64) * len(counts) / (len(counts) + 1)
    units = unit_length(vectors - mean)
    centres = cluster_means(units, owner)[0].astype(np.float64)
    units -= centres[owner]
    within, between = (
        units.T @ units / max(len(units) - len(counts), 1),
        (centres.T * counts) @ centres / len(units),
    )
    return _Moments(mean, within, between, trust * np.sum(counts > 1), trust * len(counts))


def coordinates(state: Arrays, vectors: np.ndarray) -> np.ndarray:
    """Project vectors on the axes, and give them the length that the model expects, as Kaldi does."""
    spread = np.sqrt(1 + state["variances"])
    standard = unit_length((vectors - state["mean"]) @ state["axes"] / spread)
    return (standard * spread * len(spread) ** 0.5).astype(np.float32)
