"""The commands and `Experiment` methods that work on a whole corpus, with the `default` preset."""

import csv
from collections.abc import Callable
from itertools import count
from pathlib import Path

from benchmarks.harness.jobs import SYSTEM, write_config
from benchmarks.harness.process import confined
from benchmarks.interfaces.clock import Clock
from benchmarks.peers.lists import read_corpus
from rkhs_dask import Experiment

_numbers = count()


def new_paths(folder: Path) -> Callable[[], Path]:
    return lambda: folder / f"new{next(_numbers)}"


def measure(clock: Clock, corpus: Path, folder: Path) -> None:
    folder.mkdir()
    config, new = write_config(folder, corpus, {"preset": "default"}), new_paths(folder)
    recordings = [recording for part in read_corpus(corpus) for recording in part]
    size = f"{len(recordings):,} recordings"
    with (folder / "files.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "speaker"), *((r.path, r.speaker) for r in recordings)])

    def emptied() -> Path:
        if (folder / "work").exists():
            (folder / "work").rename(new())
        return config

    clock.command(f"{size}, empty work folder", "run", emptied, "--workers", clock.cores)
    rerun = clock.command(f"{size}, unchanged", "run", config).result
    clock.remark(
        "missed: it starts a cluster" if "Dashboard" in rerun.errors else "met: it starts no cluster"
    )
    for command in ("validate", "plan", "status"):
        clock.command(size, command, config)
    clock.command(size, "clean", config, "--yes")
    clock.command(size, "evaluate", folder / "work/results" / SYSTEM / "dev.scores", corpus / "dev_trials")
    clock.command(f"folders, {size}", "prepare", "folders", folder / "files.csv", new, "--network", "none")
    clock.command(size, "export", config, SYSTEM, new)
    clock.command(size, "vectors", config, SYSTEM, new)

    experiment = Experiment.from_toml(config)
    methods: dict[str, Callable[[], object]] = {
        "from_toml": lambda: Experiment.from_toml(config),
        "run": lambda: experiment.run(quiet=True),
        "validate": experiment.validate,
        "plan": experiment.plan,
        "status": experiment.status,
        "clean": experiment.clean,
        "export": lambda: experiment.export(SYSTEM, new(), quiet=True),
        "export_vectors": lambda: experiment.export_vectors(SYSTEM, new(), quiet=True),
    }
    with confined(clock.cores):
        for name, method in methods.items():
            clock.call(f"Experiment.{name}", f"{size}, all cached", method)
