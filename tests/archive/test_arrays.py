"""The calls on arrays, and `calibrate`, against formulas and scikit-learn."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve
from sklearn.metrics.pairwise import cosine_similarity

import rkhs_dask
from rkhs_dask import UserError


def trials(seed, count=20_000):
    """Scores whose log-likelihood ratio is 2 * score."""
    rng = np.random.default_rng(seed)
    target = rng.random(count) < 0.3
    return rng.normal(size=count) + 2 * target - 1, target


@pytest.mark.parametrize("scorer", ["plda", "cosine", "whitened", "svm"])
def test_pairs_are_the_diagonal_of_the_matrix(scorer):
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(40), 4)
    vectors = rng.normal(size=(40, 24))[labels] + 0.4 * rng.normal(size=(160, 24))
    backend, models, tests = (
        rkhs_dask.fit_backend(vectors[:120], labels[:120], scorer),
        *vectors[120:].reshape(10, 4, 24).swapaxes(0, 1)[:2],
    )
    scores, mean = backend.score(models, tests), vectors[:120].mean(0)
    assert (scores.argmax(1) == np.arange(10)).all()
    np.testing.assert_allclose(backend.score_pairs(models, tests), np.diag(scores), rtol=1e-3, atol=1e-4)
    if scorer == "cosine":
        np.testing.assert_allclose(scores, cosine_similarity(models - mean, tests - mean), atol=1e-5)


def test_metrics_calibration_and_the_plot():
    scores, target = trials(0)
    false_accepts, hits, _ = roc_curve(target, scores)
    figures = rkhs_dask.evaluate(scores, target.astype(int))
    assert figures["min_dcf"] == pytest.approx(np.min(1 - hits + 9.9 * false_accepts), abs=1e-6)
    assert rkhs_dask.calibrate(5 * scores + 3, target)([-2, 3, 8]) == pytest.approx([-2, 0, 2], abs=0.15)
    axes = Figure().subplots()
    assert rkhs_dask.plot_det(scores, target, axes, label="one") is axes
    assert "one" in [line.get_label() for line in axes.lines]
    for labels, cause in ((target[1:], "labels for"), (target * 2, "not a label"), (target * 0, "target")):
        with pytest.raises(UserError, match=cause):
            rkhs_dask.evaluate(scores, labels)


def test_score_files_are_fused_whatever_their_order(project):
    names = [(f"m{n % 100}", f"t{n // 100}") for n in range(20_000)]
    scores, target = trials(0)
    second = np.random.default_rng(1).normal(size=len(scores)) + 2 * target - 1
    project.write("key", [(*pair, int(own)) for pair, own in zip(names, target, strict=True)])
    project.write("a", [(*pair, own) for pair, own in zip(names, scores, strict=True)])
    project.write("b", [(*pair, 10 * own) for pair, own in zip(names, second, strict=True)][::-1])
    project.write("utt2dur", [(f"{side}{n}", 3 + n % 7) for side in "mt" for n in range(200)])
    words = "calibrate key --train a --train b --apply a --apply b --durations utt2dur --output llr"
    assert project.command(*words.split()).returncode == 0
    llrs, expected = np.array([float(row[2]) for row in project.table("llr")]), 2 * (scores + second)
    assert np.abs(llrs - expected)[np.abs(expected) < 4].mean() < 0.15
    assert "exists already" in project.command(*words.split()).stderr
