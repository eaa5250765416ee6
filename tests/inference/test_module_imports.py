"""Opening a model file imports no module that the user has not allowed."""

import json
import sqlite3

import pytest
from xxhash import xxh3_128_hexdigest

from rkhs_dask import Verifier
from tests.networks.tiny import write_network

MODULE = """
from pathlib import Path
from rkhs_dask.backends.cosine import Cosine

Path("imported").touch()


class Scorer(Cosine):
    pass
"""
CLIP = "audio/dev0000-000.wav"


@pytest.fixture
def model(project):
    """A model file whose back end is `plugin:Scorer`, beside that module."""
    verifier = Verifier(network=write_network(project.folder / "net.onnx"))
    verifier.enroll("a", project.folder / CLIP)
    verifier.save(path := project.folder / "model")
    (project.folder / "plugin.py").write_text(MODULE)
    with sqlite3.connect(path) as database:
        description = json.loads(database.execute("SELECT content FROM description").fetchone()[0])
        description["systems"][0]["parts"][0]["scorer"] = "plugin:Scorer"
        content = json.dumps(description).encode()
        database.execute(
            "UPDATE description SET content = ?, digest = ?", (content, xxh3_128_hexdigest(content))
        )
    return path


@pytest.mark.parametrize(
    "words",
    [
        ["verify", "model", "a", CLIP],
        ["identify", "model", CLIP, CLIP],
        ["enroll", "model", "b", CLIP, "--network", "net.onnx"],
        ["embed", "dev_test", "v.npy", "--model", "model"],
    ],
    ids=lambda words: words[0],
)
def test_a_module_is_not_imported_by_default(project, model, words):
    result = project.command(*words)
    assert result.returncode == 1 and "--allow-module plugin" in result.stderr
    assert not (project.folder / "imported").exists()


def test_an_allowed_module_or_an_entry_point_is_imported(project, model):
    words = ("verify", "model", "a", CLIP, "--json")
    assert "--allow-module plugin" in project.command(*words, "--allow-module", "other").stderr
    assert json.loads(project.command(*words, "--allow-module", "plugin").stdout)["score"] == pytest.approx(1)
    (metadata := project.folder / "plugin-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[rkhs_dask.backends]\nshort = plugin:Scorer\n")
    assert json.loads(project.command(*words).stdout)["score"] == pytest.approx(1)
