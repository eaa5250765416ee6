"""Sparse lists in which every clip is both a model and a test, as in VoxCeleb1-E."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness.jobs import read_scores, run_job
from benchmarks.harness.paired import write_paired_audio, write_paired_embeddings
from benchmarks.harness.process import Failed, python
from benchmarks.harness.report import Record, figure
from benchmarks.peers.as_norm import TOP
from benchmarks.scale.lines import check_line, job_line

AS_NORM = {"preset": "neural", "scorer": "cosine", "centre": True, "norm": "as", "cohort_top": TOP}


def embeddings(cores: int, share: float) -> list[Record]:
    return _beside_numpy(round(150_000 * share), cores, 1.5)


def more_embeddings(cores: int, share: float) -> list[Record]:
    return _beside_numpy(round(1_500_000 * share), cores, 0.5)


def _beside_numpy(clips: int, cores: int, most: float) -> list[Record]:
    with tempfile.TemporaryDirectory() as folder:
        corpus, output = write_paired_embeddings(Path(folder), clips), Path(folder, "scores")
        job = run_job(corpus, AS_NORM, cores)
        peer = python("-m", "benchmarks.peers.as_norm", corpus, output, cores=cores)
        if not np.allclose(job.scores, read_scores(output), rtol=0, atol=1e-3):
            raise Failed("the NumPy script gives other scores")
    name = f"{clips:,} embeddings"
    return [
        job_line(name, job, f"{len(job.scores):,} trials, with adaptive S-norm, calibration and the report."),
        {"measurement": f"{name}, NumPy script", "value": f"{figure(peer.seconds)} s; {peer.memory}"},
        check_line(f"{name}: our time over the script's", job.finished.seconds / peer.seconds, at_most=most),
        check_line(f"{name}: peak GB of the main process", job.finished.driver_gb, at_most=2),
    ]


def clips(cores: int, share: float) -> list[Record]:
    jobs, lines = [], []
    for count in (max(128, round(1000 * share)), max(1280, round(10_000 * share))):
        with tempfile.TemporaryDirectory() as folder:
            jobs.append(job := run_job(write_paired_audio(Path(folder), count), {"preset": "default"}, cores))
        note = f"It reads {job.finished.read_gb:.2f} GB."
        lines.append(job_line(f"{count:,} clips of 8 s, `default`", job, note))
    small, large = (job.finished for job in jobs)
    return [
        *lines,
        check_line("clips: growth of time", large.seconds / small.seconds, at_most=11),
        check_line("clips: growth of reads", large.read_gb / small.read_gb, at_most=11),
    ]
