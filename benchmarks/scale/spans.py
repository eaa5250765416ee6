"""A scheduler preload that logs when each task was submitted, became ready, started and ended."""

import json
import os
import time
from pathlib import Path
from typing import Any

from dask.utils import key_split
from distributed import Scheduler, SchedulerPlugin

LOG_VARIABLE = "BENCHMARK_SPANS"


class _Spans(SchedulerPlugin):
    def __init__(self, log: Path) -> None:
        self._log, self._submitted, self._ready = log, dict[Any, float](), dict[Any, float]()

    def transition(self, key: Any, start: str, finish: str, *_: Any, **details: Any) -> None:
        if finish == "waiting":
            self._submitted[key] = time.time()
        elif start == "waiting":
            self._ready[key] = time.time()
        for span in details.get("startstops", []) if finish == "memory" else []:
            if span["action"] == "compute":
                line = json.dumps(
                    [key_split(key), self._submitted[key], self._ready[key], span["start"], span["stop"]]
                )
                with self._log.open("a") as log:
                    print(line, file=log)


def dask_setup(scheduler: Scheduler) -> None:
    scheduler.add_plugin(_Spans(Path(os.environ[LOG_VARIABLE])))
