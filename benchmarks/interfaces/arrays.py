"""The calls on arrays, and the command `calibrate`, on generated embeddings and scores."""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure

import rkhs_dask
from benchmarks.harness.process import confined
from benchmarks.interfaces.clock import Clock
from benchmarks.interfaces.corpus import new_paths

WIDTH, TAKES = 256, 20


def measure(clock: Clock, folder: Path, quick: bool) -> None:
    folder.mkdir()
    for recordings, side in [(200, 30), (100_000, 2000)][: 2 - quick]:
        rng, labels = np.random.default_rng(0), np.arange(recordings) // TAKES
        vectors = rng.standard_normal((recordings // TAKES, WIDTH), np.float32)[labels]
        vectors += 3 * rng.standard_normal(vectors.shape, np.float32)
        models, tests = (rng.integers(side * TAKES // 10, size=side) for _ in range(2))
        speakers = np.broadcast_arrays(labels[models, None], labels[tests])
        with confined(clock.cores):
            fit = partial(rkhs_dask.fit_backend, vectors, labels)
            backend = clock.call("fit_backend", f"{recordings:,} vectors", fit).result
            score = partial(backend.score, vectors[models], vectors[tests])
            scores = clock.call("FittedBackEnd.score", given := f"{side**2:,} trials", score).result.ravel()
            same, owners = np.equal(*speakers).ravel(), tuple(own.ravel() for own in speakers)
            clock.call("evaluate", given, partial(rkhs_dask.evaluate, scores, same))
            evaluate = partial(rkhs_dask.evaluate, scores, same, speakers=owners)
            clock.call("evaluate", f"{given}, with intervals", evaluate)
            clock.call("calibrate", given, partial(rkhs_dask.calibrate, scores, same))
            clock.call("plot_det", given, partial(rkhs_dask.plot_det, scores, same, Figure().gca()))
        _calibrate_files(clock, folder, side, scores, same)


def _calibrate_files(clock: Clock, folder: Path, side: int, scores: np.ndarray, same: np.ndarray) -> None:
    model, test = divmod(np.arange(side**2), side)
    pairs = pl.DataFrame({"model": "m" + pl.Series(model).cast(str), "test": "t" + pl.Series(test).cast(str)})
    labels = pl.Series(["nontarget", "target"])[same.astype(np.int32)]
    for name, column in (("scores", pl.Series(scores)), ("key", labels)):
        pairs.with_columns(last=column).write_csv(folder / name, separator=" ", include_header=False)
    files = ("--train", folder / "scores", "--apply", folder / "scores", "--output", new_paths(folder))
    clock.command(f"{side**2:,} trials", "calibrate", folder / "key", *files)
