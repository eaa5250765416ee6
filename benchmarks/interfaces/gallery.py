"""A warm `identify` among many speakers. The model takes embeddings, so no time goes on making them."""

from pathlib import Path

import numpy as np

from benchmarks.harness.jobs import SYSTEM, write_config
from benchmarks.harness.paired import WIDTH, write_paired_embeddings
from benchmarks.harness.process import python
from benchmarks.interfaces.clock import Clock
from rkhs_dask import Verifier
from rkhs_dask.inference.model_format import open_recognizer
from rkhs_dask.storage.model_file import ModelFile


def measure(clock: Clock, folder: Path, speakers: int) -> None:
    system = {"preset": "neural", "norm": "as"}
    path, config = folder / "model", write_config(folder, write_paired_embeddings(folder, 2000), system)
    python("-m", "rkhs_dask", "export", config, SYSTEM, path, cores=clock.cores)
    recognizer = open_recognizer(file := ModelFile(path))
    voices = np.random.default_rng(0).standard_normal((speakers, WIDTH), np.float32)
    file.add(
        {
            f"speaker{n}": recognizer.enroll(recognizer.embed(voice, None, 0))
            for n, voice in enumerate(voices)
        },
        False,
    )

    given, verifier = f"{speakers:,} speakers, PLDA on an embedding", Verifier(path)
    clock.call("Verifier.identify", f"{given}, first call", lambda: Verifier(path).identify(voices[0]))
    clock.call("Verifier.identify", f"{given}, warm", lambda: verifier.identify(voices[0]))
