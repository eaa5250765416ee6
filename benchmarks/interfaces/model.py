"""Enrolling, verifying and identifying with an exported model, on short and long recordings."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import soundfile
from threadpoolctl import threadpool_limits

from benchmarks.harness.jobs import SYSTEM, write_config
from benchmarks.harness.process import confined, python
from benchmarks.harness.report import figure
from benchmarks.interfaces.clock import Clock
from benchmarks.peers.lists import RATE, read_part
from rkhs_dask import Verifier

SPEAKERS, VERIFY_SPEED = 20, 300


def _on_one_core(clock: Clock, seconds: float, entry: str, given: str, run: Callable[[], object]) -> None:
    with confined(1), threadpool_limits(1):
        speed = seconds / median(clock.call(entry, given, run).seconds)
    verdict = f"; {'met' if speed >= VERIFY_SPEED else 'missed'}: the target is {VERIFY_SPEED}"
    clock.remark(f"{figure(speed)} times real time on one core" + verdict * (entry == "Verifier.verify"))


def measure(clock: Clock, corpus: Path, folder: Path, preset: str, longest: float) -> None:
    folder.mkdir()
    model, config = folder / "model", write_config(folder, corpus, {"preset": preset})
    python("-m", "rkhs_dask", "export", config, SYSTEM, model, cores=clock.cores)
    size = f"`{preset}`, {model.stat().st_size / 1e6:.0f} MB"
    clock.call("Verifier", size, lambda: Verifier(model))

    verifier, voices = Verifier(model), [r.samples() for r in read_part(corpus / "dev_enroll")[:SPEAKERS]]
    for number, voice in enumerate(voices):
        verifier.enroll(f"speaker{number}", (voice, RATE))
    for seconds in (2, longest):
        samples, path = np.resize(voices[0][RATE:], round(seconds * RATE)), folder / f"{seconds}.wav"
        soundfile.write(path, samples, RATE)
        given = f"`{preset}`, {seconds:g} s"
        timed = partial(_on_one_core, clock, seconds)
        timed("Verifier.enroll", given, partial(verifier.enroll, "speaker0", path, replace=True))
        timed("Verifier.verify", given, partial(verifier.verify, "speaker0", path))
        timed("Verifier.verify", f"{given} in memory", partial(verifier.verify, "speaker0", (samples, RATE)))
        timed("Verifier.identify", f"{given}, {len(voices)} speakers", partial(verifier.identify, path))
        clock.command(given, "enroll", model, "speaker0", path, "--replace")
        clock.command(given, "verify", model, "speaker0", path)
        clock.command(f"{given}, {len(voices)} speakers", "identify", model, path)
