"""What is computed again, what is kept, and what the work folder says about it."""

import json
import re
import shutil

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from rkhs_dask import UserError
from rkhs_dask.cli.main import app
from rkhs_dask.pipeline import sharding
from tests.project import SMALL, assert_same


@pytest.fixture
def done(project, client, monkeypatch):
    monkeypatch.setattr(sharding, "SHARD_SECONDS", 30)
    project.run(client)
    return project


def test_a_second_run_computes_nothing_and_needs_no_cluster(done):
    entries, scores = done.entries(), done.scores()
    nowhere = {"cluster.scheduler": "tcp://127.0.0.1:1"}
    assert done.run(None, nowhere)["paper"]["dev"]["trials"] == len(scores)
    shutil.rmtree(done.results)
    done.run(None, nowhere)
    assert (done.entries(), done.scores()) == (entries, scores)


@pytest.mark.parametrize(
    ("change", "stages"),
    [
        ({"norm": "t"}, "cohort norm"),
        ({"svm_c": 0.1}, "backend models scores"),
        ({"standardise": False}, "projection backend models scores"),
        ({"degree": 3}, "mapping projection backend models scores"),
        ({"seed": 1}, "representers mapping projection backend models scores"),
        ({"cepstra": 10}, "frames representers mapping projection backend models scores"),
        ({"degree": 7, "components": 3}, ""),
    ],
)
def test_a_setting_recomputes_only_what_depends_on_it(done, client, change, stages):
    entries, scores = done.entries(), done.scores()
    changes = {f"systems.paper.{key}": value for key, value in change.items()}
    planned = {
        stage.name: stage.to_compute for stage in done.experiment(changes).plan().stages if stage.to_compute
    }
    done.run(client, changes)
    computed = done.computed_since(entries)
    for counts in (computed, planned):  # a plan cannot know which copies of dev will hold speech
        counts.pop("trials", None)
    assert computed == planned
    assert planned.keys() == set(stages.split())
    assert (done.scores() == scores) == (not stages)


def test_a_changed_recording_is_decoded_again_and_changes_only_its_trials(done, client):
    done.write("dev_trials", [row[:2] for row in done.table("dev_trials")])  # so that dev has no copies
    done.run(client)
    entries, before = done.entries(), done.scores()
    (name, path), (_, other) = list(done.audio("dev_test").items())[:2]
    soundfile.write(path, soundfile.read(other)[0][100:], 8000)
    done.run(client)
    assert done.computed_since(entries) == {"frames": 1, "mapping": 1, "scores": 1}
    assert all(
        (abs(score - before[pair]) > 1e-5) == (pair[1] == name) for pair, score in done.scores().items()
    )


def test_a_sweep_shares_frames_and_representers(done, client):
    entries = done.entries()
    metrics = done.run(client, {"systems.paper.degree": [3, 7], "systems.paper.standardise": [True, False]})
    computed = done.computed_since(entries)
    assert (len(metrics), computed["frames"], computed["representers"], computed["projection"]) == (
        4,
        0,
        0,
        3,
    )
    assert computed["mapping"] == sum(path.parent.name == "mapping" for path, _ in entries)


@pytest.mark.parametrize(
    "damage", [lambda p: p.unlink(), lambda p: p.write_bytes(p.read_bytes()[:-8] + b"12345678")]
)
def test_damaged_chunks_of_every_stage_are_computed_again(done, client, damage, caplog):
    scores = done.scores()
    for chunk in done.work.glob("stages/*/*/*/c.*"):
        damage(chunk)
    shutil.rmtree(done.results)
    done.run(client)
    assert_same(done.scores(), scores)
    assert set(re.findall(r"stages/(\w+)/\w+ is damaged", caplog.text)) == {
        p.parent.name for p, _ in done.entries()
    }


def test_old_results_never_pass_for_a_new_config_and_users_files_survive(done, client):
    mine = [done.work / name for name in ("notes.txt", "results/paper/notes.txt", "stages/frames/notes.txt")]
    for path in mine:
        path.write_text("mine")
    old = (done.results / "paper/dev.scores").read_text()
    done.configure(SMALL.replace("paper", "renamed") + "seed = 1")
    assert done.experiment().status() == (
        "out of date: the results are of another config or other data",
        None,
    )
    done.run(client)
    done.experiment().clean()
    assert list(json.loads((done.results / "metrics.json").read_text())) == ["renamed"]
    assert not (done.results / "paper/dev.scores").exists()
    assert (done.work / "previous-results/paper/dev.scores").read_text() == old
    assert [path.read_text() for path in mine] == ["mine"] * 3


def test_a_users_file_in_the_way_of_a_result_is_set_aside(project, client, caplog):
    project.results.mkdir(parents=True)
    (project.results / "report.html").write_text("mine")
    project.run(client)
    assert [path.read_text() for path in project.work.glob("set-aside-*/*")] == ["mine"]
    assert "report.html was in the way" in caplog.text


def test_the_cache_may_be_deleted_by_hand(done, client):
    shutil.rmtree(done.work / "stages")
    assert done.experiment().status()[0] == "complete"
    done.run(client, {"systems.paper.degree": [3]})
    assert sorted(path.parent.name for path in done.results.glob("*/dev.scores")) == ["paper-degree=3"]
    assert not list(done.work.glob("set-aside-*"))


def test_clean_shows_and_asks_and_keeps_what_the_config_needs(done, client):
    def command(*words, **options):
        return CliRunner().invoke(app, [words[0], str(done.config), *words[1:]], **options)

    needed = done.entries()
    done.run(client, {"systems.paper.degree": 3})
    everything = done.entries()
    assert "mapping: " in command("clean", input="n\n").output
    assert done.entries() == everything
    assert "Freed" in command("clean", "--yes").output
    assert done.entries() == needed
    assert "out of date" in command("status").output
    done.run(client)
    assert "Status: complete" in command("status").output
    assert re.search(r"representers +1 +1 +0", command("plan").output)


def test_plan_status_and_validate_write_nothing(project):
    experiment = project.experiment()
    assert (experiment.validate(), experiment.status()) == ([], ("not started", None))
    assert all(stage.to_compute == stage.tasks > 0 for stage in experiment.plan().stages)
    assert not project.work.exists()


def spoil(project):
    """One bad recording in each part. Returns their causes by id."""
    (a, first), (b, second), (c, third) = (
        next(iter(project.audio(p).items())) for p in ("background", "dev_enroll", "dev_test")
    )
    first.write_bytes(first.read_bytes()[:5000])
    soundfile.write(second, np.zeros(16_000), 8000)
    third.rename(third.with_suffix(".away"))
    return {a: "truncated", b: "digital silence", c: "no such file"}


def test_bad_recordings_are_all_named_after_the_others_finish_and_no_result_stays(done, client):
    causes = spoil(done)
    with pytest.raises(UserError, match="`skip_bad=True`") as caught:
        done.run(client)
    for name, cause in causes.items():
        assert re.search(rf"wav\.scp:1: {name}: .*{cause}", str(caught.value))
    assert not [path for path in done.results.rglob("*") if path.is_file()]

    entries = done.entries()
    metrics = done.run(client, skip_bad=True)["paper"]["dev"]
    _, model, test = (name.split("-")[0] if n == 1 else name for n, name in enumerate(causes))
    rejected = {pair for pair, score in done.scores().items() if score < -1e6}
    assert rejected == {pair for pair in done.scores() if pair[0] == model or pair[1] == test}
    assert metrics["trials"] == len(done.scores()) == len(done.table("dev_trials"))
    assert done.computed_since(entries)["frames"] == 0
    assert all(name in (done.results / "report.html").read_text() for name in causes)
    assert done.experiment().status()[0] == "complete with skipped recordings"
    written = (done.results / "metrics.json").stat().st_mtime_ns
    done.run(client, skip_bad=True)
    assert (done.results / "metrics.json").stat().st_mtime_ns == written
    with pytest.raises(UserError, match="3 bad recording"):
        done.run(client)


def test_a_command_that_fails_once_is_tried_again(done, client):
    scores, rows = done.scores(), done.table("dev_test/wav.scp")
    flag, path = done.folder / "flags/ready", done.folder / "dev_test" / rows[0][1]
    rows[0][1:] = [f"ls '{flag.parent}' >/dev/null && cat '{path}' |"]
    done.write("dev_test/wav.scp", rows)
    with pytest.raises(UserError, match="No such file or directory"):
        done.run(client, {"data.allow_commands": True})
    done.run(client, {"data.allow_commands": True}, skip_bad=True)
    flag.parent.mkdir()
    done.run(client, {"data.allow_commands": True}, skip_bad=True)
    assert_same(done.scores(), scores)


def test_validate_lists_faults_of_lists_and_audio_together(project):
    causes = spoil(project)
    project.write("dev_trials", [*project.table("dev_trials"), ["dev000", "nobody", "target"]])
    result = CliRunner().invoke(app, ["validate", str(project.config)])
    assert result.exit_code == 1
    assert all(
        word in result.output
        for word in ["truncated", "no such file", "'dev000'", "'nobody'", next(iter(causes))]
    )


def test_too_small_a_background_says_how_much_is_needed_before_any_work(project, client):
    with pytest.raises(UserError, match=r"needs 16,000 \(160 s of speech\)"):
        project.run(client, {"systems.paper.representers": 16_000})
    assert not project.entries()


def test_a_copy_of_a_test_recording_in_the_background_is_an_error(project, client):
    (name, path), (other, original) = (
        next(iter(project.audio(part).items())) for part in ("background", "dev_test")
    )
    soundfile.write(path, *soundfile.read(original, dtype="int16"), format="FLAC")
    with pytest.raises(UserError, match=f"{other} is a copy of {name}"):
        project.run(client)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("filters = 120", "without an FFT bin"),
        ('mapping = "glds"\nglds_degree = 4\ndeltas = 2\ncepstra = 20', "monomials"),
    ],
)
def test_settings_that_cannot_work_are_found_without_a_run(project, settings, cause):
    project.configure(SMALL + settings)
    assert cause in project.experiment().validate()[0]


def test_a_damaged_record_stops_neither_a_plan_nor_a_run(done, client):
    scores = done.scores()
    next(done.work.glob("stages/frames/*.json")).write_text("")
    assert done.experiment().plan().recordings == 54
    shutil.rmtree(done.results)
    done.run(client)
    assert done.scores() == scores


def test_a_test_that_copies_its_models_enrolment_is_warned_of(done, client, caplog):
    assert "own recording" not in caplog.text
    shutil.copy(done.audio("dev_enroll")["dev0000-000"], done.audio("dev_test")["dev0000-001"])
    done.run(client)
    assert "1 trial(s) of dev test a model on its own recording" in caplog.text


def test_prepared_stereo_folders_run_with_a_channel(project, client):
    for name, path in project.audio("background").items():
        (folder := project.folder / "mine" / name.partition("-")[0]).mkdir(parents=True, exist_ok=True)
        samples, rate = soundfile.read(path)
        soundfile.write(folder / f"{name}.aiff", np.c_[np.zeros_like(samples), samples], rate)
    words = [
        "prepare",
        "folders",
        str(folder.parent),
        str(project.folder / "out"),
        "--channel",
        "2",
        "--network",
        "none",
    ]
    assert CliRunner().invoke(app, words).exit_code == 0
    project.config = project.folder / "out/config.toml"
    assert project.run(client)["default"]["dev"]["eer"] < 0.5


def test_clean_keeps_the_cache_of_a_run_that_skipped_a_failed_command(project, client):
    (name, _), *rows = project.table("background/wav.scp")
    project.write("background/wav.scp", [[name, "false |"], *rows])
    project.run(client, changes := {"data.allow_commands": True}, skip_bad=True)
    assert project.experiment(changes).plan().bad == 1
    assert project.experiment(changes).clean() == {}


def test_clean_keeps_a_networks_frames_when_its_record_is_damaged(project, client):
    project.configure_preset("neural")
    project.run(client)
    next(project.work.glob("stages/network/*.json")).write_text("")
    assert project.experiment().clean() == {}
