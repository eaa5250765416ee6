"""The preset `neural`, calibrated on half of libri-phone's dev speakers and tested on the other half."""

import numpy as np
import pytest

from benchmarks.harness import sounds
from rkhs_dask import Experiment
from tests.decisions.libri_phone import export_halves
from tests.project import DATA

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def config(shared, tmp_path_factory):
    path = tmp_path_factory.mktemp("neural") / "config.toml"
    system = f'[systems.net]\nnetwork = "{shared}/network/campplus.onnx"\n'
    path.write_text(DATA.replace('= "', f'= "{shared}/speech/') + system)
    return path


@pytest.fixture(scope="module")
def halves(shared, config, client):
    return export_halves(shared / "speech", config, "net", client)


def test_the_detection_cost_on_libri_phone(config, client):
    metrics = Experiment.from_toml(config).run(client, quiet=True)["net"]["dev"]
    assert metrics["min_dcf"] <= 0.100
    assert metrics["undecided"] <= 0.01 * metrics["trials"]


@pytest.mark.parametrize("generate", [sounds.hum, sounds.tune, sounds.chords])
def test_hum_or_music_under_both_sides_is_decided(halves, generate):
    sound, accepted = generate(np.random.default_rng(1), 31), {True: [], False: []}
    for verifier, people in halves:
        for name, (_, enrollment, _) in people.items():
            verifier.enroll(name, (sounds.under(enrollment[:240_000], sound), 8000), replace=True)
        for name, (gender, _, tests) in people.items():
            for samples in tests[:4]:
                embedding = verifier.embed((sounds.under(samples, sound), 8000))
                for claimed in (other for other in people if people[other][0] == gender):
                    accepted[claimed == name].append(verifier.verify(claimed, embedding).accept)
    assert np.mean(accepted[False]) <= 0.02
    assert np.mean(accepted[True]) >= 0.7
