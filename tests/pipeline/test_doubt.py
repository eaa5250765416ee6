"""What a batch run does with recordings and trials that it cannot use or decide."""

import json

import numpy as np
import pytest
import soundfile

from rkhs_dask import UserError
from tests.project import EVAL, SMALL


def test_trials_outside_the_calibration_keep_their_scores_and_are_counted(project, client):
    project.configure(EVAL + SMALL)
    for path in [*project.audio("eval_enroll").values(), *project.audio("eval_test").values()]:
        soundfile.write(path, np.tile(soundfile.read(path)[0], 15), 8000)
    figures = project.run(client)["paper"]
    assert (figures["dev"]["undecided"], figures["eval"]["undecided"]) == (0, 36)
    assert (figures["eval"]["p_fa"], figures["eval"]["cllr"]) == (0, pytest.approx(1))
    assert set(project.scores("paper", "eval", "llr").values()) == {0}
    assert len(set(project.scores("paper", "eval").values())) == 36
    assert (
        "trials get no decision, because both sides are far longer"
        in (project.results / "report.html").read_text()
    )


def test_a_model_is_enrolled_from_the_rest_of_its_recordings(project, client, caplog):
    project.run(client)
    expected = project.scores()
    samples = soundfile.read(project.audio("dev_enroll")["dev0000-000"])[0]
    soundfile.write(project.folder / "short.wav", samples[4000:4800], 8000)
    project.write("dev_enroll/wav.scp", [*project.table("dev_enroll/wav.scp"), ["short", "../short.wav"]])
    project.write("dev_enroll/utt2spk", [*project.table("dev_enroll/utt2spk"), ["short", "dev0000"]])
    project.run(client, skip_bad=True)
    assert project.scores() == pytest.approx(expected, abs=1e-5)
    assert "enrolling dev0000 from 1 of its 2 recordings" in caplog.text
    assert [(r["id"], r["trials"]) for r in json.loads((project.results / "skipped.json").read_text())] == [
        ("short", 0)
    ]


def test_skipped_recordings_are_listed_for_the_systems_that_skip_them(project, client):
    project.configure(SMALL + SMALL.replace("paper", "strict") + "min_speech = 1")
    name, path = next(iter(project.audio("dev_test").items()))
    soundfile.write(path, soundfile.read(path)[0][:6000], 8000)
    metrics = project.run(client, skip_bad=True)
    (listed,) = json.loads((project.results / "skipped.json").read_text())
    assert (listed["id"], listed["systems"], listed["trials"]) == (name, ["strict"], 3)
    assert [metrics[system]["dev"]["unscored"] for system in ("paper", "strict")] == [0, 3]
    assert [llr for pair, llr in project.scores("strict", kind="llr").items() if pair[1] == name] == [0] * 3


def test_one_matrix_among_embeddings_is_a_bad_recording(project, client):
    rng = np.random.default_rng(0)
    for part in ("background", "dev_enroll", "dev_test"):
        names = list(project.audio(part))
        (project.folder / part / "wav.scp").unlink()
        project.write(f"{part}/feats.scp", [(name, f"{name}.npy") for name in names])
        for name in names:
            np.save(project.folder / part / f"{name}.npy", rng.normal(size=8))
    project.configure("")
    project.run(client)
    expected = project.scores("default")
    np.save(project.folder / part / f"{name}.npy", rng.normal(size=(2, 8)))
    assert "2 rows, where the others are embeddings" in project.experiment().validate()[0]
    with pytest.raises(UserError, match=f"{name}: .*2 rows"):
        project.run(client)
    project.run(client, skip_bad=True)
    others = {pair: score for pair, score in project.scores("default").items() if pair[1] != name}
    assert others == pytest.approx({pair: expected[pair] for pair in others}, abs=1e-4)
