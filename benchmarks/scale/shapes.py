"""Long recordings and long lists, as in NIST's evaluations. Each must fit in 2 GB a process."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from benchmarks.harness.generated import Shape, write_audio_corpus, write_frame_corpus
from benchmarks.harness.jobs import Job, run_job
from benchmarks.harness.process import Failed
from benchmarks.harness.report import Record
from benchmarks.scale.lines import check_line, job_line

LIMIT_GB, LONG_RECORDING_GB = 2, 0.5
_PAPER = {"preset": "rkhs"}
_NORMALISED = _PAPER | {"norm": "s"}
_PRECOMPUTED = "Each is a short precomputed sequence, so this times all but decoding and the front end."


def calls(cores: int, share: float) -> list[Record]:
    shape = Shape(_part((160, 40, 40), share), (300, 300, 300), 8)
    with tempfile.TemporaryDirectory() as folder:
        job = _run(write_audio_corpus(Path(folder), shape, voices=4), shape, _NORMALISED, cores)
    return _lines("five-minute calls", job, f"{shape}; {shape.hours:.3g} h of audio; `rkhs` with S-norm.")


def nist(cores: int, share: float) -> list[Record]:
    shape = Shape(_part((20_000, 5000, 5000), share), (0.64,) * 3, round(10_000_000 * share**2))
    with tempfile.TemporaryDirectory() as folder:
        job = _run(write_frame_corpus(Path(folder), shape), shape, _NORMALISED, cores)
    note = f"{shape}; `rkhs` with S-norm; EER {job.metrics['eer']:.1%}. {_PRECOMPUTED}"
    return _lines("NIST-sized lists", job, note)


def sparse(cores: int, share: float) -> list[Record]:
    models, tests = _part((50_000, 50_000), share)
    shape = Shape((1000, models, tests), (0.32,) * 3, round(500_000 * share))
    with tempfile.TemporaryDirectory() as folder:
        job = _run(write_frame_corpus(Path(folder), shape), shape, _PAPER | {"scorer": "cosine"}, cores)
    note = (
        f"{shape}; the `rkhs` mapping with cosine scores. {_PRECOMPUTED} "
        f"The full score matrix would take {4e-9 * shape.counts[1] * shape.counts[2]:.3g} GB."
    )
    return _lines("sparse list", job, note)


def long_recording(cores: int, share: float) -> list[Record]:
    shape, seconds = Shape((40, 4, 4), (20, 20, 20), 8), 3 * 3600 * share
    with tempfile.TemporaryDirectory() as folder:
        corpus = write_audio_corpus(Path(folder), shape, voices=4)
        tests = corpus / "dev_test"
        path = (tests / "wav.scp").read_text().split()[1]
        samples, rate = soundfile.read(tests / path, dtype="int16")
        (tests / path).unlink()  # a hard link
        soundfile.write(tests / path, np.resize(samples, round(seconds * rate)), rate)
        (tests / "segments").unlink()
        jobs = {preset: _run(corpus, shape, {"preset": preset}, cores) for preset in ("rkhs", "default")}
    note = f"One test of {seconds / 3600:.3g} h in a small corpus."
    named = {f"long recording, `{preset}`": job for preset, job in jobs.items()}
    return [line for name, job in named.items() for line in _lines(name, job, note, LONG_RECORDING_GB)]


def _part(counts: tuple[int, ...], share: float) -> Any:
    return tuple(max(8, 2 * round(count * share / 2)) for count in counts)


def _run(corpus: Path, shape: Shape, system: dict[str, str], cores: int) -> Job:
    job = run_job(corpus, system, cores)
    if len(job.scores) != shape.trials or job.metrics["unscored"]:
        raise Failed("not every trial was scored")
    return job


def _lines(name: str, job: Job, note: str, limit: float = LIMIT_GB) -> list[Record]:
    peak = check_line(f"{name}: peak GB of a process", job.finished.peak_gb, at_most=limit)
    return [job_line(name, job, note), peak]
