"""Whole runs against independent arithmetic."""

import json
import random
import shutil

import kaldiio
import numpy as np
import pytest
import soundfile
import soxr
from distributed import SchedulerPlugin
from sklearn.metrics.pairwise import polynomial_kernel
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.svm import SVC

from rkhs_dask import Experiment, UserError
from rkhs_dask.cluster.progress import Progress
from rkhs_dask.config.presets import PRESETS
from rkhs_dask.extractors.mfcc import Mfcc
from rkhs_dask.pipeline import sharding
from rkhs_dask.pipeline.stages import learning
from rkhs_dask.storage.folder import Folder
from rkhs_dask.storage.store import Store
from tests.project import DATA, EVAL, SMALL, assert_same

PARTS = ("background", "dev_enroll", "dev_test")


@pytest.fixture(autouse=True)
def many_shards(monkeypatch):
    monkeypatch.setattr(sharding, "SHARD_SECONDS", 30)
    monkeypatch.setattr(sharding, "GROUP_SEGMENTS", 10)
    monkeypatch.setattr(learning, "BLOCK_FRAMES", 3000)


def frames_of(path):
    return Mfcc.extract([Mfcc()], [soundfile.read(path, dtype="float32")[0]])[0].frames


def test_scores_equal_the_plain_formulas_and_a_plain_svc(project, client):
    """One model has two recordings, and one has no gender."""
    enrolment = project.table("dev_enroll/utt2spk")
    extra, model = project.table("dev_test/wav.scp")[0], enrolment[0][1]
    project.write("dev_enroll/wav.scp", [*project.table("dev_enroll/wav.scp"), extra])
    project.write("dev_enroll/utt2spk", [*enrolment, [extra[0], model]])
    project.write("dev_enroll/spk2gender", project.table("dev_enroll/spk2gender")[:-1])
    project.run(client)

    (key,) = project.work.glob("stages/representers/*/")
    c = (
        Store(Folder(str(project.work / "stages")))
        .read(f"representers/{key.name}")
        .arrays["representers"]
        .astype(float)
    )
    inverse = np.linalg.inv(polynomial_kernel(c, c, 7, 1, 1))
    audio = {name: path for part in PARTS for name, path in project.audio(part).items()}
    phi = {
        name: inverse @ polynomial_kernel(frames_of(path).astype(float), c, 7, 1, 1).mean(0)
        for name, path in audio.items()
    }
    speakers = dict(project.table("background/utt2spk"))
    genders = dict(project.table("background/spk2gender") + project.table("dev_enroll/spk2gender"))
    scaler = StandardScaler().fit([phi[name] for name in speakers])

    expected = {}
    for model, test, _ in project.table("dev_trials"):
        own = [phi[name] for name, owner in project.table("dev_enroll/utt2spk") if owner == model]
        others = [
            phi[name] for name, owner in speakers.items() if genders.get(model) in (None, genders[owner])
        ]
        svc = SVC(kernel="linear", C=1e6, tol=1e-8).fit(
            scaler.transform(own + others), [1] * len(own) + [0] * len(others)
        )
        expected[model, test] = svc.decision_function(scaler.transform([phi[test]]))[0]
    assert list(project.scores()) == list(expected)
    assert_same(project.scores(), expected, 2e-5)


@pytest.mark.extended
def test_scores_depend_on_neither_workers_nor_the_order_of_lists(project, monkeypatch):
    project.configure(SMALL + "[systems.default]\n")
    rounds = []
    monkeypatch.setattr(Progress, "round", lambda _, stage: rounds.append(stage))
    project.run(None, {"cluster.workers": 1})
    assert {"representers", "gmm"} <= set(rounds)  # learning was shared out
    assert len(list(project.work.glob("stages/frames/*.json"))) > 40
    expected = {system: project.scores(system) for system in ("paper", "default")}
    for name in ["dev_trials", *(f"{part}/{file}" for part in PARTS for file in ("wav.scp", "utt2spk"))]:
        rows = project.table(name)
        project.write(name, random.Random(0).sample(rows, len(rows)))
    project.run(None, {"cluster.workers": 3, "work": "other"})
    project.results = project.folder / "other/results"
    assert list(project.scores()) == [(model, test) for model, test, _ in project.table("dev_trials")]
    for system, scores in expected.items():
        assert_same(project.scores(system), scores)


def test_a_pair_scores_the_same_alone(project, client):
    project.configure(SMALL + 'norm = "s"')
    project.run(client)
    pair, score = list(project.scores().items())[-1]
    project.write("dev_trials", [pair])
    metrics = project.run(client)["paper"]["dev"]
    assert_same(project.scores(), {pair: score})
    assert (metrics["eer"], metrics["reason"]) == (None, "the trials have no labels")


@pytest.mark.extended
@pytest.mark.parametrize("preset", [name for name in PRESETS if name != "neural"])
def test_every_preset_beats_chance_with_score_normalisation(project, client, preset):
    """Networks hardly tell these short synthetic voices apart, so they are tested on real speech."""
    project.configure_preset(preset, EVAL)
    metrics = project.run(client)
    assert metrics == json.loads((project.results / "metrics.json").read_text())
    assert metrics["s"]["dev"]["eer"] + metrics["s"]["eval"]["eer"] < 0.7
    assert metrics["s"]["eval"]["trials"] == len(project.table("eval_trials"))


def embed(project, kind):
    """Replace all audio by random vectors."""
    rng, vectors = np.random.default_rng(0), {}
    for part in PARTS:
        own = {name: rng.normal(size=8).astype(np.float32) for name in project.audio(part)}
        (project.folder / part / "wav.scp").unlink()
        if kind == "ark":
            with pytest.MonkeyPatch.context() as patch:
                patch.chdir(project.folder / part)
                kaldiio.save_ark("x.ark", own, scp="feats.scp")
        else:
            for name, vector in own.items():
                np.save(project.folder / part / f"{name}.npy", vector)
            project.write(f"{part}/feats.scp", [(name, f"{name}.npy") for name in own])
        vectors |= own
    return vectors


@pytest.mark.parametrize("kind", ["ark", "npy"])
def test_each_norm_equals_its_formula_on_precomputed_embeddings(project, client, kind):
    vectors = embed(project, kind)
    project.configure(
        '[systems.n]\npreset = "rkhs"\nmapping = "mean"\nscorer = "cosine"\nstandardise = false\n'
        'cohort_top = 5\nnorm = ["none", "z", "t", "s", "as"]'
    )
    project.run(client)
    speakers = dict(project.table("background/utt2spk"))
    genders = dict(project.table("background/spk2gender") + project.table("dev_enroll/spk2gender"))
    unit = dict(
        zip(
            vectors,
            normalize(list(vectors.values()) - np.mean([vectors[n] for n in speakers], 0, dtype=float)),
            strict=True,
        )
    )
    enrolled = {model: unit[name] for name, model in project.table("dev_enroll/utt2spk")}
    for model, test, _ in project.table("dev_trials"):
        cohort = np.array(
            [unit[name] for name, owner in speakers.items() if genders[owner] == genders[model]]
        )
        raw, sides = enrolled[model] @ unit[test], np.sort([cohort @ enrolled[model], cohort @ unit[test]])
        z, t = (raw - sides.mean(1)) / sides.std(1)
        adaptive = np.mean((raw - sides[:, -5:].mean(1)) / sides[:, -5:].std(1))
        for norm, expected in {"none": raw, "z": z, "t": t, "s": (z + t) / 2, "as": adaptive}.items():
            assert project.scores(f"n-norm={norm}")[model, test] == pytest.approx(expected, abs=2e-5)


def test_precomputed_frames_of_any_scale_score_alike(project, client):
    frames = {part: {name: frames_of(path) for name, path in project.audio(part).items()} for part in PARTS}
    project.configure(SMALL + 'strategy = "uniform"')  # k-means would amplify the rounding
    results = []
    for scale, shift in (1, 0), (np.logspace(-2, 3, 25), 7 * np.logspace(-2, 3, 25)):
        for part, own in frames.items():
            (project.folder / part / "wav.scp").unlink(missing_ok=True)
            for name, values in own.items():
                np.save(project.folder / part / f"{name}.npy", values * scale + shift)
            project.write(f"{part}/feats.scp", [(name, f"{name}.npy") for name in own])
        project.run(client)
        results.append(project.scores())
    assert_same(*results, 1e-4)

    np.save(project.folder / "dev_test" / f"{next(iter(frames['dev_test']))}.npy", np.ones((99, 24)))
    with pytest.raises(UserError, match="24 values a frame, where the others have 25"):
        project.run(client)


@pytest.mark.parametrize("kind", ["ark", "npy"])
def test_exported_vectors_are_the_ones_that_were_scored(project, client, kind):
    project.configure(SMALL + 'scorer = "cosine"')
    project.run(client)
    out = project.folder / "vectors"
    project.experiment().export_vectors("paper", out, client, format=kind, quiet=True)
    vectors = {}
    for part in PARTS:
        if kind == "ark":
            vectors |= dict(kaldiio.load_ark(str(out / f"{part}.ark")))
        else:
            vectors |= zip(
                (out / f"{part}.ids").read_text().split(), np.load(out / f"{part}.npy"), strict=True
            )
    unit = dict(zip(vectors, normalize(list(vectors.values())), strict=True))
    enrolled = {model: unit[name] for name, model in project.table("dev_enroll/utt2spk")}
    assert_same(project.scores(), {(m, t): enrolled[m] @ unit[t] for m, t, _ in project.table("dev_trials")})
    with pytest.raises(UserError, match="not empty"):
        project.experiment().export_vectors("paper", out, client, quiet=True)


@pytest.mark.long
def test_other_rates_gains_and_offsets_give_nearly_the_same_scores(project, client):
    project.configure(SMALL + "[systems.default]")
    project.run(client)
    before = {system: project.scores(system) for system in ("paper", "default")}
    changes = [(rate, 1, 0) for rate in (16_000, 44_100, 48_000, 96_000)] + [
        (8000, 10**-1.5, 0),
        (8000, 1, 0.1),
    ]
    for path, (rate, gain, offset) in zip(project.audio("dev_test").values(), changes, strict=False):
        soundfile.write(
            path, soxr.resample(soundfile.read(path)[0], 8000, rate, "VHQ") * gain + offset, rate, "FLOAT"
        )
    project.run(client)
    for system, scores in before.items():
        shifts = np.subtract(list(project.scores(system).values()), list(scores.values()))
        assert 0 < np.sqrt(np.mean(shifts**2)) < 0.1 * np.std(list(scores.values()))


def test_odd_ids_stay_as_typed_and_never_become_paths(project, client):
    odd = dict(zip(project.audio("dev_test"), ["007", "NA", "<b>x</b>", "../x", "José"], strict=False))
    project.run(client)
    expected = {(model, odd.get(test, test)): score for (model, test), score in project.scores().items()}
    for name in ("dev_test/wav.scp", "dev_test/utt2spk", "dev_trials"):
        project.write(name, [[odd.get(word, word) for word in row] for row in project.table(name)])
    project.run(client)
    assert_same(project.scores(), expected)
    assert "<b>x</b>" not in (project.results / "report.html").read_text()


@pytest.mark.long
def test_real_speech_reaches_the_published_error_rates(shared, client, tmp_path, monkeypatch):
    monkeypatch.undo()
    config = tmp_path / "config.toml"
    config.write_text(
        DATA.replace('= "', f'= "{shared}/speech/') + '[systems.paper]\npreset = "rkhs"\n[systems.default]'
    )
    metrics = Experiment.from_toml(config).run(client, quiet=True)
    paper, default = metrics["paper"]["dev"], metrics["default"]["dev"]
    assert paper["trials"] == default["trials"] == 64_518
    assert paper["eer"] <= 0.104  # 9.6 to 9.9% over seeds, and another processor acts as another seed
    assert paper["min_dcf"] <= 0.42
    assert default["eer"] <= 0.044
    assert default["min_dcf"] <= 0.185


def test_an_svm_is_not_normalised_on_its_own_support_vectors(project, client):
    """They all score −1, so their deviation would be the solver's noise."""
    project.configure(SMALL + 'norm = "as"\ncohort_top = 3')
    project.run(client)
    assert 1 < np.abs(list(project.scores().values())).max() < 1000


@pytest.mark.long
def test_augmented_copies_change_the_back_end_but_no_recordings_frames(project, client):
    project.configure("[systems.s]\naugment = [0, 2]")
    metrics = project.run(client)
    assert project.scores("s-augment=0") != project.scores("s-augment=2")
    assert metrics["s-augment=2"]["dev"]["eer"] < 0.25
    together = project.scores("s-augment=0")
    project.run(client, {"systems.s.augment": 0})
    assert project.scores("s") == together


def test_dask_sees_the_edges_between_stages_and_progress_follows_the_data(project, client, monkeypatch):
    edges, order = set(), []

    class Edges(SchedulerPlugin):
        def update_graph(self, scheduler, **_):
            for task in scheduler.tasks.values():
                edges.update((need.prefix.name, task.prefix.name) for need in task.dependencies)

    client.cluster.scheduler.add_plugin(Edges(), name="edges")
    expect = Progress.expect
    monkeypatch.setattr(Progress, "expect", lambda *call: (order.append(call[1]), expect(*call)))
    project.configure(SMALL + 'norm = "t"')
    project.run(client)
    client.cluster.scheduler.remove_plugin("edges")
    stages = [
        "frames",
        "representers",
        "mapping",
        "projection",
        "backend",
        "cohort",
        "models",
        "trials",
        "scores",
        "norm",
    ]
    assert order == stages == [stage.name for stage in project.experiment().plan().stages]
    direct = [
        "frames representers",
        "frames await-mapping",
        "representers await-mapping",
        "mapping projection",
    ]
    direct += [
        "projection backend",
        "backend models",
        "models scores",
        "cohort norm",
    ]
    assert {tuple(pair.split()) for pair in direct} <= edges


def test_vectors_of_long_recordings_are_gathered_and_score_the_same(project, client, monkeypatch):
    project.run(client)
    scores, entries = project.scores(), project.entries()
    assert not (project.work / "stages/vectors").exists()
    shutil.rmtree(project.work / "stages/scores")
    monkeypatch.setattr("rkhs_dask.pipeline.stages.vectors.MAX_PACKS_PER_GROUP", 0)
    shutil.rmtree(project.results)
    project.run(client)
    assert project.computed_since(entries).keys() >= {"vectors", "scores"}
    assert_same(project.scores(), scores)
