"""A corpus folder with a config, as a user would have it."""

import subprocess
import sys
from collections import Counter

import numpy as np

from rkhs_dask import Experiment
from tests.networks.tiny import write_network

DATA = """
[data]
background = "background"
[data.dev]
enroll = "dev_enroll"
test = "dev_test"
trials = "dev_trials"
"""
EVAL = DATA[DATA.index("[data.dev]") :].replace("dev", "eval")
SMALL = '[systems.paper]\npreset = "rkhs"\nrepresenters = 64\n'
TINY = 'norm = "as"\nrepresenters = 256\ncomponents = 16\ncohort = 12\n'
"""Settings that fit any preset to the small corpus."""
COMMAND = [sys.executable, "-m", "rkhs_dask"]


class Project:
    def __init__(self, folder):
        self.folder, self.config, self.work = folder, folder / "config.toml", folder / "work"
        self.results = self.work / "results"
        self.configure(SMALL)

    def configure(self, systems):
        self.config.write_text(DATA + systems)

    def configure_preset(self, preset, before=""):
        """The system `s`, at a size that fits the small corpus."""
        if preset == "neural":
            write_network(self.folder / "net.onnx")
        network = 'network = "net.onnx"\n' * (preset == "neural")
        self.configure(f'{before}[systems.s]\npreset = "{preset}"\n{network}{TINY}')

    def experiment(self, changes=None):
        return Experiment.from_toml(self.config, changes)

    def run(self, client, changes=None, **options):
        return self.experiment(changes).run(client, quiet=True, **options)

    def command(self, *words, **options):
        return subprocess.run(
            [*COMMAND, *map(str, words)], capture_output=True, text=True, cwd=self.folder, **options
        )

    def scores(self, system="paper", name="dev", kind="scores"):
        lines = (self.results / system / f"{name}.{kind}").read_text().splitlines()
        return {(model, test): float(score) for model, test, score in map(str.split, lines)}

    def table(self, name):
        return [line.split() for line in (self.folder / name).read_text().splitlines()]

    def write(self, name, rows):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))

    def audio(self, part):
        return {name: self.folder / part / path for name, path in self.table(f"{part}/wav.scp")}

    def entries(self):
        """Every finished entry of the store, and when it was written."""
        return {(path, path.stat().st_mtime_ns) for path in self.work.glob("stages/*/*.json")}

    def computed_since(self, entries):
        return Counter(path.parent.name for path, _ in self.entries() - entries)


def assert_same(scores, expected, tolerance=1e-5, relative=0):
    assert scores.keys() == expected.keys()
    np.testing.assert_allclose(
        [scores[pair] for pair in expected], list(expected.values()), rtol=relative, atol=tolerance
    )
