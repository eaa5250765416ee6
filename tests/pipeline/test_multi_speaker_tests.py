"""`multi_speaker_tests`: a test is scored by its best speaker."""

import json

import numpy as np
import pytest
import soundfile

from rkhs_dask import Verifier
from rkhs_dask.calibration.scored import REJECT
from rkhs_dask.diarization.tracks import Track
from rkhs_dask.errors import BadRecording, UserError
from rkhs_dask.networks import source
from rkhs_dask.networks.hub import FetchError
from rkhs_dask.pipeline.diarize import DiarizedSegments
from rkhs_dask.pipeline.experiment import split_tests
from tests.networks.tiny import write_network
from tests.project import DATA, SMALL, Project, assert_same

ENABLED = {"data.multi_speaker_tests": True}
SPLIT_NAME = "pair"


@pytest.fixture
def speech_project(shared, tmp_path):
    """Three speakers, and unlabelled tests: one speaker alone, one in a minority, and a stereo call."""
    project, clips = Project(tmp_path), {}
    for name, prefix in {"a": "116-288045", "b": "1088-134315", "c": "1272-128104"}.items():
        paths = sorted((shared / "speech" / "audio").glob(f"{prefix}-*.wav"))
        clips[name] = [soundfile.read(path)[0] for path in paths[:4]]
    signals = {name: speaker_clips[0] for name, speaker_clips in clips.items()} | {
        "alone": np.concatenate(clips["a"][1:3])[:80_000],
        "minority": np.concatenate([clips["a"][1][:80_000], clips["b"][1][:40_000], clips["a"][2][:80_000]]),
        "call": np.kron(np.eye(2), np.ones((40_000, 1)))
        * np.concatenate([clips["b"][2][:40_000], clips["c"][1][:40_000]])[:, None],
    }
    for name, samples in signals.items():
        soundfile.write(tmp_path / f"{name}.wav", samples, 8000)
    tests = ["minority", "call", "alone"]
    project.write("dev_enroll/wav.scp", [(name, tmp_path / f"{name}.wav") for name in clips])
    project.write("dev_enroll/utt2spk", [(name, name) for name in clips])
    project.write("dev_test/wav.scp", [(name, tmp_path / f"{name}.wav") for name in tests])
    project.write("dev_trials", [(model, test) for model in "cab" for test in tests])
    project.config.write_text(
        DATA.replace('background = "background"\n', "")
        + f'[systems.net]\nnetwork = "{shared}/network/campplus.onnx"\n'
        + f'[diarization]\nsegmentation = "{shared}/network/segmentation.onnx"\n'
    )
    return project


def test_finds_a_minority_speaker_and_keeps_the_scores_of_one_speaker(speech_project, client):
    project, experiment = speech_project, speech_project.experiment(ENABLED)
    assert len(project.experiment().validate()) == 1  # the call needs a channel
    assert experiment.validate() == []
    assert experiment.plan().awaits_diarization
    assert not project.entries()

    experiment.run(client, quiet=True)
    best, plan = project.scores("net"), experiment.plan()
    assert list(best) == list(map(tuple, project.table("dev_trials")))
    assert experiment.status()[0] == "complete"
    assert (plan.recordings, plan.trials, plan.awaits_diarization) == (6, 9, False)
    assert "turns" in [stage.name for stage in plan.stages]
    assert not any(stage.to_compute for stage in plan.stages)
    assert experiment.clean() == {}
    assert min(best["b", "call"], best["c", "call"]) > best["a", "call"] + 0.2

    project.run(client, skip_bad=True)
    whole = project.scores("net")
    assert experiment.status()[0].startswith("out of date")
    assert [best[model, "alone"] for model in "abc"] == [whole[model, "alone"] for model in "abc"]
    assert best["b", "minority"] > max(whole["b", "minority"], best["c", "minority"]) + 0.15

    project.write("dev_test/segments", [(name, name, 0, 9) for name in ("minority", "call", "alone")])
    assert not [key for key in experiment.clean() if key.startswith(("frames", "turns", "mapping"))]


@pytest.fixture
def split_project(project, shared, monkeypatch):
    """The test `pair` joins two tests and silence, and a stub of the diarizer makes a speaker of each."""
    audio = project.audio("dev_test")
    project.parts = [min(audio), max(audio)]
    (first, rate), (second, _) = (soundfile.read(audio[name]) for name in project.parts)
    soundfile.write(project.folder / "pair.wav", np.r_[first, second, np.zeros(rate)], rate)
    times = np.cumsum([0, len(first), len(second), rate]) / rate
    project.tracks = [
        Track(times[None, index : index + 2], times[None, index : index + 2], number=index + 1)
        for index in range(3)
    ]
    project.error = None

    def diarize_segments(job, scan, segment_ids, diarizer, limits):
        key = next(key for key, item in enumerate(scan.table.sources) if item.location.endswith("pair.wav"))
        return (
            DiarizedSegments({}, {key: project.error}, {})
            if project.error
            else DiarizedSegments({key: project.tracks}, {}, {})
        )

    monkeypatch.setattr(split_tests, "diarize_segments", diarize_segments)
    project.write("dev_test/wav.scp", [*audio.items(), (SPLIT_NAME, project.folder / "pair.wav")])
    for name in ("utt2spk", "spk2gender", "spk2utt"):
        (project.folder / "dev_test" / name).unlink(missing_ok=True)
    trials = project.table("dev_trials")
    project.models = list(dict.fromkeys(row[0] for row in trials if row[1] in project.parts))
    targets = {row[0] for row in trials if row[1] in project.parts and row[2] == "target"}
    pairs = [(model, test) for model in project.models for test in project.parts]
    listed = {(row[0], row[1]) for row in trials}
    added = [(model, SPLIT_NAME, "target" if model in targets else "nontarget") for model in project.models]
    missing = [(*pair, "nontarget") for pair in pairs if pair not in listed]
    project.write("dev_trials", added[:2] + [row[:3] for row in trials] + added[2:] + missing)
    write_network(project.folder / "net.onnx")
    project.diarization = (
        f'[diarization]\nnetwork = "net.onnx"\nsegmentation = "{shared}/network/segmentation.onnx"\n'
    )
    project.configure(project.diarization + SMALL + 'norm = "s"\n')
    return project


def assert_best_of_parts(project, system, kind="scores"):
    scores = project.scores(system, kind=kind)
    assert list(scores) == [tuple(row[:2]) for row in project.table("dev_trials")]
    assert_same(
        {model: scores[model, SPLIT_NAME] for model in project.models},
        {model: max(scores[model, part] for part in project.parts) for model in project.models},
        1e-3,
    )


def test_a_trial_gets_the_best_normalised_score_of_the_speakers_with_speech(split_project, client, tmp_path):
    split_project.run(client, ENABLED)
    assert_best_of_parts(split_project, "paper")
    assert not (split_project.results / "skipped.json").exists()

    experiment = split_project.experiment(ENABLED)
    experiment.export("paper", tmp_path / "paper.model", client, quiet=True)
    Verifier(tmp_path / "paper.model")
    experiment.export_vectors("paper", tmp_path / "vectors", client, quiet=True)
    content = (tmp_path / "vectors" / "dev_test.ark").read_bytes()
    assert [f"pair#speaker_{number} ".encode() in content for number in (1, 2, 3)] == [True, True, False]


@pytest.mark.parametrize("cause", ["silence", "diarization"])
def test_a_test_without_a_usable_speaker_is_bad(split_project, client, cause):
    project = split_project
    project.write("dev_trials", [row[:2] for row in project.table("dev_trials")])
    project.tracks = project.tracks[2:]
    project.error = BadRecording("the network fails", transient=True) if cause == "diarization" else None
    with pytest.raises(UserError, match=rf"(?s)1 bad recording.*: {SPLIT_NAME}: "):
        project.run(client, ENABLED)
    project.run(client, ENABLED, skip_bad=True)
    assert {pair for pair, score in project.scores().items() if score == REJECT} == {
        (model, SPLIT_NAME) for model in project.models
    }
    assert len(json.loads((project.results / "skipped.json").read_text())) == 1


@pytest.mark.extended
def test_every_kind_of_system_and_a_fusion(split_project, client, tmp_path):
    project, presets = split_project, ["default", "gmm-ubm", "frame-svm"]
    tables = "".join(
        f'[systems.{name}]\npreset = "{name}"\ncomponents = 16\nrepresenters = 64\n' for name in presets
    )
    tables += '[systems.net]\nnetwork = "net.onnx"\n[fusions.both]\nsystems = ["default", "net"]\n'
    project.configure(project.diarization.replace('network = "net.onnx"\n', "") + tables)
    assert project.run(client, ENABLED)["both"]["dev"]["eer"] < 0.5
    for system in [*presets, "net"]:
        assert_best_of_parts(project, system)
    entries = project.entries()
    for system in ("default", "both"):  # `default` alone diarizes with the network of `net` too
        project.experiment(ENABLED).export(system, tmp_path / f"{system}.model", client, quiet=True)
    assert not project.computed_since(entries)


@pytest.mark.parametrize("key", ["network", "segmentation"])
def test_offline_errors_name_the_key(project, monkeypatch, key):
    def fail_to_fetch(network):
        raise FetchError("the hub cannot be reached")

    monkeypatch.setattr(source, "fetch_pinned_network", fail_to_fetch)
    write_network(project.folder / "net.onnx")
    changes = ENABLED | ({"diarization.network": "net.onnx"} if key == "segmentation" else {})
    assert project.experiment().validate() == []
    (problem,) = project.experiment(changes).validate()
    assert f"`{key}` under [diarization]" in problem


def test_precomputed_embeddings_are_refused(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(3, 1, 8)).astype(np.float32)
    project = Project(tmp_path)
    for name, rows in (("dev_enroll", vectors[:2]), ("dev_test", vectors[2:])):
        for index, row in enumerate(rows):
            np.save(tmp_path / f"{name}{index}.npy", row)
        project.write(
            f"{name}/feats.scp", [(f"{name}{n}", tmp_path / f"{name}{n}.npy") for n in range(len(rows))]
        )
    project.write("dev_enroll/utt2spk", [("dev_enroll0", "a"), ("dev_enroll1", "b")])
    project.write("dev_trials", [("a", "dev_test0")])
    project.config.write_text(DATA.replace('background = "background"\n', ""))
    with pytest.raises(UserError, match="cannot split precomputed features or embeddings"):
        project.experiment(ENABLED).plan()


@pytest.mark.extended
def test_spoof_trials_are_scored_by_their_best_speaker_too(speech_project, client):
    project = speech_project
    project.run(client, ENABLED)
    expected = project.scores("net")
    labels = {"minority": "spoof", "call": "nontarget", "alone": "target"}
    project.write("dev_trials", [(model, test, labels[test]) for model, test in expected])
    metrics = project.run(client, ENABLED)["net"]["dev"]
    assert (metrics["trials"], metrics["spoof"]["trials"]) == (6, 3)
    assert_same(project.scores("net"), expected)
