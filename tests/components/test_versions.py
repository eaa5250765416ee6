"""A change to what a component or a stage computes needs a new version, or old entries would be reused.

After raising a version, record the new outputs: `RECORD_OUTPUTS=1 pytest tests/components/test_versions.py`.
"""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from rkhs_dask.config.system_spec import REGISTRIES, SystemSpec
from rkhs_dask.inference.system import Mapper, learn_mapping
from rkhs_dask.pipeline.experiment.graph import ExperimentGraph
from rkhs_dask.quality import PITCH
from tests.networks.tiny import write_network

RECORD = Path(__file__).parents[1] / "fixtures/outputs.json"
SMALL = {
    "representers": 6,
    "components": 3,
    "degree": 3,
    "model_frames": 20,
    "offset_power": 0.5,
    "leave_out": 1,
}
BUILT_IN = [(key, name) for key, registry in REGISTRIES.items() for name in registry.built_in]


def summary(values):
    """A few numbers that any real change moves, and rounding does not."""
    values = np.concatenate([np.ravel(part) for part in values]).astype(float)
    waves = np.cos(np.outer([0, 0.7, 2.3], np.arange(len(values))))
    return [len(values), np.linalg.norm(values), *(waves @ values / len(values) ** 0.5)]


def check(name, version, values):
    recorded, found = json.loads(RECORD.read_text()), summary(values)
    if os.environ.get("RECORD_OUTPUTS") and recorded.get(name, {}).get("version") != version:
        recorded[name] = {"version": version, "output": [float(f"{value:.6g}") for value in found]}
        RECORD.write_text(
            "{\n" + ",\n".join(f'"{k}": {json.dumps(v)}' for k, v in sorted(recorded.items())) + "\n}\n"
        )
    assert recorded[name]["version"] == version, "record the outputs of the new version"
    tolerance = 2e-3 * found[1] / found[0] ** 0.5
    assert found == pytest.approx(recorded[name]["output"], rel=2e-3, abs=tolerance), (
        f"raise the version of {name}"
    )


def list_values(speech):
    """The pitch measure is versioned with the stage `frames`, so that model files without it still open."""
    return speech.frames, speech.quality[:PITCH]


def sequences():
    """Clusters so far apart that k-means finds the same on any processor."""
    rng = np.random.default_rng(0)
    centres = 0.4 * np.r_[np.eye(3), -np.eye(3)]
    return [
        (centres[rng.integers(6, size=60)] + rng.normal(n / 300, 0.02, (60, 3))).astype("f4")
        for n in range(12)
    ]


@pytest.mark.parametrize(("key", "name"), BUILT_IN)
def test_a_components_output_is_that_of_its_version(voices, tmp_path, key, name):
    design = SystemSpec.of({"": SMALL | {"extractor": "precomputed", "input_width": 3, key: name}})
    part, backend, frames = design.parts[""], design.backend, sequences()
    if name == "precomputed":
        check(f"{key} {name}", part.extractor.version, list_values(part.extractor.speech(frames[0])))
    elif name == "network":
        samples = soundfile.read(voices / "audio/dev0000-000.wav", dtype="float32")[0]
        network = part.extractor.replace(front_end="3d-speaker", window_seconds=0.7, max_speech=2)
        runtime = network.prepare({"graph": np.fromfile(write_network(tmp_path / "n.onnx"), np.uint8)})
        samples = np.tile(soxr.resample(samples, 8000, 16_000), 3)
        check(
            f"{key} {name}",
            network.version,
            list_values(*network.extract([network], [samples], 0, [runtime])),
        )
    elif key == "extractor":
        samples = soundfile.read(voices / "audio/dev0000-000.wav", dtype="float32")[0]
        extractor = part.extractor.replace(normalise="mean", pitch=True)
        check(f"{key} {name}", extractor.version, list_values(*extractor.extract([extractor], [samples])))
    elif key == "mapping":
        check(
            f"{key} {name}", part.mapping.version, Mapper(part.mapping, learn_mapping(part, frames))(frames)
        )
    else:
        items, state = frames, learn_mapping(part, frames)
        if not backend.takes_frames:
            items, speakers = np.random.default_rng(0).normal(size=(12, 20)).astype("f4"), np.arange(8) // 2
            state = backend.fit(items[:8], speakers) | {"vectors": items[:8], "speakers": speakers}
        check(
            f"{key} {name}", backend.version, backend.score(state, backend.enrol(state, [items[8:10]]), items)
        )


def test_each_stages_output_is_that_of_its_version(project, client):
    """On given frames, and without k-means, so that no rounding is amplified."""
    for part in ("background", "dev_enroll", "dev_test"):
        names = list(project.audio(part))
        (project.folder / part / "wav.scp").unlink()
        project.write(f"{part}/feats.scp", [(name, f"{name}.npy") for name in names])
        for name in names:
            np.save(
                project.folder / part / f"{name}.npy",
                np.random.default_rng(list(name.encode())).normal(size=(50, 3)),
            )
    project.configure(
        '[systems.s]\npreset = "glds"\nscorer = "whitened"\nnorm = "as"\ncohort_top = 9\n'
        "context = 1\nglds_degree = 2\nlength_norm = true"
    )
    project.run(client)
    experiment = ExperimentGraph(project.experiment()._load_workload())
    experiment.add_frames()
    experiment.add_scores()
    store, stages = experiment.graph.store, {stage for stage, _ in experiment.graph.entries.values()}
    for stage in stages:
        entries = (store.read(key).arrays for key in store.finished(stage.name))
        norms = sorted(np.linalg.norm(array * 1.0) for arrays in entries for array in arrays.values())
        check(f"stage {stage.name}", stage.version, [norms])
