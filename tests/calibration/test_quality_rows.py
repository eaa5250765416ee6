"""Blocked and collapsed computations on quality rows equal the plain definitions."""

import tracemalloc

import numpy as np
import pytest

from rkhs_dask.calibration.coverage import Coverage
from rkhs_dask.calibration.scored import Scored, Sides
from rkhs_dask.calibration.terms import TERMS, Terms, sum_terms
from rkhs_dask.corpus.records import Column, Trials
from rkhs_dask.evaluation.assess import assess
from rkhs_dask.evaluation.key import Key
from rkhs_dask.quality import NON_SPEECH, SECONDS, TONES, WIDTH, of_length


@pytest.mark.parametrize(("model_count", "test_count"), [(1, 1), (1, 40), (300, 400), (20_000, 3)])
def test_sums_of_terms_equal_the_matrix_product(model_count, test_count):
    rng = np.random.default_rng(0)
    models, tests = rng.uniform(1, 30, (model_count, WIDTH)), rng.uniform(1, 30, (test_count, WIDTH))
    sides = Sides(models, tests, rng.integers(0, model_count, 10_000), rng.integers(0, test_count, 10_000))
    terms, weights = Terms.of(models, tests), rng.normal(size=(2, TERMS))
    sums = sum_terms(terms.compute_features(sides), *weights)
    np.testing.assert_allclose(sums, weights @ terms.values(sides).T, atol=1e-10)


def test_a_reason_applies_only_if_both_sides_share_it():
    rows = np.tile(of_length(5), (5, 1))
    rows[[1, 4], TONES], rows[[2, 4], SECONDS], rows[3, NON_SPEECH] = 1, 100, 0.6
    model, test = np.divmod(np.arange(100_000) % 25, 5)
    expected = np.array([[0] * 5, [0, 1, 0, 0, 1], [0, 0, 5, 0, 5], [0, 0, 0, 6, 0], [0, 1, 5, 0, 1]])
    reasons = Coverage(most_seconds=50).find_reasons(Sides(rows, rows, model, test))
    np.testing.assert_array_equal(reasons, expected[model, test])


def test_broadcast_rows_are_not_expanded():
    rng, row_count = np.random.default_rng(0), 400_000
    model, test = rng.integers(0, 20, (2, 2000), np.int32)
    names = list(map(str, range(row_count)))
    key = Key(Trials(Column(names, model), Column(names, test), model == test))
    scores = rng.normal(3 * (model == test)).astype(np.float32)
    rows = np.broadcast_to(of_length(4), (row_count, WIDTH))

    def compute_llrs(quality):
        scored = Scored(scores, Sides(quality, quality, model, test))
        return assess({"dev": key}, {"a": {"dev": scored}}).llrs("a", "dev")

    expected = compute_llrs(rows.copy())
    tracemalloc.start()
    try:
        llrs, peak_bytes = compute_llrs(rows), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(llrs, expected)
    assert peak_bytes < rows.nbytes
