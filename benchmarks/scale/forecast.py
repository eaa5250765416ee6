"""From the tasks of one run to its serial share, and to an estimate for a larger cluster."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Stage:
    work: float
    """Seconds, summed over its tasks."""
    width: int
    """The most of its tasks that were waiting or running at once: more workers cannot help it."""


@dataclass(frozen=True)
class Profile:
    idle: float
    """Seconds in which no worker had a task: start-up, lists, steering and results."""
    serial: float
    """Those seconds, and the ones in which only one task was ready or running."""
    tasks: int
    stages: dict[str, Stage]

    @classmethod
    def read(cls, log: Path, seconds: float) -> Profile:
        """`log` is from `spans`, for a run that took `seconds`."""
        spans = defaultdict(list)
        for stage, *times in map(json.loads, log.read_text().splitlines()):
            spans[stage].append(times)
        stages = {}
        for name, times in spans.items():
            submitted, _, start, stop = np.transpose(times)
            stages[name] = Stage(float(np.sum(stop - start)), int(_open(submitted, stop)[1].max()))
        _, ready, start, stop = np.concatenate(list(spans.values())).T
        moments, running = _open(start, stop)
        busy = float(np.diff(moments)[running[:-1] > 0].sum())
        moments = np.sort(np.r_[ready, start, stop])
        ready_counts, running_counts = (
            np.searchsorted(np.sort(begin), moments, "right")
            - np.searchsorted(np.sort(stop), moments, "right")
            for begin in (ready, start)
        )
        parallel = float(np.diff(moments)[((ready_counts > 1) & (running_counts > 0))[:-1]].sum())
        return cls(seconds - busy, seconds - parallel, len(start), stages)

    @property
    def serial_share(self) -> float:
        """Of the time on one worker, what a second cannot take over."""
        alone = sum(stage.work for stage in self.stages.values() if stage.width == 1)
        return (self.idle + alone) / self.seconds(1)

    def seconds(self, workers: int, tasks_a_second: float = np.inf) -> float:
        """With stages one after another, each shared out evenly, and storage that keeps up."""
        busy = sum(stage.work / min(workers, stage.width) for stage in self.stages.values())
        return self.idle + max(busy, self.tasks / tasks_a_second)


def _open(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every moment at which an interval opens or closes, and how many are open after it."""
    moments = np.concatenate([stops, starts])
    order = np.argsort(moments, kind="stable")
    return moments[order], np.cumsum(np.where(order < len(stops), -1, 1))
