"""What Dask and Zarr cost: the `rkhs` job against its own kernels in a plain loop."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness.bench import Bench
from benchmarks.harness.jobs import read_scores, run_job, write_config
from benchmarks.harness.process import Finished, python
from benchmarks.harness.race import Row, Side, agree
from benchmarks.peers.lists import rows
from rkhs_dask.cluster.local import WORKER_ENVIRONMENT

ALLOWED = 0.2


def measure(bench: Bench) -> list[Row]:
    corpus, system = bench.corpus, {"preset": "rkhs"}
    trials, output = bench.scratch / "unlabelled", bench.scratch / "loop.scores"
    trials.write_text("".join(f"{model} {test}\n" for model, test, *_ in rows(corpus / "dev_trials")))

    def loop(*first: Path) -> Finished:
        return python(
            "-m", "benchmarks.peers.loop", corpus, output, *first, cores=1, environment=WORKER_ENVIRONMENT
        )

    def on_running_cluster() -> Finished:
        with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
            configs = (
                write_config(Path(first), bench.tiny, system),
                write_config(Path(second), corpus, system, trials),
            )
            return python("-m", "benchmarks.harness.running_cluster", *configs, cores=1)

    bench.compile("rkhs")
    cold = Side("ours", lambda: run_job(corpus, system, 1, trials), clock=lambda job: job.finished.seconds)
    cold_loop = Side("plain loop", loop)
    warm = Side("ours", on_running_cluster, clock=_printed)
    warm_loop = Side("plain loop", lambda: loop(bench.tiny), clock=_printed)
    bench.race_jobs(cold, cold_loop, warm, warm_loop)

    found = [
        Row("Dask and Zarr, with start-up", cold, [cold_loop], 1 / (1 + ALLOWED)),
        Row("Dask and Zarr, without start-up", warm, [warm_loop], 1 / (1 + ALLOWED)),
    ]
    for row in found:
        row.notes = [
            f"The overhead is {1 / row.ratio(row.peers[0])[0] - 1:.0%}; the target is under {ALLOWED:.0%}."
        ]
    correlation = np.corrcoef(read_scores(output), cold.result.scores)[0, 1]
    found[0].notes += [
        "Driver, scheduler and worker share the one core that the loop gets. "
        "The trials have no labels, so neither side evaluates. The two sample different frames for k-means.",
        agree(cold_loop, "1 − the correlation of scores", 1 - correlation, 0.2),
    ]
    found[1].notes.append("Each side has first run a tiny job in the same processes.")
    return found


def _printed(finished: Finished) -> float:
    return float(finished.output)
