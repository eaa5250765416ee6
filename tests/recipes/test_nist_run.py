import subprocess
import sys

import numpy as np

from rkhs_dask.corpus.manifests.scores import read_scored_trials
from tests.recipes.nist_corpus import write_nist_corpus


def command(*arguments):
    done = subprocess.run([sys.executable, "-m", "rkhs_dask", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_from_nist_lists_to_a_submission(tmp_path):
    disc, out = tmp_path / "disc", tmp_path / "out"
    command("prepare", "nist", disc, out, *write_nist_corpus(disc))
    command("run", out / "config.toml", "--workers", "1")

    results = out / "work" / "results" / "default"
    lines = [line.split() for line in (results / "dev.nist").read_text().splitlines()]
    index = [line.split() for line in (disc / "trials" / "1conv4w-1conv4w.ndx").read_text().splitlines()]
    assert [line[:7] for line in lines] == [
        ["1conv4w", "n", "1conv4w", gender, model, segment, side.lower()]
        for model, gender, segment, side in index
    ]
    accepted, rejected = ([float(line[8]) for line in lines if line[7] == decision] for decision in "tf")
    assert min(accepted) > max(rejected)
    assert [line[8] for line in lines] == (results / "dev.llr").read_text().split()[2::3]

    # The two sides of a call are different people, so a mistaken channel would bring this to chance.
    key, scores = read_scored_trials(results / "dev.nist", disc / "key.csv")
    assert np.mean(scores[key.target][:, None] > scores[~key.target]) > 0.75
