"""Keeps a job's part of the dashboard page up to date."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Self

from jinja2 import Environment, PackageLoader

from rkhs_dask.cluster.dashboard import JOBS, LAST_VISIT, add_job_page
from rkhs_dask.cluster.progress import Progress, clock
from rkhs_dask.cluster.watchdog import ANSWER_SECONDS, Watchdog

Rate = tuple[str, str, float, float]
"""System, set, EER and minimum DCF."""
_TEMPLATES = Environment(loader=PackageLoader("rkhs_dask.cluster"), autoescape=True)


class JobPage:
    """Within a `with` block, publish a job's progress at `link` every second.

    `rates` may be costly, so it is called only while the page is open in a browser.
    """

    def __init__(
        self, name: str, progress: Progress, watchdog: Watchdog, rates: Callable[[], list[Rate]]
    ) -> None:
        self._name, self._progress, self._watchdog, self._find_rates = name, progress, watchdog, rates
        self._rates: Sequence[Rate] = ()
        self._state, self._last_visit = "running", None
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._keep_up, daemon=True)
        self.link = add_job_page(watchdog.client)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, error: type | None, *_: object) -> None:
        self._state = "stopped" if error else "computed"
        self._ended.set()
        self._thread.join(1 if error else ANSWER_SECONDS)

    def _keep_up(self) -> None:
        self._update()
        while not self._ended.wait(1):
            self._update()
        self._update()

    def _update(self) -> None:
        client = self._watchdog.client
        with suppress(OSError, RuntimeError, AttributeError):  # the run itself reports a lost scheduler
            before, self._last_visit = self._last_visit, client.get_metadata(LAST_VISIT, None)
            watched = {"running": self._last_visit != before, "computed": self._last_visit is not None}
            if watched.get(self._state):
                self._rates = self._find_rates()
            client.set_metadata([JOBS, self._name], self._html())

    def _html(self) -> str:
        stages = list(self._progress.stages.values())
        begun = [stage for stage in stages if stage.audio_total and stage.started]
        audio = begun[-1] if begun else None
        left = [stage.seconds_left for stage in stages if stage.seconds_left]
        of = f" ({audio.name})" if audio else ""
        headlines = {
            "State": self._state,
            "Workers": self._watchdog.workers,
            f"Hours of audio{of}": audio.hours if audio else "–",
            f"Against real time{of}": f"{audio.speed:,.0f}×" if audio and audio.speed else "–",
            "Time left (running stages)": clock(max(left)) if left and self._state == "running" else "–",
            "Bad recordings": len(self._progress.bad),
        }
        return _TEMPLATES.get_template("job.html.j2").render(
            name=self._name, headlines=headlines, stages=stages, rates=self._rates, bad=self._progress.bad
        )
