"""Timing several sides in turn, and what comes of it."""

import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from statistics import median
from typing import Any

import numpy as np

from benchmarks.harness.process import Failed


@dataclass
class Side:
    name: str
    run: Callable[[], Any]
    scale: float = 1.0
    """For a side that does part of the work: what its time is multiplied by."""
    installed: bool = True
    warm: bool = False
    """Run once untimed first, for code that is compiled or loaded on its first call."""
    clock: Callable[[Any], float] | None = None
    """Reads the seconds from the result, for a side that times itself."""
    seconds: list[float] = field(default_factory=list)
    result: Any = None


@dataclass
class Row:
    work: str
    ours: Side
    peers: list[Side]
    target: float | None
    """The least ratio of the fastest peer's time to ours."""
    notes: list[str] = field(default_factory=list)
    shortfall: str | None = None
    """Why the target is missed whatever the ratio."""

    def ratio(self, peer: Side) -> tuple[float, float, float]:
        """Of the medians, then the worst and the best pairing of runs."""
        ours, theirs = self.ours.seconds, peer.seconds
        return median(theirs) / median(ours), min(theirs) / max(ours), max(theirs) / min(ours)

    @property
    def fastest(self) -> Side | None:
        return min(timed(self.peers), key=lambda peer: median(peer.seconds), default=None)

    @property
    def verdict(self) -> str:
        if self.target is None or self.fastest is None:
            return "" if self.fastest else "not measured"
        if self.shortfall:
            return f"missed: {self.shortfall}"
        if self.ratio(self.fastest)[0] < self.target:
            return "missed"
        return "met" if all(peer.installed for peer in self.peers) else "met, among the installed peers"


def race(sides: Sequence[Side], repeats: int, timeout: float) -> None:
    """Run the sides in turn, `repeats` times. One that has taken `timeout` seconds is not run again."""
    sides = [side for side in sides if side.installed]
    for side in sides:
        if side.warm:
            side.run()
    spent = [0.0] * len(sides)
    for _ in range(repeats):
        for number, side in enumerate(sides):
            if spent[number] < timeout:
                start = time.perf_counter()
                side.result = side.run()
                seconds = time.perf_counter() - start
                spent[number] += seconds
                side.seconds.append(side.scale * (side.clock(side.result) if side.clock else seconds))


def timed(sides: Sequence[Side]) -> list[Side]:
    return [side for side in sides if side.seconds]


def has_module(name: str) -> bool:
    try:
        return find_spec(name) is not None
    except ModuleNotFoundError:  # its parent package
        return False


def has_kaldi() -> bool:
    return shutil.which("gmm-global-est") is not None


def agree(peer: Side, what: str, difference: float, tolerance: float) -> str:
    """A note on how far a peer's result is from ours, which must be within `tolerance`."""
    if not difference <= tolerance:
        raise Failed(f"{peer.name}: {what} is {difference:.2g}, and at most {tolerance:g} is allowed")
    return f"{peer.name}: {what} is {difference:.1g}."


def relative_error(ours: Any, theirs: Any) -> float:
    return float(np.abs(np.subtract(ours, theirs)).max() / np.abs(theirs).max())
