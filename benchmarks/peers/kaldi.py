"""Handing data to Kaldi's programs, which are found on PATH."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.harness.process import Failed
from benchmarks.peers.lists import RATE, models, read_corpus, rows
from rkhs_dask.mappings.blocks import Arrays


def kaldi(folder: Path, *command: object) -> str:
    """Run a program in `folder`, with one BLAS thread, and return its output."""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        list(map(str, command)), cwd=folder, env=environment, capture_output=True, text=True
    )
    if done.returncode:
        raise Failed(f"{command[0]} ended with status {done.returncode}:\n{done.stderr[-2000:]}")
    return done.stdout


def write_gmm(path: Path, state: Arrays) -> None:
    def listed(array: np.ndarray) -> str:
        return "[\n" * (array.ndim - 1) + "[ " * (2 - array.ndim) + _lines(np.atleast_2d(array)) + " ]"

    path.write_text(
        f"<DiagGMM>\n<WEIGHTS> {listed(state['weights'])}\n"
        f"<MEANS_INVVARS> {listed(state['means'] / state['variances'])}\n"
        f"<INV_VARS> {listed(1 / state['variances'])}\n</DiagGMM>\n"
    )
    kaldi(path.parent, "gmm-global-copy", path.name, path.name)  # to binary, which is quicker to read


def _lines(matrix: np.ndarray) -> str:
    return "\n".join(" ".join(map(str, row)) for row in matrix.tolist())


def read_gmm(path: Path) -> Arrays:
    text = kaldi(path.parent, "gmm-global-copy", "--binary=false", path.name, "-")
    fields = {
        tag: np.array(body.split(), float) for tag, body in re.findall(r"<(\w+)>\s*\[(.*?)]", text, re.S)
    }
    variances = 1 / fields["INV_VARS"].reshape(len(fields["WEIGHTS"]), -1)
    means = fields["MEANS_INVVARS"].reshape(variances.shape) * variances
    return {"weights": fields["WEIGHTS"], "means": means, "variances": variances}


def write_data(corpus: Path, folder: Path, jobs: int) -> None:
    """What ivector.sh reads, with 16-bit PCM copies of the audio."""
    folder.mkdir()
    for part, recordings in zip(("background", "enroll", "test"), read_corpus(corpus), strict=True):
        lines = []
        for number, recording in enumerate(sorted(recordings)):
            path = folder / f"{part}{number}.wav"
            with path.open("wb") as file:
                soundfile.write(file, recording.samples(), RATE, "PCM_16")
            lines.append(f"{recording.name} {path}\n")
        for job in range(jobs):
            (folder / f"{part}.{job + 1}.scp").write_text("".join(lines[job::jobs]))
        speakers = (f"{name} {' '.join(r.name for r in own)}\n" for name, own in models(recordings).items())
        (folder / f"{part}.spk2utt").write_text("".join(speakers))
    (folder / "trials").write_text("".join(f"{m} {t}\n" for m, t, *_ in rows(corpus / "dev_trials")))
