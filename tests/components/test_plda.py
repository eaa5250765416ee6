import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.metrics import adjusted_rand_score

from rkhs_dask.backends.cosine import Cosine
from rkhs_dask.backends.plda import Plda
from rkhs_dask.clustering.agglomerative import agglomerate
from rkhs_dask.evaluation.metrics import Roc, equal_error
from rkhs_dask.vector_math import unit_length

SIZE = 40


def corpus(seed, speakers, takes=4, domain=0):
    """Each domain has an offset, and a few directions in which one speaker's recordings vary much."""
    own, rng = np.random.default_rng(domain), np.random.default_rng([seed, 1])
    offset, channels = 2 * own.normal(size=SIZE), own.normal(size=(4, SIZE))
    labels = np.repeat(np.arange(speakers), takes)
    noise = 0.35 * rng.normal(size=(len(labels), 4)) @ channels + 0.5 * rng.normal(size=(len(labels), SIZE))
    return (offset + rng.normal(size=(speakers, SIZE))[labels] + noise).astype("f4"), labels


def error(backend, state, domain=0):
    vectors, labels = corpus(9, 150, domain=domain)
    scores = backend.score(state, backend.enrol(state, vectors[::4, None]), vectors[1::4])
    same = labels[::4, None] == labels[1::4]
    roc = Roc(scores[same], scores[~same])
    return roc.min_cllr(), equal_error(roc.p_miss, roc.p_fa)


@pytest.mark.parametrize("correlation", [0.0, 0.3])
@pytest.mark.parametrize("count", [1, 2, 5])
def test_the_score_is_the_ratio_of_the_joint_densities_in_float64(count, correlation):
    backend, (vectors, labels) = Plda(enrolment_correlation=correlation), corpus(0, 30, 6)
    state = backend.fit(vectors, labels)
    tests, model = vectors[5:8], backend.enrol(state, [vectors[20:22], vectors[:count]])[1:]
    points = backend.features(state, [*vectors[:count], *tests])[:, :SIZE].astype(float)
    own = (1 - correlation) * np.eye(count) + correlation
    within = np.block([[own, np.zeros((count, 1))], [np.zeros((1, count)), np.ones((1, 1))]])
    apart = np.block(
        [[np.ones((count, count)), np.zeros((count, 1))], [np.zeros((1, count)), np.ones((1, 1))]]
    )
    for test, score in zip(points[count:], backend.score(state, model, tests)[0], strict=True):
        expected = sum(
            multivariate_normal.logpdf(values, cov=within + variance)
            - multivariate_normal.logpdf(values, cov=within + variance * apart)
            for values, variance in zip(np.vstack([points[:count], test]).T, state["variances"], strict=True)
        )
        assert score == pytest.approx(expected, abs=1e-3)


def test_the_axes_diagonalise_the_covariances_that_made_the_data():
    vectors, labels = corpus(0, 3000)
    backend = Plda(shrinkage=1e-4, damping=0.0)
    state = backend.fit(vectors, labels)
    units = vectors - state["mean"]
    points = (units / np.linalg.norm(units, axis=1, keepdims=True) @ state["axes"]).reshape(3000, 4, SIZE)
    np.testing.assert_allclose(np.cov((points[:, 0] - points[:, 1]).T) / 2, np.eye(SIZE), atol=0.1)
    np.testing.assert_allclose(points.mean(1).var(0), state["variances"], rtol=0.02)


def test_labels_are_not_needed_and_unlabelled_audio_adapts_a_foreign_background():
    backend, (own, labels), (foreign, others) = Plda(), corpus(0, 100), corpus(1, 100, domain=1)
    unlabelled = -1 - np.arange(len(own))
    cosine, unadapted = error(Cosine(), {})[0], error(backend, backend.fit(foreign, others))[0]
    assert error(backend, backend.fit(own, labels))[0] < cosine / 4
    assert error(backend, backend.fit(own, unlabelled))[0] < cosine / 2
    assert error(backend, backend.fit(np.r_[foreign, own], np.r_[others, unlabelled]))[0] < unadapted / 2
    assert adjusted_rand_score(labels, agglomerate(unit_length(own - own.mean(0)), 0.45)) > 0.5


@pytest.mark.parametrize(
    "labels", [np.zeros(12, int), np.arange(12), -1 - np.arange(12), np.r_[-1, [0] * 11]]
)
@pytest.mark.parametrize("vectors", [corpus(0, 12, 1)[0], np.ones((12, SIZE), "f4")])
def test_a_degenerate_background_still_gives_sound_scores(vectors, labels):
    assert error(Plda(), Plda().fit(vectors, labels))[1] < 0.2
