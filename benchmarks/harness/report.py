"""The command line, the description of the machine and the output that all three suites share."""

import argparse
import json
import os
import platform
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from statistics import median
from typing import Any

import psutil
from threadpoolctl import threadpool_info

from benchmarks.harness.generated import Shape, write_audio_corpus
from benchmarks.harness.process import ROOT, Failed

Record = dict[str, Any]
"""One line of a table. Lower-case keys are its columns; `Notes` and `Data` go below it and into the JSON."""

_PACKAGES = ("rkhs-dask", "numpy", "scipy", "numba", "scikit-learn", "dask", "distributed", "zarr")


def parser(suite: str, description: str | None, names: Iterable[str]) -> argparse.ArgumentParser:
    known = list(names)

    def name(text: str) -> str:
        if text not in known:
            raise argparse.ArgumentTypeError(f"choose from {', '.join(known)}")
        return text

    made = argparse.ArgumentParser(description=description)
    made.add_argument("names", nargs="*", type=name, metavar="NAME", help=f"{', '.join(known)}; default all")
    made.add_argument("--quick", action="store_true", help="small sizes, only to see that it works")
    made.add_argument("--cores", type=int, default=2, help="for whole jobs (default 2)")
    default = ROOT / "work" / "benchmarks" / f"{suite}-{time.strftime('%Y%m%d-%H%M%S')}.json"
    made.add_argument("--json", type=Path, default=default, help="default: a new file in work/benchmarks")
    return made


def add_corpus_options(command: argparse.ArgumentParser) -> None:
    source = command.add_mutually_exclusive_group()
    source.add_argument("--corpus", type=Path, help="8 kHz audio laid out like libri-phone, the default")
    source.add_argument("--hours", type=float, help="generate a corpus of this size (--quick: 0.5)")


def chosen_corpus(options: argparse.Namespace, folder: Path) -> Path:
    """A generated one goes into `folder`."""
    if options.hours or (options.quick and not options.corpus):
        return write_audio_corpus(folder, Shape.of_hours(options.hours or 0.5), 4 if options.quick else 32)
    corpus = (options.corpus or ROOT.parent / "shared" / "speech").resolve()
    if not (corpus / "dev_trials").exists():
        raise SystemExit(f"{corpus} holds no dev_trials; give --corpus or --hours")
    return corpus


def publish(
    measures: Mapping[str, Callable[[], list[Record]]],
    options: argparse.Namespace,
    packages: Sequence[str] = (),
) -> int:
    """Measure, saving after every step, and print. Returns the exit status: 1 if a measurement failed."""
    load, records, failures = os.getloadavg()[0], list[Record](), list[str]()
    options.json.parent.mkdir(parents=True, exist_ok=True)
    for name in options.names or measures:
        start = time.perf_counter()
        try:
            records += measures[name]()
        except Failed as error:
            failures.append(f"{name}: {error}")
        print(f"{name} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
        saved = {"machine": machine(load, packages), "options": vars(options), "failures": failures}
        options.json.write_text(json.dumps(saved | {"records": records}, indent=1, default=str))
    if options.quick:
        print("Reduced sizes: these figures say nothing about the targets.\n")
    print(markdown(records), *(f"FAILED {failure}" for failure in failures), sep="\n\n", end="\n\n")
    print(*(f"- {key}: {value}" for key, value in machine(load, packages).items()), sep="\n")
    print(f"Saved {options.json}", file=sys.stderr)
    return int(bool(failures))


def markdown(records: Sequence[Record]) -> str:
    columns = [key for key in dict.fromkeys(key for record in records for key in record) if key.islower()]
    lines = [columns, ["---"] * len(columns), *([str(r.get(key, "")) for key in columns] for r in records)]
    notes = [f"- **{r[columns[0]]}.** {' '.join(r['Notes'])}" for r in records if r.get("Notes")]
    return "\n".join([*(f"| {' | '.join(line)} |" for line in lines), "", *notes]).rstrip()


def figure(value: float) -> str:
    return f"{value:.3g}" if value < 999 else f"{value:,.0f}"


def spread(values: Sequence[float]) -> str:
    """The median and the range."""
    within = f"{figure(min(values))}–{figure(max(values))}" if len(values) > 1 else "one run"
    return f"{figure(median(values))} ({within})"


def machine(load: float, packages: Sequence[str]) -> dict[str, str]:
    names = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")]
    processor = names[0].partition(": ")[2] if names else platform.machine()
    kernels = {
        f"{pool['internal_api']} {pool['version']} ({pool.get('architecture')})"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    forced = os.environ.get("OPENBLAS_CORETYPE")
    return {
        "hardware": f"{processor}, {len(os.sched_getaffinity(0))} cores, "
        f"{psutil.virtual_memory().total / 1e9:.0f} GB; load {load:.1f} at the start",
        "BLAS": ", ".join(sorted(kernels))
        + (f"; OPENBLAS_CORETYPE forces {forced}, which may slow it" if forced else ""),
        "versions": ", ".join(
            [f"Python {platform.python_version()}", *map(_version, [*_PACKAGES, *packages])]
        ),
    }


def _version(package: str) -> str:
    try:
        return f"{package} {version(package)}"
    except PackageNotFoundError:
        return f"{package} not installed"
