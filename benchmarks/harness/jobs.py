"""Running `rkhs-dask` on a corpus: a folder with background, dev_enroll, dev_test and dev_trials."""

import json
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from benchmarks.harness.process import Finished, python
from rkhs_dask import Experiment

SYSTEM = "timed"


@dataclass(frozen=True)
class Job:
    finished: Finished
    scores: np.ndarray
    metrics: dict[str, Any]
    work_gb: float
    files: int
    """In the work folder."""
    planned: dict[str, float]
    """What `plan` said beforehand of the memory of `driver_gb` and `worker_gb`."""


def write_config(folder: Path, corpus: Path, system: Mapping[str, Any], trials: Path | None = None) -> Path:
    """Its work folder is `folder/work`."""
    dev = {"enroll": (corpus / "dev_enroll").resolve(), "test": (corpus / "dev_test").resolve()}
    dev["trials"] = trials or corpus / "dev_trials"
    data = {"background": str(corpus / "background"), "dev": {key: str(path) for key, path in dev.items()}}
    config = folder / "config.toml"
    config.write_text(tomli_w.dumps({"work": "work", "data": data, "systems": {SYSTEM: dict(system)}}))
    return config


def run_job(
    corpus: Path,
    system: Mapping[str, Any],
    cores: int,
    trials: Path | None = None,
    environment: Mapping[str, str] | None = None,
) -> Job:
    """From an empty work folder, with one worker for each core."""
    with tempfile.TemporaryDirectory() as folder:
        config = write_config(Path(folder), corpus, system, trials)
        # The voice detector takes about one generated voice in 10,000 for music.
        command = ["-m", "rkhs_dask", "run", config, "--workers", cores, "--skip-bad"]
        plan = Experiment.from_toml(config).plan()
        finished = python(*command, cores=cores, environment=environment)
        results = Path(folder, "work", "results")
        metrics = json.loads((results / "metrics.json").read_text())[SYSTEM]["dev"]
        sizes = [path.stat().st_size for path in results.parent.rglob("*") if path.is_file()]
        planned = {"driver_gb": plan.driver_memory / 1e9, "worker_gb": plan.worker_memory / 1e9}
        scores = read_scores(results / SYSTEM / "dev.scores")
        return Job(finished, scores, metrics, sum(sizes) / 1e9, len(sizes), planned)


def read_scores(path: Path) -> np.ndarray:
    import polars

    return polars.read_csv(path, separator=" ", has_header=False, columns=[2]).to_series().to_numpy()


def error_rates(corpus: Path, scores: np.ndarray) -> tuple[float, float]:
    """The EER and the minimum DCF of scores in the order of the trial list."""
    from rkhs_dask.evaluation.metrics import NIST, Roc, equal_error

    target = np.loadtxt(corpus / "dev_trials", str, usecols=2) == "target"
    roc = Roc(scores[target].astype(np.float32), scores[~target].astype(np.float32))
    return float(equal_error(roc.p_miss, roc.p_fa)), float(NIST.cost(roc.p_miss, roc.p_fa).min())
