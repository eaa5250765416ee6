import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp
from scipy.stats import norm
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances
from sklearn.mixture import GaussianMixture

from rkhs_dask.backends.gmm_ubm import GmmUbm
from rkhs_dask.mappings import kmeans
from rkhs_dask.mappings.blocks import Block, Blocks
from rkhs_dask.mappings.gmm import Gmm, run_em
from rkhs_dask.mappings.kmeans import fit_kmeans, nearest


def blobs(count, width=6, seed=0):
    rng = np.random.default_rng(seed)
    centres = np.random.default_rng(9).normal(size=(12, width))
    return (centres[rng.integers(12, size=count)] + 0.6 * rng.normal(size=(count, width))).astype(np.float32)


def blocks_of(frames):
    return Blocks([Block(part, np.zeros(len(part))) for part in np.array_split(frames, 3)], len(frames))


def start(count=20):
    return {
        "weights": np.full(count, 1 / count),
        "means": blobs(count, seed=5).astype(float),
        "variances": np.ones((count, 6)),
    }


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(1, 50), st.integers(1, 80), st.integers(1, 30))
def test_nearest_centres_equal_scikit_learn(frames, count, width):
    x, c = blobs(frames, width), blobs(count, width, seed=1)
    distances = pairwise_distances(x.astype(float), c.astype(float), metric="sqeuclidean")
    labels, found = nearest(x, c)
    np.testing.assert_allclose(found, distances.min(1), atol=1e-4)
    np.testing.assert_allclose(distances[np.arange(frames), labels], distances.min(1), atol=1e-4)


def test_mini_batches_come_within_two_percent_of_full_kmeans():
    train, held_out = blobs(100_000), blobs(20_000, seed=1)
    theirs = KMeans(64, random_state=0).fit(train).cluster_centers_
    ours = fit_kmeans(blocks_of(train), 64, seed=0)
    assert nearest(held_out, ours)[1].mean() < 1.02 * nearest(held_out, theirs)[1].mean()


def test_empty_clusters_are_repaired(monkeypatch):
    frames = blobs(3000)
    monkeypatch.setattr(
        kmeans, "seed_centres", lambda *_: np.r_[frames[:2], np.full((14, 6), 99, np.float32)]
    )
    assert len(set(nearest(frames, fit_kmeans(blocks_of(frames), 16, seed=0))[0])) == 16


def test_fewer_distinct_frames_than_centres_are_all_found():
    frames = np.tile(blobs(5), (40, 1))
    assert nearest(frames, fit_kmeans(blocks_of(frames), 16, seed=0))[1].max() < 1e-5


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_em_and_likelihoods_equal_scikit_learn_from_the_same_start():
    frames, first = blobs(6000), start()
    theirs = GaussianMixture(
        20, covariance_type="diag", max_iter=6, tol=0, reg_covar=0, init_params="random",
        weights_init=first["weights"], means_init=first["means"], precisions_init=1 / first["variances"],
    ).fit(frames.astype(float))  # fmt: skip
    ours = run_em(blocks_of(frames), first, 6)
    for name, expected in (
        ("weights", theirs.weights_),
        ("means", theirs.means_),
        ("variances", theirs.covariances_),
    ):
        np.testing.assert_allclose(ours[name], expected, atol=1e-4)
    assert Gmm(ours).statistics(frames, 1)[1] / len(frames) == pytest.approx(theirs.score(frames), abs=1e-4)


@pytest.mark.parametrize("top", [1, 10, 20])
def test_map_adaptation_and_top_scoring_equal_their_formulas(top):
    ubm = run_em(blocks_of(blobs(4000)), start(), 3)
    enrolments = [[blobs(200, seed=n) + np.float32(n / 40), blobs(50, seed=n + 50)] for n in range(19)]
    tests = [blobs(count, seed=count) * np.float32(scale) for count, scale in ((1, 1), (301, 1), (40, 8))]
    scorer = GmmUbm(top_components=top)
    ours = scorer.score(ubm, scorer.enrol(ubm, enrolments), tests)

    def joint(frames, means):
        return np.log(ubm["weights"]) + norm.logpdf(frames[:, None], means, np.sqrt(ubm["variances"])).sum(2)

    for model, recordings in enumerate(enrolments):
        frames = np.concatenate(recordings)
        posteriors = np.exp(
            joint(frames, ubm["means"]) - logsumexp(joint(frames, ubm["means"]), 1, keepdims=True)
        )
        means = (posteriors.T @ frames + 16 * ubm["means"]) / (posteriors.sum(0)[:, None] + 16)
        for test, x in enumerate(tests):
            best = np.argsort(-joint(x, ubm["means"]), axis=1)[:, :top]
            own, other = (
                logsumexp(np.take_along_axis(joint(x, m), best, 1), 1) for m in (means, ubm["means"])
            )
            assert ours[model, test] == pytest.approx((own - other).mean(), abs=1e-4)
