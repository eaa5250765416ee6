"""`rkhs-dask evaluate` beside pandas and llreval, from files, each side in a fresh process.

python benchmarks/evaluate.py [--trials 10000000] [--repeats 3]
"""

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PEER = """
import json, sys
import pandas as pd
from llreval.quick_eval import scoreslabels_2_eer_cllr_mincllr

ids = {"model": "category", "test": "category"}  # quicker to join, and smaller, than strings
scores = pd.read_csv(sys.argv[1], sep=" ", names=[*ids, "score"], dtype=ids)
key = pd.read_csv(sys.argv[2], sep=" ", names=[*ids, "label"], dtype="category")
both = key.merge(scores, on=list(ids))
found = scoreslabels_2_eer_cllr_mincllr(both.score.to_numpy(), (both.label == "target").to_numpy(int))
print(json.dumps(dict(zip(["eer_rocch", "cllr", "min_cllr"], found))))
"""


def write_files(scores: Path, key: Path, trials: int) -> None:
    """Pairs among 5,000 models and 5,000 tests of 500 speakers, with the scores in another order."""
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(0)
    model, test = np.divmod(np.sort(rng.choice(5000**2, trials, replace=False)), 5000)
    target = model % 500 == test % 500
    table = pl.DataFrame(
        {
            "model": pl.Series([f"model{i:05}" for i in range(5000)]).gather(model),
            "test": pl.Series([f"segment{i:05}" for i in range(5000)]).gather(test),
            "label": pl.Series(["nontarget", "target"]).gather(target.astype(np.int32)),
            "score": rng.normal(6.0 * target - 3, 2.4).astype(np.float32),
        }
    )
    table.drop("score").write_csv(key, separator=" ", include_header=False)
    table.drop("label")[rng.permutation(trials)].write_csv(scores, separator=" ", include_header=False)


def timed(*arguments: object) -> tuple[float, float, dict]:
    """Seconds, peak GB and the printed figures of one Python process."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"a measured process ended with the wait status {status}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - start, peak / 1e9, json.loads(output)


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def main(trials: int = 10_000_000, repeats: int = 3) -> None:
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "scores"), Path(folder, "key")
        # In a process of its own, or its memory would count towards the peak of every later child.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(write_files, (*files, trials))
        runs = [
            (timed("-m", "rkhs_dask", "evaluate", *files, "--json"), timed("-c", PEER, *files))
            for _ in range(repeats)
        ]
    ours, theirs = (figures for _, _, figures in runs[0])
    if any(abs(ours[name] - value) > 1e-6 for name, value in theirs.items()):
        raise SystemExit(f"the figures differ: {theirs} and {ours}")
    print(f"evaluate, {trials:,} trials; median (range) of {repeats}")
    for name, side in zip(["rkhs-dask", "pandas + llreval"], zip(*runs, strict=True), strict=True):
        print(f"{name:17} {spread([run[0] for run in side])} s, peak {max(run[1] for run in side):.2f} GB")
    print(f"{'ratio':17} {spread([peer[0] / own[0] for own, peer in runs])}; the target is 2, in under 2 GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    main(**vars(parser.parse_args()))
