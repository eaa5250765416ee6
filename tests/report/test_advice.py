"""Following the report's advice, on a list of pairs of embeddings."""

import html
import re
from pathlib import Path

import numpy as np
import pytest

from rkhs_dask import Experiment, UserError
from rkhs_dask.report import page

SPEAKERS = np.repeat(np.arange(12), 8)
NAMES = [f"u{row}" for row in range(len(SPEAKERS))]
TARGET_PAIRS = [(row, row + 1) for row in range(0, len(NAMES), 2)]
SAME_GENDER_PAIRS = [(row, (row + 16) % len(NAMES)) for row in range(len(NAMES))]
CROSS_GENDER_PAIRS = [(row, (row + 8) % len(NAMES)) for row in range(0, len(NAMES), 3)]


@pytest.fixture(autouse=True)
def vectors(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(page, "render", lambda chart, salt: ("", b""))
    rng = np.random.default_rng(0)
    np.save("x.npy", (rng.normal(size=(12, 16))[SPEAKERS] + rng.normal(size=(len(NAMES), 16)))[:, None])
    Path("x.ids").write_text("\n".join(NAMES))
    sets = '[data.dev]\nenroll = "x.npy"\ntest = "x.npy"\ntrials = "trials"\n'
    Path("config.toml").write_text(sets + '[systems.s]\nscorer = "cosine"\n')


def write_trials(pairs, extra_column):
    """Even speakers are male."""
    rows = [
        f"{NAMES[a]} {NAMES[b]} {int(SPEAKERS[a] == SPEAKERS[b])} {'mf'[SPEAKERS[a] % 2]}" for a, b in pairs
    ]
    Path("trials").write_text("\n".join([f"model test label {extra_column}", *rows]))


def write_speakers(path):
    Path(path).write_text(
        "".join(f"{name} s{speaker}\n" for name, speaker in zip(NAMES, SPEAKERS, strict=True))
    )


def run_report(client):
    metrics = Experiment.from_toml("config.toml").run(client, quiet=True)["s"]["dev"]
    return metrics, html.unescape(Path("work/results/report.html").read_text())


def test_the_advised_utt2spk_gives_intervals_and_the_same_scores(client):
    write_trials(TARGET_PAIRS + SAME_GENDER_PAIRS, "gender")
    before, report = run_report(client)
    scores = Path("work/results/s/dev.scores").read_text()
    assert not before["intervals"] and "By gender on dev" in report and "genders" not in report
    write_speakers(re.search(r"for each test to (\S+)\.", report)[1])
    after, report = run_report(client)
    assert after["target_speakers"] == 12 and "eer" in after["intervals"] and "do not show" not in report
    assert Path("work/results/s/dev.scores").read_text() == scores


@pytest.mark.parametrize("source", ["column", "spk2gender"])
def test_cross_gender_trials_are_counted_from_either_source(client, source):
    write_trials(
        TARGET_PAIRS + SAME_GENDER_PAIRS + CROSS_GENDER_PAIRS, "gender" if source == "column" else "room"
    )
    if source == "spk2gender":
        write_speakers("x.utt2spk")
        Path("x.spk2gender").write_text("".join(f"s{speaker} {'mf'[speaker % 2]}\n" for speaker in range(12)))
    _, report = run_report(client)
    assert "25.0% of the impostor trials are across genders" in report and "By gender on dev" in report
    assert ("By room on dev" in report) == (source == "spk2gender")


def test_a_mistyped_model_in_a_list_of_pairs_is_the_only_error():
    write_trials(TARGET_PAIRS + SAME_GENDER_PAIRS, "gender")
    write_speakers("x.utt2spk")
    Path("trials").write_text(Path("trials").read_text() + "\nu1x u2 0 m")
    with pytest.raises(UserError, match=r"^[^\n]*the model 'u1x' is not in [^\n]*'u1'[^\n]*$"):
        Experiment.from_toml("config.toml").run()
