"""Timing one call or command into one line of the table."""

from collections.abc import Callable
from dataclasses import dataclass, field

from benchmarks.harness.process import Finished, python
from benchmarks.harness.race import Side, race
from benchmarks.harness.report import Record, spread

PATIENCE = 2.0


@dataclass
class Clock:
    repeats: int
    cores: int
    lines: list[Record] = field(default_factory=list)

    def call(self, entry: str, given: str, run: Callable[[], object], *, warm: bool = True) -> Side:
        side = Side(entry, run, warm=warm)
        race([side], self.repeats, PATIENCE)
        self.lines.append(
            {"entry": f"`{entry}`", "input": given, "seconds": spread(side.seconds), "Data": side.seconds}
        )
        return side

    def command(self, given: str, *arguments: object) -> Side:
        """A fresh process each time. An argument that is a function is called anew for each run."""

        def run() -> Finished:
            words = [argument() if callable(argument) else argument for argument in arguments]
            return python("-m", "rkhs_dask", *words, cores=self.cores)

        return self.call(f"rkhs-dask {arguments[0]}", given, run, warm=False)

    def remark(self, text: str) -> None:
        self.lines[-1]["remark"] = text
