"""Kaldi's `utt2dur`: the seconds of each recording or speaker model."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from rkhs_dask.corpus.manifests import words
from rkhs_dask.corpus.manifests.columns import spread
from rkhs_dask.corpus.manifests.table import Table
from rkhs_dask.corpus.manifests.validation import Speller, ValidationErrors
from rkhs_dask.corpus.records import Trials
from rkhs_dask.errors import UserError

_ROLES = {"utterance": words.UTTERANCE + " model modelid", "duration": "dur seconds length"}


def read_durations(paths: Sequence[Path]) -> dict[str, float]:
    """Return the seconds by id, from all of these files."""
    findings, seconds = ValidationErrors(), dict[str, float]()
    for path in paths:
        table = Table(path, findings, _ROLES)
        for line, (name, text) in table.records(["utterance", "duration"]):
            if not words.is_number(text) or not 0 < float(text) < math.inf:
                table.fault(line, "bad durations", f"{text!r} is not a number of seconds like 12.5")
            elif seconds.setdefault(name, float(text)) != float(text):
                table.fault(line, "ids with two durations", f"{name!r} already has {seconds[name]:g} s")
    findings.raise_any()
    return seconds


def trial_durations(trials: Trials, seconds: Mapping[str, float]) -> np.ndarray:
    """Return (trials, 2): the seconds of each trial's model and test."""
    if lacking := [
        name for side in (trials.model, trials.test) for name in side.names if name not in seconds
    ]:
        hint = Speller(seconds).suggest(lacking[0])
        raise UserError(f"{len(lacking):,} model(s) or test(s) have no duration, first {lacking[0]!r}{hint}")
    return np.column_stack([spread(side, seconds.__getitem__, float) for side in (trials.model, trials.test)])
