"""How far each stage has come, shown as bars on a terminal and as plain lines anywhere else."""

import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TaskID
from rich.progress import Progress as Bars

LINE_SECONDS = 10


def clock(seconds: float) -> str:
    """Format a duration as H:MM:SS."""
    return str(timedelta(seconds=round(seconds)))


@dataclass
class Stage:
    """The task counts and timings of one stage."""

    name: str
    total: int = 0
    done: int = 0
    audio_total: float = 0.0
    audio_seconds: float = 0.0
    """Seconds of audio in the finished tasks."""
    started: float | None = None
    spent: float = 0.0
    """Seconds from the start to the end of the latest task."""
    work_seconds: float = 0.0
    """Run time, summed over the finished tasks."""
    rounds: int = 0
    """Iterations of k-means or EM so far."""

    @property
    def running(self) -> bool:
        """Whether the stage has started and has tasks left."""
        return self.started is not None and self.done < self.total

    @property
    def hours(self) -> str:
        """The hours of audio done and in all, as text."""
        return f"{self.audio_seconds / 3600:,.2f} of {self.audio_total / 3600:,.2f}"

    @property
    def speed(self) -> float:
        """Seconds of audio processed per second."""
        return self.audio_seconds / self.spent if self.spent else 0.0

    @property
    def seconds_left(self) -> float | None:
        """The estimated time to the end, or None before a task has finished."""
        if self.started is None or not self.done:
            return None
        return (time.monotonic() - self.started) * (self.total / self.done - 1)

    def describe(self) -> str:
        """Return the stage's state in a few words."""
        if self.started is None:
            return "waiting"
        if self.done == self.total:
            return f"done in {self.spent:.1f} s"
        if self.seconds_left is not None:
            return f"{clock(self.seconds_left)} left"
        rounds = f", round {self.rounds}" if self.rounds else ""
        return f"running for {clock(time.monotonic() - self.started)}{rounds}"


class Progress:
    """Track and show a run's stages, in the order in which `expect` first names them."""

    def __init__(self, quiet: bool = False) -> None:
        self.run = f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"
        """A name for this run's logs, which no other file has."""
        self.stages: dict[str, Stage] = {}
        self.bad: list[str] = []
        """A line for each bad recording that is known so far."""
        self.listeners: list[Callable[[str], None]] = []
        """Functions that receive every plain line, even when bars are shown."""
        self._console = Console(
            stderr=True, quiet=quiet, markup=False, emoji=False, highlight=False, soft_wrap=True
        )
        columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), "{task.fields[note]}")
        self._bars = Bars(*columns, console=self._console, refresh_per_second=4, redirect_stdout=False)
        self._has_bars = self._console.is_terminal and not self._console.is_dumb_terminal and not quiet
        self._rows: dict[str, TaskID] = {}
        self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        if self._has_bars:
            self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._has_bars:
            self._bars.stop()

    def say(self, message: str, shown: bool = True) -> None:
        """Pass a message to the listeners, and print it if it is to be `shown`."""
        if shown:
            self._console.print(message)
        for listener in self.listeners:
            listener(message)

    def expect(self, name: str, tasks: int, audio_seconds: float = 0.0) -> None:
        """Set the tasks and the audio that a stage has left to do, adding the stage if it is new."""
        if name not in self.stages:
            self.stages[name], self._rows[name] = Stage(name), self._bars.add_task(name, note="")
        stage = self.stages[name]
        stage.total, stage.audio_total = stage.done + tasks, stage.audio_seconds + audio_seconds
        self._show(stage)

    def start(self, name: str) -> None:
        """Start the stage's clock, unless it is running."""
        stage = self.stages[name]
        stage.started = stage.started or time.monotonic()
        self._show(stage)

    def round(self, name: str) -> None:
        """Count one iteration of the stage."""
        if name in self.stages:
            self.stages[name].rounds += 1

    def finish(self, name: str, work_seconds: float, audio_seconds: float) -> None:
        """Count one finished task, with its run time and its seconds of audio."""
        stage, now = self.stages[name], time.monotonic()
        stage.done, stage.spent = stage.done + 1, now - (stage.started or now)
        stage.work_seconds += work_seconds
        stage.audio_seconds += audio_seconds
        self._show(stage)
        if stage.done == stage.total:
            self._report(stage)

    def tick(self) -> None:
        """Refresh the running stages. Call it about once a second."""
        due = time.monotonic() - self._last_line > LINE_SECONDS
        for stage in self.stages.values():
            if stage.running:
                self._show(stage)
                if due:
                    self._report(stage)

    def _report(self, stage: Stage) -> None:
        self._last_line = time.monotonic()
        audio = stage.speed and stage.audio_total >= 36  # less would read as 0.00 hours
        speed = f" ({stage.hours} hours, {stage.speed:,.0f}x real time)" if audio else ""
        self.say(f"{stage.name}: {stage.done}/{stage.total}, {stage.describe()}{speed}", not self._has_bars)

    def _show(self, stage: Stage) -> None:
        row = self._rows[stage.name]
        self._bars.update(row, total=stage.total, completed=stage.done, note=stage.describe())
