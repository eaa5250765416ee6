"""Users' own components, corpora from memory, and systems without trials."""

import importlib
import sys

import numpy as np
import pytest
import soundfile

from rkhs_dask import Experiment, Extractor, UserError, Verifier
from rkhs_dask.component import Registry
from tests.project import DATA, SMALL, assert_same

MODULE = """
import numpy as np
from rkhs_dask import BackEnd, Extractor, Mapping

class Spectra(Extractor):
    bins: int = 16
    width = property(lambda self: self.bins)
    def frames(self, samples):
        rows = samples[: len(samples) // 80 * 80].reshape(-1, 80)
        return np.log(np.abs(np.fft.rfft(rows))[:, 1 : self.bins + 1] + 1e-4)

class Spread(Mapping):
    version = 1
    def size(self, width):
        return 2 * width
    def vector(self, frames, prepared):
        return np.r_[frames.mean(0), frames.std(0) ** self.version]

class Distance(BackEnd):
    background_limit = 100
    def fit(self, vectors, speakers):
        return {"range": np.ptp(vectors, axis=0)}
    def enrol(self, state, models, speakers=None):
        return np.array([np.mean(own, axis=0) for own in models])
    def score(self, state, models, tests):
        return -np.abs((models[:, None] - np.array(tests)) / state["range"]).sum(2)
"""
OWN = """[systems.own]
preset = "rkhs"
extractor = "mine:Spectra"
mapping = "spread"
scorer = "mine:Distance"
bins = 20
match_gender = false
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    """A package with an entry point, on the path of this process alone."""
    (info := tmp_path / "site/mine-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[rkhs_dask.mappings]\nspread = mine:Spread\n")
    (path := tmp_path / "site/mine.py").write_text(MODULE)
    monkeypatch.syspath_prepend(path.parent)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield path
    sys.modules.pop("mine", None)


def test_own_components_run_on_workers_are_cached_by_version_and_are_exported(
    project, module, client, tmp_path
):
    project.configure(OWN)
    project.run(None, {"cluster.workers": 2})
    scores, entries = project.scores("own"), project.entries()
    mine = importlib.import_module("mine")
    vectors = {
        part: {
            name: mine.Spread().vector(mine.Spectra(bins=20).frames(soundfile.read(path)[0]), None)
            for name, path in project.audio(part).items()
        }
        for part in ("background", "dev_enroll", "dev_test")
    }
    scale, enrolled = np.ptp(list(vectors["background"].values()), axis=0), vectors["dev_enroll"]
    models = {m: np.mean([v for name, v in enrolled.items() if name[:-4] == m], axis=0) for m, _ in scores}
    direct = {(m, t): -np.abs((models[m] - vectors["dev_test"][t]) / scale).sum() for m, t in scores}
    assert_same(direct, scores, 1e-3)
    project.experiment().export("own", tmp_path / "model", client, quiet=True)
    verifier, tests = Verifier(tmp_path / "model"), project.audio("dev_test")
    for name, path in project.audio("dev_enroll").items():
        verifier.enroll(name[:-4], path)
    assert_same({pair: verifier.verify(pair[0], tests[pair[1]]).score for pair in scores}, scores, 1e-4)

    module.write_text(MODULE.replace("version = 1", "version = 2"))
    importlib.reload(sys.modules["mine"])
    project.run(client)
    assert project.scores("own") != scores
    assert {"mapping", "backend"} <= project.computed_since(entries).keys()
    assert "frames" not in project.computed_since(entries)
    with pytest.raises(UserError, match="needs version 1 of mine:Spread"):
        Verifier(tmp_path / "model")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mapping": "mine:Sprad"}, "mapping: cannot import mine:Sprad"),
        ({"mapping": "mine:Distance"}, "not a subclass of rkhs_dask.Mapping"),
        ({"mapping": "spred"}, "did you mean 'spread'"),
        ({"bins": "many"}, "own.bins: should be a valid integer"),
        ({"bin": 3}, "did you mean 'bins'"),
    ],
)
def test_mistakes_in_naming_a_component_are_explained(project, module, change, message):
    project.configure(OWN)
    with pytest.raises(UserError, match=message):
        project.experiment({f"systems.own.{key}": value for key, value in change.items()})


def test_a_corpus_from_memory_scores_as_its_files_do(project, client, tmp_path):
    project.run(client)
    audio = {
        part: {n: soundfile.read(p) for n, p in project.audio(part).items()}
        for part in ("background", "dev_enroll", "dev_test")
    }
    experiment = Experiment.from_memory(
        audio["background"],
        {"work": tmp_path / "work", "systems": {"paper": {"preset": "rkhs", "representers": 64}}},
        speakers=dict(project.table("background/utt2spk")),
        genders=dict(project.table("background/spk2gender") + project.table("dev_enroll/spk2gender")),
        enroll={model: [audio["dev_enroll"][name]] for name, model in project.table("dev_enroll/utt2spk")},
        test=audio["dev_test"],
        trials=[(model, test, label == "target") for model, test, label in project.table("dev_trials")],
    )
    expected, project.results = project.scores(), tmp_path / "work/results"
    assert experiment.validate() == []
    assert experiment.run(client, quiet=True)["paper"]["dev"]["trials"] == 36
    assert_same(project.scores(), expected)


@pytest.mark.parametrize("data", [DATA.partition("[data.dev]")[0], DATA.partition("trials")[0]])
def test_without_trials_a_run_computes_the_vectors(project, client, tmp_path, data):
    project.config.write_text(data + SMALL)
    assert project.run(client) == {}
    entries, experiment = project.entries(), project.experiment()
    experiment.export_vectors("paper", tmp_path / "out", client, format="npy", quiet=True)
    assert np.load(tmp_path / "out/background.npy").shape == (36, 64)
    assert (project.entries(), experiment.validate(), experiment.clean()) == (entries, [], {})
    with pytest.raises(UserError, match="there are no trials"):
        experiment.export("paper", tmp_path / "model", client, quiet=True)


def test_one_system_joins_audio_and_embeddings(project, client, tmp_path):
    for part in ("background", "dev_enroll", "dev_test"):
        for name, path in project.audio(part).items():
            voice, take = (
                np.random.default_rng(list(key.encode())).normal(size=16) for key in (name[:-4], name)
            )
            np.save(path.with_suffix(".npy"), voice + 0.3 * take)
        project.write(
            f"{part}/xvector.scp",
            [(n, p.replace(".wav", ".npy")) for n, p in project.table(f"{part}/wav.scp")],
        )
    both = '[systems.both]\nparts.net = { extractor = "precomputed", mapping = "mean", weight = 5 }\n'
    project.configure("[systems.audio]\n" + both)
    metrics = project.run(client)
    assert metrics["both"]["dev"]["eer"] == 0 < metrics["audio"]["dev"]["eer"]
    project.experiment().export("both", tmp_path / "model", client, quiet=True)
    verifier, (test, path) = Verifier(tmp_path / "model"), next(iter(project.audio("dev_test").items()))
    verifier.enroll("dev0000", project.audio("dev_enroll")["dev0000-000"])
    assert verifier.verify("dev0000", path).score == pytest.approx(
        project.scores("both")["dev0000", test], rel=1e-4
    )


@pytest.mark.filterwarnings("ignore:Field name")
@pytest.mark.parametrize(("module", "line"), [("bare", "width = 16"), ("typed", "width: int = 16")])
def test_a_width_that_is_no_property_is_explained(tmp_path, monkeypatch, module, line):
    (tmp_path / f"{module}.py").write_text(f"import rkhs_dask\nclass Own(rkhs_dask.Extractor):\n    {line}\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UserError, match=f"{module}:Own.*`width`.*@property"):
        assert Registry(Extractor, "none", {}).find(f"{module}:Own")().width
