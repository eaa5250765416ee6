import json
import subprocess
import sys

import numpy as np
import pytest
import typer
from sklearn.metrics import roc_curve
from typer.testing import CliRunner

from rkhs_dask.cli.commands.evaluate import evaluate
from rkhs_dask.errors import UserError
from tests.evaluation.primary_cost import primary_costs
from tests.evaluation.simulated import draw_scores, full_key, speakers_of

KEY = full_key(12, tests=4)
TARGET = KEY.trials.target
SCORES = draw_scores(KEY).astype(float)
MODELS, TESTS = (np.array(side.names)[side.codes] for side in (KEY.trials.model, KEY.trials.test))
ROOMS = np.where(KEY.trials.test.codes % 2, "[red]hall", "office")


def write(name, *columns):
    np.savetxt(name, np.column_stack(columns), "%s")


def run(*arguments):
    app = typer.Typer()
    app.command()(evaluate)
    result = CliRunner().invoke(app, arguments, catch_exceptions=False, env={"COLUMNS": "80"})
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


def min_cost(chosen, weight=9.9):
    p_fa, hits, _ = roc_curve(TARGET[chosen], SCORES[chosen])
    return pytest.approx(np.min(1 - hits + weight * p_fa))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("scores", MODELS[::-1], TESTS[::-1], SCORES[::-1])
    write("key", MODELS, TESTS, np.where(TARGET, "target", "nontarget"))
    write("utt2spk", KEY.trials.test.names, [f"s{name.split('-')[0]}" for name in KEY.trials.test.names])
    write("spk2gender", [f"s{i}" for i in range(12)], list("mf" * 6))


def test_operating_point_and_threshold():
    figures = run("scores", "key", "--json", "--p-target", "0.05", "--c-miss", "1", "--threshold", "1.5")
    assert figures["trials"] == len(SCORES) and figures["target_speakers"] == 12
    assert figures["min_dcf"] == min_cost(..., 19)
    assert figures["act_dcf"] == pytest.approx(
        np.mean(SCORES[TARGET] < 1.5) + 19 * np.mean(SCORES[~TARGET] >= 1.5)
    )


def test_named_columns_and_conditions():
    write("odd_key", ROOMS, TESTS, TARGET * 1, MODELS)
    write("odd_scores", SCORES, TESTS, ROOMS, MODELS)
    arguments = [
        "odd_scores",
        "odd_key",
        "--key-columns",
        "room,test,label,model",
        "--score-columns",
        "score,test,-,model",
    ]
    assert run(*arguments, "--json")["by"]["room"]["office"]["min_dcf"] == min_cost(ROOMS == "office")
    shown = run(*arguments)
    assert "room = [red]hall" in shown and "taken as log-likelihood ratios" in shown


def test_models_take_the_gender_of_their_targets():
    figures = run("scores", "key", "--json", "--utt2spk", "utt2spk", "--spk2gender", "spk2gender")
    assert figures["by"]["gender"]["f"]["min_dcf"] == min_cost(speakers_of(KEY.trials.model) % 2 == 1)


def test_paired_test_against_a_worse_system():
    write("worse", MODELS, TESTS, SCORES - 2 * TARGET)
    found = run("scores", "key", "--json", "--against", "worse")["comparison"]["figures"]["eer"]
    assert found["interval"][1] < 0 and found["p_value"] < 0.01
    assert "better" in run("scores", "key", "--against", "worse")


def test_a_key_of_one_class_says_why_there_are_no_figures():
    write("targets", MODELS[TARGET], TESTS[TARGET], ["target"] * TARGET.sum())
    assert "no nontarget trials" in run("scores", "targets")
    assert run("scores", "targets", "--json")["eer"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--utt2spk", "spk2gender"], "spk2gender: names none of the key's models or tests"),
        (["--spk2gender", "spk2gender"], "link them to its speakers with `utt2spk=`"),
        (["--utt2spk", "utt2spk", "--utt2spk", "other"], "other:1: '0-t0' already belongs to 's0'"),
        (["--threshold", "nan"], "finite"),
        (["--c-miss", "1", "--c-miss", "2"], "--c-miss takes one value, and was given 1.0 and 2.0"),
        (["--c-miss", "0"], "positive"),
        (["--c-fa", "1", "--c-fa", "2"], "--c-fa takes one"),
        (["--threshold", "0", "--threshold", "2"], "--threshold takes one"),
        (["--against", "scores", "--against", "other"], "--against takes one"),
        (["--spk2gender", "spk2gender", "--spk2gender", "other"], "--spk2gender takes one"),
        (["--key-columns", "a", "--key-columns", "b"], "--key-columns takes one"),
        (["--score-columns", "a", "--score-columns", "b"], "--score-columns takes one"),
        (["--flip-against"], "needs --against"),
    ],
)
def test_mistakes_are_named(options, message):
    write("other", ["0-t0"], ["s1"])
    with pytest.raises(UserError, match=message):
        run("scores", "key", *options)


def test_the_error_rates_at_the_threshold_are_stated():
    p_miss, p_fa = np.mean(SCORES[TARGET] < 1.5), np.mean(SCORES[~TARGET] >= 1.5)
    figures = run("scores", "key", "--json", "--threshold", "1.5")
    assert (figures["p_miss"], figures["p_fa"]) == pytest.approx((p_miss, p_fa))
    assert figures["intervals"]["p_fa"][0] < p_fa < figures["intervals"]["p_fa"][1]
    shown = " ".join(run("scores", "key", "--threshold", "1.5").split())
    assert f"miss % {100 * p_miss:.2f}" in shown and f"false accept % {100 * p_fa:.3f}" in shown


def test_several_priors_give_the_mean_costs():
    common = ["scores", "key", "--c-miss", "1", "--utt2spk", "utt2spk", "--spk2gender", "spk2gender"]
    each = [run(*common, "--json", "--p-target", prior) for prior in ("0.2", "0.05")]
    common += ["--p-target", "0.2", "--p-target", "0.05"]
    both = run(*common, "--json", "--against", "scores")
    for name in ("min_dcf", "act_dcf"):
        assert both[name] == pytest.approx(np.mean([one[name] for one in each]))
        women = [one["by"]["gender"]["f"][name] for one in each]
        assert both["by"]["gender"]["f"][name] == pytest.approx(np.mean(women))
        assert both["intervals"][name][0] < both[name] < both["intervals"][name][1]
    assert [own["p_fa"] for own in both["priors"]] == [one["p_fa"] for one in each]
    shown = " ".join(run(*common).split())
    assert "P_target = 0.2 and 0.05" in shown and f"miss % at 0.05 {100 * each[1]['p_miss']:.2f}" in shown


def test_distances_are_noticed_and_can_be_flipped():
    write("distances", MODELS, TESTS, 10 - SCORES)
    shown = " ".join(run("distances", "key").split())
    assert "the sign of distances looks reversed" in shown and "--flip-sign" in shown
    right = run("scores", "key", "--json", "--threshold", "1.5")
    flipped = run("distances", "key", "--json", "--flip-sign", "--threshold", "8.5")
    for name in ("eer", "min_dcf", "act_dcf"):
        assert flipped[name] == pytest.approx(right[name])
        assert flipped["thresholds"][name] == pytest.approx(10 - right["thresholds"][name])
    assert right["notes"] == flipped["notes"] == []

    compared = ["scores", "key", "--json", "--against", "distances"]
    assert "--flip-against" in run(*compared)["notes"][0]
    assert run(*compared, "--flip-against")["comparison"]["figures"]["eer"]["difference"] == 0


def test_the_command_imports_neither_scikit_learn_nor_matplotlib():
    command = [sys.executable, "-X", "importtime", "-m", "rkhs_dask", "evaluate", "scores", "key"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "scipy" in imports and "sklearn" not in imports and "matplotlib" not in imports


LABELS = np.where(TARGET, "target", "nontarget")
ONE_FILE = {
    "WeSpeaker": ("", [MODELS, TESTS, SCORES, LABELS]),
    "SpeechBrain": ("", [MODELS, TESTS, TARGET.astype(int), SCORES]),
    "label first": ("", [TARGET.astype(int), MODELS, TESTS, SCORES]),
    "Kaldi's compute-eer": ("", [SCORES, LABELS]),
    "no ids": ("", [TARGET.astype(int), SCORES]),
    "header": ("Label Score\n", [TARGET.astype(int), SCORES]),
    "own header": ("ref_file com_file sc lab\n", [MODELS, TESTS, SCORES, TARGET.astype(int)]),
    "own header under a title": ("Run 3\nenr tst sc lab\n", [MODELS, TESTS, SCORES, LABELS]),
}


@pytest.mark.parametrize("layout", ONE_FILE)
def test_one_file_with_scores_and_labels(tmp_path, layout):
    header, columns = ONE_FILE[layout]
    write("one", *columns)
    (tmp_path / "one").write_text(header + (tmp_path / "one").read_text())
    found = run("one", "--json")
    assert (found["trials"], found["min_dcf"]) == (len(SCORES), min_cost(slice(None)))
    assert bool(found["intervals"]) == (len(columns) == 4)
    if layout == "own header":
        assert run("one", "--json", "--score-columns", "model,test,score,label") == found


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("1 x 0.5\n1 y 0.1\n", "no column of labels"),
        ("a x 1 0\na y 0 1\n", "cannot tell which"),
        ("ann x 0.5 targt\nbob y 0.1 target\nbob z 0.2 nontarget\n", "one:1: 'targt' is not a label"),
    ],
)
def test_one_file_that_cannot_be_used(tmp_path, content, cause):
    (tmp_path / "one").write_text(content)
    with pytest.raises(UserError, match=cause):
        run("one")


def test_partitions_and_a_false_accept_rate(tmp_path):
    halls = np.where(KEY.trials.test.codes % 5, "office", "hall")
    write(
        "one",
        *(
            np.r_[[name], own]
            for name, own in zip(
                ("model", "test", "score", "label", "Room"),
                (MODELS, TESTS, SCORES, LABELS, halls),
                strict=True,
            )
        ),
    )
    options = ["one", "--p-target", "0.01", "--p-target", "0.05", "--c-miss", "1", "--false-accept", "0.01"]
    found = run(*options, "--partition", "room", "--json")
    expected = primary_costs(SCORES, SCORES, TARGET, halls, [0.01, 0.05])
    assert (found["min_dcf"], found["act_dcf"]) == pytest.approx(expected)
    printed = run(*options, "--partition", "room")
    assert "equalised over room" in printed and "miss % at 1% false accepts" in printed
    with pytest.raises(UserError, match="did you mean 'Room'"):
        run(*options, "--partition", "Roon")


@pytest.mark.parametrize(
    "arguments",
    [["wespeaker.score"], ["kaldi.eer"], ["own-header.csv"], ["distances", "key", "--flip-sign"]],
)
def test_files_of_other_tools(shared, monkeypatch, arguments):
    monkeypatch.chdir(shared / "failing" / "scores")
    scores, labels = np.loadtxt("kaldi.eer", str).T
    p_fa, hits, _ = roc_curve(labels == "target", scores.astype(float))
    expected = np.interp(0, p_fa + hits - 1, p_fa)
    assert run(*arguments, "--json")["eer"] == pytest.approx(expected, abs=2e-4)  # one file lacks a trial
