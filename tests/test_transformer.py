import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics.pairwise import polynomial_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from rkhs_dask import SequenceKernelMap


def sequences(count=60, seed=0):
    """Two classes with the same mean and variances, and opposite correlations."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    mixing = [np.array([[1, 0.8 * sign, 0], [0, 0.6, 0], [0, 0, 1]]) for sign in (-1, 1)]
    return [rng.normal(size=(rng.integers(20, 60), 3)) @ mixing[label] for label in labels], labels


def test_it_equals_the_formula():
    X = [frames * 0.3 for frames in sequences()[0]]
    fitted = SequenceKernelMap(12, kernel="polynomial", degree=4, scale=False, standardize=False).fit(X)
    c = fitted.representers_.astype(float)
    means = np.array([polynomial_kernel(frames, c, 4, 1, 1).mean(0) for frames in X])
    np.testing.assert_allclose(
        fitted.transform(X), means @ np.linalg.inv(polynomial_kernel(c, c, 4, 1, 1)), atol=1e-4
    )


def test_it_works_in_a_grid_search_over_a_pipeline():
    grid = {"sequencekernelmap__degree": np.array([1, 2]), "sequencekernelmap__n_representers": [16]}
    search = GridSearchCV(
        make_pipeline(SequenceKernelMap(kernel="polynomial"), RidgeClassifier()), grid, cv=3
    ).fit(*sequences())
    assert search.best_params_["sequencekernelmap__degree"] == 2
    assert search.score(*sequences(seed=1)) > 0.95


def test_units_and_offsets_of_the_input_do_not_matter():
    X = sequences()[0]
    other = [frames * [1e-6, 1, 1e6] + [0, 1.7e9, -5] for frames in X]
    np.testing.assert_allclose(*(SequenceKernelMap(16).fit_transform(data) for data in (X, other)), atol=0.01)


def test_clones_and_pickles_give_the_same_output():
    X = sequences()[0]
    fitted = SequenceKernelMap(16, kernel="polynomial").fit(X)
    assert np.array_equal(pickle.loads(pickle.dumps(fitted)).transform(X), fitted.transform(X))
    assert np.array_equal(clone(fitted).fit_transform(X), fitted.transform(X))
    assert len(fitted.get_feature_names_out()) == 16
    assert fitted.set_params(n_representers=8).fit_transform(np.array([x[:20] for x in X])).shape == (60, 8)
    with pytest.raises(NotFittedError):
        clone(fitted).transform(X)


def test_few_frames_lower_the_count_and_a_constant_dimension_is_harmless():
    X = [np.c_[frames[:3], np.ones(3)] for frames in sequences(4)[0]]
    with pytest.warns(UserWarning, match="using 12"):
        vectors = SequenceKernelMap().fit_transform(X)
    np.testing.assert_allclose(vectors.std(0), np.ones(12), atol=1e-4)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (np.zeros((0, 3)), "shape"),
        (np.zeros(3), "univariate"),
        (np.zeros((5, 2)), "2 dimensions"),
        (np.full((5, 3), np.nan), "NaN"),
    ],
)
def test_a_bad_sequence_is_named(bad, message):
    X = sequences()[0]
    with pytest.raises(ValueError, match=f"sequence 1 .*{message}"):
        SequenceKernelMap(8).fit(X).transform([X[0], bad])
