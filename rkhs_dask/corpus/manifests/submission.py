"""Result files in the layouts that NIST's evaluations of 2004 to 2008 asked for."""

import re
from typing import BinaryIO

import numpy as np

from rkhs_dask.corpus.manifests.columns import rename
from rkhs_dask.corpus.manifests.scores import write_fields
from rkhs_dask.corpus.manifests.words import quoted, split_segment
from rkhs_dask.corpus.records import Column
from rkhs_dask.corpus.tables import TrialSet
from rkhs_dask.errors import UserError

YEARS = (2004, 2005, 2006, 2008)


def check_submission(
    trial_set: TrialSet, *, year: int, train_condition: str, test_condition: str, adaptation: str = "n"
) -> None:
    """Check, before any scoring, that `write_submission` can write this set."""
    _build_fields(trial_set, year, [train_condition, adaptation, test_condition])


def write_submission(
    file: BinaryIO,
    trial_set: TrialSet,
    scores: np.ndarray,
    decisions: np.ndarray,
    *,
    year: int,
    train_condition: str,
    test_condition: str,
    adaptation: str = "n",
) -> None:
    """Write lines such as `1side n 1side m 7301 xqaa t 1.25`; from 2005 the channel follows the segment."""
    fields = _build_fields(trial_set, year, [train_condition, adaptation, test_condition])
    write_fields(file, [*fields, Column(["f", "t"], np.asarray(decisions, bool).astype(np.int32))], scores)


def check_settings(year: int, conditions: list[str]) -> None:
    """Check that the year's layout is known, and that each condition is one word."""
    if year == 2007:
        raise UserError("NIST held no speaker recognition evaluation in 2007")
    if year not in YEARS:
        raise UserError(f"submission layouts are known for {YEARS[0]} to {YEARS[-1]}, not for {year}")
    if bad := [word for word in conditions if word.split() != [word]]:
        raise UserError(f"a submission's conditions and adaptation are single words, not {bad[0]!r}")


def _build_fields(trial_set: TrialSet, year: int, conditions: list[str]) -> list[Column]:
    """Return the text of each trial's model, with `conditions` and its gender, and of its test."""
    check_settings(year, conditions)
    trials, models = trial_set.trials, trial_set.models.table[trial_set.model_ids]
    if len(ungendered := models["name"].filter(models["gender"].is_null())):
        raise UserError(
            f"a submission gives each model's gender, but the enrolment's spk2gender lacks "
            f"{len(ungendered):,} model(s), first {ungendered[0]!r}"
        )
    genders = dict(models["name", "gender"].iter_rows())
    tests = trial_set.test.table["name", "channel"][trial_set.test_ids]
    channels: dict[str, int] = dict(tests.drop_nulls().iter_rows())

    def format_segment(name: str) -> str:
        segment, channel = split_segment(name)
        if channel is None and name in channels:
            channel = channels[name]
            if channel > 1:
                raise UserError(
                    f"{trial_set.test[name].origin}: a submission can only name the channels a and b"
                )
            segment = re.sub(f"[-_]{'ab'[channel]}$", "", segment, flags=re.IGNORECASE)
        return f"{quoted(segment)} {'ab'[channel or 0]}" if year > 2004 else quoted(segment)

    model = rename(trials.model, lambda name: f"{' '.join(conditions)} {genders[name]} {quoted(name)}")
    test = rename(trials.test, format_segment)
    if len(test.names) < len(trials.test.names):
        hint = "; the layout of 2004 has no channel" if year == 2004 else ""
        raise UserError(f"different test recordings would have the same name in the submission{hint}")
    return [model, test]
