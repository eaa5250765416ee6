"""Comparing two files, and the questions about an archive, with CAM++ on AN4."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

import rkhs_dask
from benchmarks.harness.process import Failed, confined
from benchmarks.interfaces.clock import Clock
from benchmarks.interfaces.corpus import new_paths
from benchmarks.rows.neural_job import AN4, NETWORK


def _speakers() -> list[Path]:
    if not (AN4.exists() and NETWORK.exists()):
        raise Failed(f"this needs {AN4} and {NETWORK}")
    return sorted(AN4.iterdir())


def pairs(clock: Clock, folder: Path, longest: float) -> None:
    folder.mkdir()
    clips = [soundfile.read(path) for path in sorted(_speakers()[0].iterdir())]
    samples, rate = np.concatenate([own for own, _ in clips]), clips[0][1]
    for seconds in (3, longest):
        both = [folder / f"{seconds}-{side}.wav" for side in (0, 1)]
        for side, path in enumerate(both):
            soundfile.write(path, np.resize(np.roll(samples, -4 * rate * side), round(seconds * rate)), rate)
        clock.command(given := f"two files of {seconds:g} s", "compare", *both, "--network", NETWORK)
        with confined(clock.cores):
            clock.call("compare", given, partial(rkhs_dask.compare, *both, NETWORK))
            clock.call("embed", given, partial(rkhs_dask.embed, both, NETWORK))


def archive(clock: Clock, folder: Path, speakers: int | None) -> None:
    """On so many of AN4's speakers, or on all."""
    source, new, model = folder / "people", new_paths(folder), folder / "people.model"
    for own in _speakers()[:speakers]:
        shutil.copytree(own, source / own.name)
    clips = sorted(source.glob("*/*"))
    size, work = f"{len(clips):,} clips", ("--work", folder / "work", "--workers", clock.cores)
    options = ("--network", NETWORK, *work)

    def emptied() -> Path:
        shutil.rmtree(folder / "work", ignore_errors=True)
        return source

    clock.command(f"{size}, empty work folder", "embed", emptied, folder / "vectors.npy", *options)
    clock.command(cached := f"{size}, embedded", "search", source, clips[0], *options)
    clock.command(cached, "group", source, *options)
    clock.command(cached, "audit", source, *options)
    clock.command(cached, "enroll", new, "--folder", source, *options)
    opened = rkhs_dask.Archive(source, network=NETWORK, work=folder / "work", quiet=True)
    opened.enroll(model)
    clock.command(cached, "identify", model, source, *work)
    clock.command(f"{len(list(source.iterdir()))} speakers", "speakers", model)
    with confined(clock.cores):
        clock.call("Archive.search", f"{size}, loaded", partial(opened.search, clips[0]))
        clock.call("Archive.group", f"{size}, loaded", opened.group)
        clock.call("Archive.audit", f"{size}, loaded", opened.audit)
