import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from rkhs_dask import Archive, UserError, Verifier
from rkhs_dask.backends.svm import Svm
from rkhs_dask.cli.main import app
from rkhs_dask.config.presets import PRESETS
from rkhs_dask.storage.model_file import ModelFile
from tests.project import EVAL, SMALL, Project, assert_same


def verified(project, verifier, name="dev"):
    tests = project.audio(f"{name}_test")
    return {
        (model, test): verifier.verify(model, tests[test])
        for model, test, _ in project.table(f"{name}_trials")
    }


def enrol_all(project, verifier, name="dev", genders=True):
    known = dict(project.table(f"{name}_enroll/spk2gender")) if genders else {}
    audio, owners = project.audio(f"{name}_enroll"), project.table(f"{name}_enroll/utt2spk")
    for model in {model for _, model in owners}:
        verifier.enroll(model, *(audio[r] for r, owner in owners if owner == model), gender=known.get(model))


@pytest.mark.parametrize("preset", PRESETS)
def test_scores_equal_the_batch_runs_with_nothing_but_the_file(project, client, tmp_path, preset):
    project.configure_preset(preset)
    extra = project.table("dev_test/wav.scp")[0]
    project.write("dev_enroll/wav.scp", [*project.table("dev_enroll/wav.scp"), extra])
    project.write("dev_enroll/utt2spk", [*project.table("dev_enroll/utt2spk"), [extra[0], "dev0000"]])
    project.run(client)
    project.experiment().export("s", tmp_path / "model", client, quiet=True)
    expected = project.scores("s")
    shutil.rmtree(project.work)
    verifier = Verifier(tmp_path / "model")
    enrol_all(project, verifier)
    assert_same(
        {pair: decision.score for pair, decision in verified(project, verifier).items()}, expected, 1e-4, 5e-6
    )


def test_svms_on_a_rounded_background_score_as_their_model_file_does(project, client, tmp_path, monkeypatch):
    project.configure(SMALL + 'norm = "s"')
    project.run(client)
    exact = project.scores()
    monkeypatch.setattr(Svm, "exact_limit", 2)
    shutil.rmtree(project.work)
    project.run(client)
    rounded = project.scores()
    assert 1e-5 < np.abs(np.subtract([*rounded.values()], [*exact.values()])).mean() < 0.05
    project.experiment().export("paper", tmp_path / "model", client, quiet=True)
    enrol_all(project, verifier := Verifier(tmp_path / "model"))
    assert_same({pair: one.score for pair, one in verified(project, verifier).items()}, rounded, 1e-4, 5e-6)


@pytest.mark.extended
def test_a_fusion_keeps_its_ratios_and_decisions_and_gender_comes_from_the_voice(project, client, tmp_path):
    project.configure(EVAL + SMALL + '[systems.default]\n[fusions.both]\nsystems = ["paper", "default"]')
    metrics = project.run(client)["both"]["eval"]
    project.experiment().export("both", tmp_path / "model", client, quiet=True)
    verifier = Verifier(tmp_path / "model")
    enrol_all(project, verifier, "eval", genders=False)
    decisions = verified(project, verifier, "eval")
    assert_same(
        {pair: decision.score for pair, decision in decisions.items()}, project.scores("both", "eval"), 1e-4
    )
    llrs = project.scores("both", "eval", "llr")
    assert_same({pair: decision.llr for pair, decision in decisions.items()}, llrs, 1e-3)
    accepted = np.array([decision.accept for decision in decisions.values()])
    target = np.array([label == "target" for *_, label in project.table("eval_trials")])
    assert metrics["act_dcf"] == pytest.approx((~accepted[target]).mean() + 9.9 * accepted[~target].mean())


@pytest.fixture(scope="module")
def exported(voices, client, tmp_path_factory):
    project = Project(shutil.copytree(voices, tmp_path_factory.mktemp("exported") / "corpus"))
    project.configure("")
    project.experiment().export("default", project.folder / "model", client, quiet=True)
    return project


def test_stored_vectors_are_not_taken_for_a_models_audio(exported, tmp_path):
    np.save(tmp_path / "v.npy", np.eye(2))
    with pytest.raises(UserError, match="name the audio as the source"):
        Archive(tmp_path / "v.npy", model=exported.folder / "model", work=tmp_path).group()


@pytest.fixture
def model(exported, tmp_path):
    return shutil.copy(exported.folder / "model", tmp_path / "a ?model")


@pytest.fixture
def takes(exported):
    return list(exported.audio("dev_test").values())


def test_the_commands_enrol_verify_and_identify(exported, model, takes):
    assert exported.command("enroll", model, "../José", takes[0]).returncode == 0
    Verifier(model).enroll("other", takes[-1])
    one = json.loads(exported.command("verify", model, "../José", takes[0], "--json").stdout)
    ranked = json.loads(exported.command("identify", model, takes[0], "--json").stdout)
    assert [(row["name"], row["accept"]) for row in ranked] == [("../José", True), ("other", False)]
    assert one.pop("segments") == ranked[0].pop("segments")
    assert one == pytest.approx(ranked[0], abs=1e-4)
    unknown = exported.command("verify", model, "othre", takes[0])
    assert (unknown.returncode, unknown.stderr.count("\n")) == (1, 1)
    assert "did you mean 'other'" in unknown.stderr
    assert "NAME before" in exported.command("enroll", model, *takes[:2]).stderr
    assert exported.command("speakers", model, "--remove", "other").stdout == "../José\n"


def test_a_name_is_enrolled_once_even_in_a_race_and_replaced_only_on_request(model, takes):
    verifier = Verifier(model)
    with ThreadPoolExecutor(4) as pool:
        attempts = [pool.submit(Verifier(model).enroll, "a", take) for take in takes[:4]]
    assert sorted(isinstance(attempt.exception(), UserError) for attempt in attempts) == [
        False,
        True,
        True,
        True,
    ]
    before = verifier.identify(takes[-1])[0].score
    Verifier(model).enroll("a", takes[-1], replace=True)
    assert verifier.identify(takes[-1])[0].score > before
    verifier.remove("a")
    assert verifier.names == []


def test_samples_score_as_their_file_does(model, takes):
    verifier = Verifier(model)
    verifier.enroll("a", soundfile.read(takes[0], dtype="int16"))
    assert verifier.verify("a", soundfile.read(takes[1])) == verifier.verify("a", takes[1])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda x: x[4000:7500], "too little speech"),
        (np.zeros_like, "silence"),
        (lambda x: x * np.nan, "NaN"),
    ],
)
def test_a_recording_without_enough_speech_gets_no_decision_and_enrols_nobody(model, takes, change, cause):
    verifier, bad = Verifier(model), (change(soundfile.read(takes[0])[0]), 8000)
    verifier.enroll("a", takes[0])
    with pytest.raises(UserError, match=cause):
        verifier.verify("a", bad)
    with pytest.raises(UserError, match=cause):
        verifier.enroll("b", bad)
    assert verifier.names == ["a"]


def test_damaged_foreign_and_newer_files_are_refused_and_none_is_overwritten(exported, client, model, takes):
    content = bytearray(model.read_bytes())
    with pytest.raises(UserError, match="exists already"):
        exported.experiment().export("default", model, client, quiet=True)
    with sqlite3.connect(model) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(UserError, match="newer"):
        Verifier(model)
    flipped = content.copy()
    flipped[len(content) // 2 + 100] ^= 1
    for spoiled in (flipped, content[: len(content) // 2], takes[0].read_bytes(), b""):
        model.write_bytes(spoiled)
        with pytest.raises(UserError, match="model"):
            verifier = Verifier(model)
            verifier.enroll("a", takes[0])
            verifier.verify("a", takes[0])


def test_an_enrolment_is_judged_by_its_total_speech(model, takes, caplog):
    verifier, samples = Verifier(model), soundfile.read(takes[0])[0]
    pieces = [(samples[start : start + 3600], 8000) for start in range(0, 18_000, 3600)]
    verifier.enroll("a", *pieces, (samples[4000:4800], 8000))
    assert "enrolling without the samples: too little speech" in caplog.text
    assert verifier.verify("a", takes[0]).score > verifier.verify("a", takes[-1]).score
    with pytest.raises(UserError, match="silence"):
        verifier.enroll("b", takes[0], (0 * samples, 8000))


def test_a_verifier_follows_its_file_when_that_is_replaced(exported, client, model, takes, tmp_path):
    verifier, other = Verifier(model), tmp_path / "other"
    verifier.enroll("a", takes[0])
    verifier.verify("a", takes[1])
    exported.experiment({"systems.default.seed": 1}).export("default", other, client, quiet=True)
    fresh = Verifier(shutil.copy(other, tmp_path / "fresh"))
    other.replace(model)
    assert verifier.names == []
    for each in (verifier, fresh):
        each.enroll("b", takes[0])
    assert (
        verifier.verify("b", takes[1]) == Verifier(model).verify("b", takes[1]) == fresh.verify("b", takes[1])
    )


def test_identify_accepts_one_name_at_most_and_says_when_it_is_nobody(exported, model, takes):
    Verifier(model).enroll("a", takes[0])
    assert exported.command("identify", model, takes[0]).stdout.endswith("Answer: a\n")
    assert exported.command("identify", model, takes[-1]).stdout.endswith("Answer: none of these\n")
    Verifier(model).enroll("twin", takes[0])
    both = exported.command("identify", model, takes[0])
    assert (both.returncode, both.stdout.count("about as like")) == (1, 2)


def test_a_false_accept_rate_sets_the_threshold_as_far_as_the_data_reaches(exported, model, takes):
    verifier = Verifier(model)
    verifier.enroll("a", takes[0])
    counts = [sum(verifier.verify("a", t, false_accept=r).accept for t in takes) for r in (0.9, 0.3, 0.01)]
    assert counts[0] > counts[1] > counts[2] > 0
    assert "too few trials" in verifier.verify("a", takes[0], false_accept=1e-9).undecided
    result = exported.command("verify", model, "a", takes[0], "--false-accept", "5")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)


@pytest.mark.parametrize("preset", ["default", "rkhs"])
def test_a_background_speaker_is_recognised_on_their_own_recording(project, client, tmp_path, preset):
    project.configure(f'[systems.s]\npreset = "{preset}"\nrepresenters = 64')
    project.experiment().export("s", tmp_path / "model", client, quiet=True)
    verifier = Verifier(tmp_path / "model")
    for name, path in list(project.audio("background").items())[::7]:
        verifier.enroll(name, path)
        assert verifier.verify(name, path).llr > 1.5


def test_no_flipped_bit_in_the_description_gives_a_traceback(model, takes):
    content = model.read_bytes()
    with sqlite3.connect(model) as database:
        ((text, digest),) = database.execute("SELECT content, digest FROM description")
    starts = [content.index(part) for part in (text[:40], digest.encode(), b"CREATE TABLE description")]
    for start, step, bit in product(starts, range(-6, 30, 3), (1, 128)):
        spoiled = bytearray(content)
        spoiled[start + step] ^= bit
        model.write_bytes(spoiled)
        with suppress(UserError):
            assert Verifier(model).names == []


def test_identify_reads_only_new_speakers_and_forgets_removed_ones(model, takes, monkeypatch):
    verifier, other, read, speakers = Verifier(model), Verifier(model), [], ModelFile.speakers
    for name, take in zip("bcd", takes, strict=False):
        other.enroll(name, take)
    monkeypatch.setattr(
        ModelFile, "speakers", lambda file, names: read.extend(names) or speakers(file, names)
    )
    assert verifier.identify(takes[0]) == verifier.identify(takes[0])
    other.remove("c")
    other.enroll("a", takes[-1])
    scores = {decision.name: decision.score for decision in verifier.identify(takes[0])}
    assert read == [*"bcd", "a"]
    assert scores == pytest.approx({name: other.verify(name, takes[0]).score for name in "abd"}, abs=1e-4)


def test_identify_remarks_on_a_speaker_who_is_alike_but_not_named(model, takes, monkeypatch):
    Verifier(model).enroll("a", takes[0])
    (found,) = Verifier(model).identify(takes[0])
    for llr, remarks in [(1.0, 1), (-1.0, 0)]:
        monkeypatch.setattr(
            Verifier, "identify", lambda *_, llr=llr, **__: [replace(found, accept=False, llr=llr)]
        )
        output = CliRunner().invoke(app, ["identify", str(model), str(takes[0])]).stdout
        assert output.count("a is alike") == remarks and output.endswith("Answer: none of these\n")
