import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import PolynomialFeatures, normalize

from rkhs_dask.inference.system import Mapper
from rkhs_dask.mappings.blocks import Blocks, sample_block
from rkhs_dask.mappings.glds import Glds
from rkhs_dask.mappings.kernels import Kernel, KernelMean, gram
from rkhs_dask.mappings.representers import STRATEGIES, Representers, representer_learner
from rkhs_dask.mappings.rkhs import Rkhs
from rkhs_dask.mappings.supervector import Supervector
from rkhs_dask.mappings.transform import PAPER_VARIANCE, Transform, transformed

KERNELS = [Kernel(), Kernel(degree=1), Kernel(degree=4), Kernel(kernel="rbf", gamma=0.7)]


def uniform(seed, *shape):
    return np.random.default_rng(seed).uniform(-0.5, 0.5, shape).astype(np.float32)


def exact(x, y, kernel):
    x, y = x.astype(float), y.astype(float)
    return (
        rbf_kernel(x, y, kernel.gamma)
        if kernel.kernel == "rbf"
        else polynomial_kernel(x, y, kernel.degree, 1, 1)
    )


def blocks_of(sequences):
    return Blocks([sample_block(sequences[n::2], 1.0, n) for n in range(2)], sum(map(len, sequences)))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from(KERNELS), st.integers(1, 420), st.integers(1, 70), st.integers(1, 40))
def test_kernel_means_equal_scikit_learn_for_any_shape(kernel, frames, count, width):
    x, c = uniform(0, frames, width), uniform(1, count, width)
    reference = exact(x, c, kernel)
    np.testing.assert_allclose(gram(x, c, kernel), reference, rtol=1e-9)
    np.testing.assert_allclose(KernelMean(c, kernel)(x), reference.mean(0), rtol=1e-5, atol=1e-6)


def test_frames_of_another_width_are_refused():
    with pytest.raises(ValueError, match="25 values"):
        KernelMean(uniform(0, 8, 25), Kernel())(uniform(0, 8, 24))


@pytest.mark.parametrize("kernel", [KERNELS[0], KERNELS[3]])
def test_the_map_and_the_sequence_kernel_equal_their_formulas(kernel):
    c, sequences = uniform(0, 2048, 25), [uniform(n, 300 * n, 25) for n in range(1, 7)]
    mapping = Mapper(Rkhs(**dict(kernel)), {"representers": c})
    means = np.array([exact(frames, c, kernel).mean(0) for frames in sequences])
    inverse = np.linalg.inv(exact(c, c, kernel))
    ours = mapping(sequences).astype(float)
    assert mapping.note is None
    assert np.abs(ours - means @ inverse).max() < 1e-3 * (means @ inverse).std()
    np.testing.assert_allclose(ours @ ours.T, means @ inverse @ inverse @ means.T, rtol=1e-4)


@pytest.mark.parametrize(
    ("c", "kernel", "rank"),
    [(np.tile(uniform(0, 20, 25), (2, 1)), Kernel(), 20), (uniform(0, 64, 25), Kernel(degree=1), 26)],
)
def test_a_singular_gram_matrix_gets_its_pseudo_inverse_and_says_so(c, kernel, rank):
    mapping, frames = Mapper(Rkhs(**dict(kernel)), {"representers": c}), uniform(1, 200, 25)
    expected = np.linalg.pinv(exact(c, c, kernel), 1e-10) @ exact(frames, c, kernel).mean(0)
    assert f"rank {rank} " in mapping.note
    np.testing.assert_allclose(mapping([frames])[0], expected, atol=1e-6)


@pytest.mark.parametrize(("width", "degree"), [(25, 3), (4, 1), (5, 2), (3, 4)])
def test_glds_equals_the_explicit_expansion(width, degree):
    sequences, mapping = [uniform(n, 100 * n + 1, width) for n in range(4)], Glds(glds_degree=degree)
    state = mapping.learner().learn(blocks_of(sequences))
    expanded = [PolynomialFeatures(degree).fit_transform(frames.astype(float)) for frames in sequences]
    expected = np.array([e.mean(0) for e in expanded]) / np.sqrt((np.concatenate(expanded) ** 2).mean(0))
    assert expected.shape[1] == mapping.size(width)
    np.testing.assert_allclose(Mapper(mapping, state)(sequences), expected, atol=1e-5)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_each_strategy_is_seeded_and_does_what_it_says(strategy):
    sequences = [uniform(n, 150, 5) * np.float32(0.2) + np.float32(0.3) for n in range(8)]

    def choose(seed):
        learner = representer_learner(Representers(strategy=strategy, representers=64, seed=seed), Kernel())
        return learner.learn(blocks_of(sequences))["representers"]

    c = choose(0)
    assert c.shape == (64, 5)
    assert np.array_equal(c, choose(0))
    assert np.array_equal(c, choose(1)) == (strategy == "bisector")
    if strategy == "bisector":
        np.testing.assert_allclose(c.T, np.tile(np.linspace(-0.5, 0.5, 64), (5, 1)), atol=1e-7)
    else:
        mean, spread = {"normal": (0, 0.5), "uniform": (0, 12**-0.5)}.get(strategy, (0.3, 0.05))
        assert (c.mean(), c.std()) == pytest.approx((mean, spread), abs=0.06)
    if strategy == "support-vectors":
        assert set(map(bytes, c)) <= set(map(bytes, np.concatenate(sequences)))


def test_the_supervector_equals_its_formula():
    sequences, mapping = [uniform(n, 400, 4) for n in range(4)], Supervector(components=5, relevance=2)
    state = mapping.learner().learn(blocks_of(sequences))
    mixture = GaussianMixture(5, covariance_type="diag")
    mixture.weights_, mixture.means_, mixture.precisions_cholesky_ = (
        state["weights"],
        state["means"],
        state["variances"] ** -0.5,
    )
    soft = [normalize(mixture.predict_proba(frames.astype(float)) ** 0.4, "l1") for frames in sequences]
    counts = np.concatenate(soft).sum(0)[:, None]
    centres = np.concatenate(soft).T @ np.concatenate(sequences) / counts
    own = soft[0].sum(0)[:, None]
    expected = (
        (soft[0].T @ sequences[0] - own * centres) / (own + 2) * np.sqrt(counts / 1600 / state["variances"])
    )
    for runs in (1, 3):
        (ours,) = mapping.vectors([np.array_split(sequences[0], runs)], mapping.prepare(state))
        np.testing.assert_allclose(ours, expected.ravel(), rtol=2**-11, atol=1e-6)  # it is float16


def test_discriminants_find_slow_structure_under_loud_noise_and_have_the_papers_scale():
    rng = np.random.default_rng(0)
    sound = np.repeat(rng.choice([-1.0, 1.0], 500), 20)
    frames = np.c_[sound + rng.normal(0, 0.5, 10_000), rng.normal(5, 100, (10_000, 2))].astype(np.float32)
    learner = Transform(context=2, discriminants=6).learner()
    changed = transformed(frames, learner.learn(Blocks.of(sample_block([frames], 1.0, 0, learner.context))))
    np.testing.assert_allclose(
        [changed.mean(0), changed.var(0)], [[0] * 6, [PAPER_VARIANCE / 6] * 6], atol=1e-4
    )
    assert np.linalg.lstsq(changed, sound)[1][0] < 0.9 * np.linalg.lstsq(frames, sound)[1][0]
