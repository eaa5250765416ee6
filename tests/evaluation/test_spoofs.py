"""Spoof trials, in the layouts of ASVspoof's files."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_curve

import rkhs_dask
from rkhs_dask import Experiment, UserError
from rkhs_dask.report import page
from tests.evaluation.test_evaluate_command import run, write

RNG = np.random.default_rng(0)
LABELS = np.repeat(["spoof", "target", "nontarget"], [300, 60, 90])
ATTACKS = np.where(LABELS == "spoof", np.resize(["A07", "A08"], len(LABELS)), "bonafide")
SOURCES = np.where(LABELS == "spoof", "spoof", "bonafide")
SCORES = RNG.normal(size=len(LABELS)) + 3 * (LABELS == "target") + 2 * (ATTACKS == "A07")
MODELS, TESTS = (
    [f"{side}{row % count}" for row in range(len(LABELS))] for side, count in (("m", 9), ("t", 999))
)
IS_SPOOF = LABELS == "spoof"


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def compute_eer(targets, others):
    p_fa, hits, _ = roc_curve(np.arange(len(targets) + len(others)) < len(targets), np.r_[targets, others])
    return pytest.approx(np.interp(0, p_fa - (1 - hits), p_fa))


@pytest.mark.parametrize(
    ("score_columns", "key_columns"),
    [
        ((ATTACKS, LABELS, SCORES), None),
        ((MODELS, TESTS, ATTACKS, LABELS, SCORES), None),
        ((MODELS, TESTS, SCORES), (MODELS, TESTS, LABELS)),
        ((MODELS, TESTS, SCORES), (LABELS, MODELS, TESTS)),
        ((MODELS, TESTS, SCORES), (MODELS, TESTS, SOURCES, LABELS)),
        ((MODELS, TESTS, SCORES), (MODELS, TESTS, ["alaw"] * 450, ATTACKS, LABELS, ["eval"] * 450)),
        ((MODELS, TESTS, ATTACKS, LABELS, SCORES), (MODELS, TESTS, ATTACKS, LABELS)),
    ],
)
@pytest.mark.parametrize("order", [np.arange(450), np.arange(450)[::-1], RNG.permutation(450)], ids="frs")
def test_spoofs_are_measured_apart(score_columns, key_columns, order):
    write("scores", *(np.array(column)[order] for column in score_columns))
    if key_columns:
        write("key", *(np.array(column)[order] for column in key_columns))
    metrics = rkhs_dask.evaluate("scores", key_columns and Path("key"), threshold=1.5)
    assert (metrics["trials"], metrics["spoof"]["trials"]) == (150, 300)
    assert metrics["eer"] == compute_eer(SCORES[LABELS == "target"], SCORES[LABELS == "nontarget"])
    assert metrics["spoof"]["eer"] == compute_eer(SCORES[LABELS == "target"], SCORES[IS_SPOOF])
    assert metrics["spoof"]["p_accept"] == np.mean(SCORES[IS_SPOOF] >= 1.5)


def test_each_attack_has_its_figures_also_with_a_flipped_sign():
    write("scores", ATTACKS, LABELS, -SCORES)
    options = "scores", "--flip-sign", "--threshold", "-1.5", "--score-columns", "attack,label,score"
    metrics, is_a07 = run(*options, "--json"), ATTACKS == "A07"
    assert metrics["spoof"]["by"]["attack"]["A07"] == {
        "trials": 150,
        "unscored": 0,
        "p_accept": np.mean(SCORES[is_a07] >= 1.5),
        "eer": compute_eer(SCORES[LABELS == "target"], SCORES[is_a07]),
    }
    assert not metrics["by"] and "attack = A08" in run(*options)


def test_calls_on_arrays_leave_spoofs_out():
    expected = rkhs_dask.evaluate(SCORES[~IS_SPOOF], LABELS[~IS_SPOOF])
    metrics = rkhs_dask.evaluate(SCORES, LABELS)
    assert metrics.pop("spoof")["trials"] == 300 and metrics == expected
    to_llr = rkhs_dask.calibrate(SCORES[~IS_SPOOF], LABELS[~IS_SPOOF])
    np.testing.assert_array_equal(rkhs_dask.calibrate(SCORES, LABELS)(SCORES), to_llr(SCORES))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("missing",), "missing"),
        (("scores", LABELS), "must be a path or None"),
        ((SCORES, "key"), "must be one too"),
        ((["a.txt", "b.txt"], [0, 1]), "array of numbers"),
        ((".", "."), "evaluate_diarization"),
        (("scores",), "only spoof trials"),
    ],
)
def test_python_errors_name_the_cause(arguments, cause):
    write("scores", ATTACKS[IS_SPOOF], LABELS[IS_SPOOF], SCORES[IS_SPOOF])
    with pytest.raises(UserError, match=cause):
        rkhs_dask.evaluate(*arguments)


def test_a_run_scores_spoofs_and_learns_nothing_from_them(client, monkeypatch):
    monkeypatch.setattr(page, "render", lambda chart, salt: ("", b""))
    rng = np.random.default_rng(1)
    voices = rng.normal(size=(10, 16))
    enroll = {f"m{index}": [voice + rng.normal(size=16)] for index, voice in enumerate(voices)}
    test = {f"t{index}": voices[index % 10] + rng.normal(size=16) for index in range(60)}
    trials = [
        (f"m{a}", f"t{b}", "target" if a == b % 10 else "nontarget") for a in range(10) for b in range(40)
    ]
    spoofs = [(f"m{b % 10}", f"t{b}", "spoof") for b in range(40, 60)]
    config = {
        "systems": {"a": {"scorer": "cosine"}, "b": {"scorer": "cosine"}},
        "fusions": {"f": {"systems": ["a", "b"]}},
    }

    def run_trials(rows):
        return Experiment.from_memory({}, config, enroll=enroll, test=test, trials=rows).run(
            client, quiet=True
        )

    expected, rows = run_trials(trials), trials[:7] + spoofs + trials[7:]
    for system, sets in run_trials(rows).items():
        spoof = sets["dev"].pop("spoof")
        for name in ("trials", "eer", "act_dcf", "cllr"):
            assert sets["dev"][name] == pytest.approx(expected[system]["dev"][name], abs=1e-4)
        lines, llrs = (np.loadtxt(f"work/results/{system}/dev.{kind}", str) for kind in ("scores", "llr"))
        assert lines[:, :2].tolist() == [list(row[:2]) for row in rows]
        scores, labels = lines[:, 2].astype(float), np.array(rows)[:, 2]
        assert spoof["eer"] == compute_eer(scores[labels == "target"], scores[labels == "spoof"])
        assert spoof["p_accept"] == np.mean(llrs[labels == "spoof", 2].astype(float) >= np.log(9.9)) > 0
    assert "SPF-EER" in Path("work/results/report.html").read_text()
