"""What the report says about a run besides its scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rkhs_dask.corpus.tables import TrialSet


@dataclass(frozen=True)
class RunWarning:
    """A warning, with all the recordings that it is about where its message does not name them."""

    message: str
    recordings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Skipped:
    """A recording that could not be used."""

    id: str
    origin: str
    cause: str
    trials: int
    """How many trials it leaves without a score."""
    systems: Sequence[str] = ()
    """Those that could not use it."""


@dataclass(frozen=True)
class RunFacts:
    """The config, settings, skipped recordings, timings, versions, warnings and lists of a run."""

    config: str = ""
    """The text of the config, shown as it is: take any credentials out first."""
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By system, its resolved settings, which may be nested."""
    sweeps: Mapping[str, Mapping[str, Mapping[str, Any]]] = field(default_factory=dict)
    """`{family: {system: {swept setting: value}}}`"""
    skipped: Sequence[Skipped] = ()
    seconds: Mapping[str, float] = field(default_factory=dict)
    """By stage, in the order of the run."""
    versions: Mapping[str, str] = field(default_factory=dict)
    warnings: Sequence[RunWarning] = ()
    sets: Mapping[str, TrialSet] = field(default_factory=dict)
