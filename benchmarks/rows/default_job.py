"""Audio to scores with the `default` preset, against Kaldi's i-vectors with PLDA."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness.bench import Bench
from benchmarks.harness.jobs import error_rates, read_scores, run_job
from benchmarks.harness.process import ROOT, Failed, confined
from benchmarks.harness.race import Row, Side, has_kaldi
from benchmarks.peers.kaldi import kaldi, write_data


def measure(bench: Bench) -> list[Row]:
    corpus, cores, data = bench.corpus, bench.cores, bench.scratch / "kaldi-data"
    components, dimensions = bench.size(256, 16), bench.size(150, 10)

    def ivectors() -> np.ndarray:
        with tempfile.TemporaryDirectory() as folder, confined(cores):
            kaldi(
                Path(folder),
                "bash",
                ROOT / "benchmarks/peers/ivector.sh",
                data,
                cores,
                components,
                dimensions,
            )
            return read_scores(Path(folder, "scores"))

    ours = Side(
        "ours", lambda: run_job(corpus, {"preset": "default"}, cores), clock=lambda job: job.finished.seconds
    )
    peer = Side("Kaldi i-vector with PLDA", ivectors, installed=has_kaldi())
    if peer.installed:
        write_data(corpus, data, cores)
    bench.compile("default")
    bench.race_jobs(ours, peer)

    eer = ours.result.metrics["eer"]
    row = Row("audio to scores, `default`", ours, [peer], 6)
    row.notes = [
        f"Fresh processes on {cores} cores. Our peak memory: {ours.result.finished.memory}.",
        f"Our work folder: {ours.result.work_gb:.2f} GB.",
        f"Our EER: {eer:.2%}.",
    ]
    if peer.installed:
        if len(peer.result) != len(ours.result.scores):
            raise Failed(f"Kaldi scored {len(peer.result):,} of {len(ours.result.scores):,} trials")
        theirs = error_rates(corpus, peer.result)[0]
        row.notes += [
            f"Kaldi's: {theirs:.2%}, with {components} components and {dimensions} dimensions.",
            "It gets 16-bit PCM copies of the audio, whose making is not counted.",
        ]
        row.shortfall = "more than half its error" if eer > theirs / 2 else None
    return [row]
