"""Audio to scores with the `neural` preset, against sherpa-onnx merely extracting with the same network."""

from pathlib import Path

import numpy as np
import soundfile

from benchmarks.harness.bench import Bench
from benchmarks.harness.jobs import error_rates, run_job
from benchmarks.harness.process import ROOT, python
from benchmarks.harness.race import Row, Side, has_module
from benchmarks.peers.lists import models, read_corpus, rows

NETWORK, AN4 = ROOT.parent / "shared/network/campplus.onnx", ROOT.parent / "shared/an4/speakers"
SYSTEM = {"preset": "neural", "network": str(NETWORK)}


def long_recordings(bench: Bench) -> list[Row]:
    return [_race(bench, bench.corpus, "audio to scores, `neural`")] if _can_run(bench) else []


def short_recordings(bench: Bench) -> list[Row]:
    return [
        _race(
            bench, _write_an4(bench.scratch / f"an4-{times}", times), f"`neural` on AN4, {times} time(s) over"
        )
        for times in ((1, 5) if _can_run(bench) and AN4.exists() else ())
    ]


def _can_run(bench: Bench) -> bool:
    """There is no small network that both sides take, and so no quick form."""
    return NETWORK.exists() and not bench.quick


def _race(bench: Bench, corpus: Path, work: str) -> Row:
    def extract() -> np.ndarray:
        python("-m", "benchmarks.peers.sherpa", corpus, NETWORK, path, bench.cores, cores=bench.cores)
        return np.load(path)

    path = bench.scratch / "embeddings.npy"
    ours = Side("ours", lambda: run_job(corpus, SYSTEM, bench.cores), clock=lambda job: job.finished.seconds)
    peer = Side("sherpa-onnx, extracting only", extract, installed=has_module("sherpa_onnx"))
    run_job(bench.tiny, SYSTEM, 1)  # so that compiled code is cached
    bench.race_jobs(ours, peer)
    row = Row(work, ours, [peer], 2)
    row.notes = [
        f"Fresh processes on {bench.cores} cores. Our peak memory: {ours.result.finished.memory}.",
        "Our EER and minimum DCF: {:.2%}, {:.3f}.".format(*error_rates(corpus, ours.result.scores)),
    ]
    if peer.installed:
        rates = error_rates(corpus, _cosines(corpus, peer.result))
        row.notes.append("Those of its embeddings' cosines: {:.2%}, {:.3f}.".format(*rates))
    return row


def _cosines(corpus: Path, embeddings: np.ndarray) -> np.ndarray:
    background, enrolment, tests = read_corpus(corpus)
    units = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    of = dict(zip(background + enrolment + tests, units, strict=True))
    sums = {name: sum(of[one] for one in own) for name, own in models(enrolment).items()}
    tested = {one.name: of[one] for one in tests}
    return np.array(
        [sums[m] @ tested[t] / np.linalg.norm(sums[m]) for m, t, _ in rows(corpus / "dev_trials")]
    )


def _write_an4(folder: Path, times: int) -> Path:
    """As 16-bit PCM, each clip so many times with its own faint noise. Every other speaker is background.

    The others enrol one clip each, and meet all other clips of their gender.
    """
    rng, parts = np.random.default_rng(0), {"background": {}, "dev_enroll": {}, "dev_test": {}}
    for part in parts:
        (folder / part).mkdir(parents=True)
    for number, speaker in enumerate(sorted(AN4.iterdir())):
        for place, path in enumerate(sorted(speaker.iterdir())):
            samples, rate = soundfile.read(path)
            part = "background" if number % 2 else "dev_test" if place else "dev_enroll"
            for name in (f"{speaker.name}-{place}-{copy}" for copy in range(times)):
                soundfile.write(
                    folder / part / f"{name}.wav", samples + rng.normal(0, 3e-5, len(samples)), rate
                )
                parts[part][name] = speaker.name
    for part, speakers in parts.items():
        (folder / part / "wav.scp").write_text("".join(f"{name} {name}.wav\n" for name in speakers))
        (folder / part / "utt2spk").write_text("".join(f"{name} {who}\n" for name, who in speakers.items()))
    trials = (
        f"{model} {test} {'target' if who == model else 'nontarget'}\n"
        for model in dict.fromkeys(parts["dev_enroll"].values())
        for test, who in parts["dev_test"].items()
        if who[0] == model[0]
    )
    (folder / "dev_trials").write_text("".join(trials))
    return folder
