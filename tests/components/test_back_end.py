import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.svm import SVC

from rkhs_dask.backends import svm
from rkhs_dask.backends.cosine import Cosine
from rkhs_dask.backends.frame_svm import FrameSvm
from rkhs_dask.backends.normalisation import Normalisation
from rkhs_dask.backends.plda import Plda
from rkhs_dask.backends.whitened import Whitened
from rkhs_dask.inference.system import Scorer
from rkhs_dask.mappings import svm_solver
from rkhs_dask.mappings.projection import Projection, fit_nuisance, fit_standardisation
from rkhs_dask.precision import in_bytes, widened


def with_state(backend, state):
    return Scorer(backend, Normalisation(), lambda _: state)


def fitted(backend, vectors, speakers):
    return with_state(backend, backend.fit(vectors, speakers) | {"vectors": vectors, "speakers": speakers})


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("gram_limit", [10_000, 0])
def test_collapsed_models_equal_a_plain_svc_on_all_impostors(monkeypatch, gram_limit):
    monkeypatch.setattr(svm, "SHARED_GRAM_LIMIT", gram_limit)
    monkeypatch.setattr(svm_solver, "WORKING_SET", 20)  # far fewer than the support vectors
    background, tests, models = (
        normal(0, 500, 300),
        normal(1, 30, 300),
        [normal(n, n - 1, 300) for n in (2, 3, 6)],
    )
    scorer = fitted(svm.Svm(), background, np.arange(500))
    ours = scorer.score(scorer.enrol(models).astype(np.float32), list(tests))
    for scores, own in zip(ours, models, strict=True):
        plain = SVC(kernel="linear", C=1e6, tol=1e-8).fit(
            np.r_[own, background], np.arange(500 + len(own)) < len(own)
        )
        assert len(plain.support_) > 40
        np.testing.assert_allclose(scores, plain.decision_function(tests), atol=1e-5)


def test_impostors_in_8_bits_give_the_svm_of_their_rounded_values():
    background, tests, own = normal(0, 700, 300), normal(1, 30, 300), normal(2, 1, 300)
    scorer = with_state(svm.Svm(), (rounded := in_bytes(background)) | {"speakers": np.arange(700)})
    ours = scorer.score(scorer.enrol([own, background[:1]]), list(tests))
    impostors = widened(rounded)["vectors"]
    # The second model's recording is known among the impostors in spite of the rounding, and left out.
    for scores, both in zip(ours, (np.r_[own, impostors], np.r_[background[:1], impostors[1:]]), strict=True):
        plain = SVC(kernel="linear", C=1e6, tol=1e-8).fit(both, np.arange(len(both)) < 1)
        np.testing.assert_allclose(scores, plain.decision_function(tests), atol=1e-5)


@pytest.mark.parametrize("backend", [Cosine(), Plda(), Whitened(leave_out=6), svm.Svm()])
def test_just_the_symmetric_back_ends_score_alike_both_ways(backend):
    speakers, vectors = np.arange(90) // 3, normal(2, 12, 20)
    scorer = fitted(backend, normal(0, 30, 20)[speakers] + normal(1, 90, 20), speakers)
    scores = scorer.score(scorer.enrol(vectors[:, None]), vectors)
    assert np.allclose(scores, scores.T, atol=1e-4) == backend.symmetric


def test_a_cohort_model_is_not_trained_against_its_own_speaker():
    speakers = np.arange(90) // 3
    background = normal(0, 30, 200)[speakers] + 0.1 * normal(1, 90, 200)
    scorer = fitted(svm.Svm(), background, speakers)
    ours = scorer.score(scorer.enrol([background[3:4]], [1]), list(background))[0]
    plain = SVC(kernel="linear", C=1e6, tol=1e-8).fit(
        np.r_[background[3:4], background[speakers != 1]], np.arange(88) < 1
    )
    np.testing.assert_allclose(ours, plain.decision_function(background), atol=1e-5)


def test_the_frame_svm_gives_the_mean_output_of_a_plain_svc():
    background, own, tests = (normal(n, count, 5) * np.float32(0.3) for n, count in enumerate((60, 40, 50)))
    scorer = with_state(FrameSvm(degree=3, svm_c=1, model_frames=64), {"representers": background})
    both = np.r_[own, background].astype(float)
    scale = ((1 + (both**2).sum(1)) ** 3).mean()
    plain = SVC(kernel="poly", degree=3, gamma=1, coef0=1, C=1 / scale, tol=1e-8).fit(
        both, np.arange(100) < 40
    )
    assert np.array_equal(*(scorer.enrol([order]) for order in ([own, tests], [tests, own])))
    ours = scorer.score(scorer.enrol([[own[:15], own[15:]]]), [tests[:1], tests])[0]
    np.testing.assert_allclose(
        ours, [plain.decision_function(x).mean() for x in (tests[:1], tests)], atol=1e-4
    )


@pytest.mark.parametrize("pairs", [1, 60, 5000])
def test_sparse_and_dense_lists_get_the_same_cosines(pairs):
    enrolled, tests, rng = normal(0, 70, 16), normal(1, 90, 16), np.random.default_rng(2)
    scorer, rows, columns = (
        with_state(Cosine(), {}),
        rng.integers(70, size=pairs),
        rng.integers(90, size=pairs),
    )
    ours = scorer.score_pairs(scorer.enrol(enrolled[:, None]), list(tests), rows, columns)
    np.testing.assert_allclose(ours, (normalize(enrolled) @ normalize(tests).T)[rows, columns], atol=1e-6)


def test_standardisation_equals_scikit_learn_and_ignores_a_constant():
    vectors = normal(0, 100, 5) * np.float32([1, 1e-3, 1e3, 0, 1]) + np.float32([0, 0, 0, 7, 100])
    state = fit_standardisation(np.array_split(vectors, 3))
    expected = StandardScaler().fit_transform(vectors.astype(float))
    np.testing.assert_allclose(Projection().apply(vectors, state), expected, atol=1e-4)


@pytest.mark.parametrize("width", [12, 150])
def test_nap_and_whitening_equal_their_formulas(width):
    speakers = np.repeat(np.arange(20), np.arange(20) % 5 + 1)
    vectors, others = normal(0, len(speakers), width), normal(1, 7, width)
    offsets = vectors - np.array([vectors[speakers == s].mean(0) for s in speakers], float)
    within = offsets.T @ offsets

    strongest = np.linalg.eigh(within)[1][:, -3:]
    state = {"mean": np.float32(0), "gain": np.float32(1)} | fit_nuisance(vectors, speakers, 3)
    np.testing.assert_allclose(
        Projection().apply(others, state), others - others @ strongest @ strongest.T, atol=1e-4
    )

    def whitening(scatter, ridge):
        mean_eigenvalue = np.trace(scatter) / np.linalg.matrix_rank(scatter)
        return fractional_matrix_power(np.eye(width) + scatter / (ridge * mean_eigenvalue), -0.5).real

    first = whitening(within, 0.3)
    weighted = vectors @ first / np.sqrt(np.bincount(speakers)[speakers])[:, None]
    white = others @ first @ whitening(weighted.T @ weighted, 25)
    scorer = fitted(Whitened(), vectors, speakers)
    ours = scorer.score(scorer.enrol([others[:2], others[2:3]]), list(others))
    np.testing.assert_allclose(ours, np.array([white[:2].mean(0), white[2]]) @ white.T, atol=1e-4)


def test_leaving_a_speaker_out_of_the_whitening_equals_its_formula():
    speakers = np.arange(60) // 3
    vectors = normal(0, 20, 100)[speakers] + 0.5 * normal(1, 60, 100)
    offsets = vectors - np.array([vectors[speakers == s].mean(0) for s in speakers], float)
    within = offsets.T @ offsets / (0.3 * (offsets**2).sum() / 40)
    ridge = 25 * np.trace(vectors @ np.linalg.inv(np.eye(100) + within) @ vectors.T) / 3 / 60
    rest = speakers != 4
    scatter = (
        offsets[rest].T @ offsets[rest] / (0.3 * (offsets**2).sum() / 40)
        + vectors[rest].T @ vectors[rest] / 3 / ridge
    )
    ours = fitted(Whitened(leave_out=1), vectors, speakers).enrol([vectors[12:13]])[0, :-1]
    np.testing.assert_allclose(ours, np.linalg.solve(np.eye(100) + scatter, vectors[12]), atol=1e-4)


def test_the_whitened_background_scores_as_its_own_cohort_models_would():
    speakers = np.arange(60) // 3
    background, tests = normal(0, 20, 200)[speakers] + normal(1, 60, 200), normal(2, 7, 200)
    backend = Whitened(leave_out=1)
    state = backend.fit(background, speakers) | {"vectors": background, "speakers": speakers}
    models = backend.enrol(state, background[:40, None], speakers[:40])
    expected = backend.score(state, models, tests)
    np.testing.assert_allclose(backend.score_background(state, 40, tests), expected, atol=1e-4)


def test_vectors_in_bytes_are_within_half_a_step():
    vectors = normal(0, 5, 300) * np.float32([[1], [1e-9], [1e9], [0], [-1]])
    errors = np.abs(widened(in_bytes(vectors))["vectors"] - vectors).max(1)
    assert (errors <= 1.001 * np.abs(vectors).max(1) / 254).all()
