"""What is known about a set of trials besides its scores: labels, speakers and conditions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from rkhs_dask.calibration.blocks import gather
from rkhs_dask.corpus.manifests.words import GENDER, assign_roles
from rkhs_dask.corpus.records import Column, Trials
from rkhs_dask.errors import UserError, suggestion
from rkhs_dask.evaluation.speaker_inference import Labels, infer_speakers
from rkhs_dask.evaluation.speakers import SpeakerPairs

if TYPE_CHECKING:
    from rkhs_dask.corpus.tables import TrialSet


@dataclass(frozen=True, eq=False)
class Key:
    """Labelled trials, with a speaker or gender (or None) for each of their model and test names."""

    trials: Trials
    model_speaker: Labels = None
    test_speaker: Labels = None
    model_gender: Labels = None

    @classmethod
    def from_trial_set(cls, trial_set: TrialSet) -> Key:
        """Return the trials of `trial_set`, with the speakers of its tests and the genders of its models."""
        return cls(
            trial_set.trials,
            model_speaker=_find_model_speakers(trial_set),
            test_speaker=trial_set.test.table["speaker"].gather(trial_set.test_ids),
            model_gender=trial_set.models.table["gender"].gather(trial_set.model_ids),
        )

    def precompute(self) -> None:
        """Cache all that measuring needs and that does not depend on scores. A second thread may call it."""
        _ = self._conditions, self.speaker_pairs
        if not why_undefined(self.trials.target):
            _ = self.speaker_pairs.weights

    def speakers(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the (models,) and the (tests,) speaker ids that `infer_speakers` gives."""
        return self._speakers

    @cached_property
    def _speakers(self) -> tuple[np.ndarray, np.ndarray]:
        return infer_speakers(self.trials, self.model_speaker, self.test_speaker)

    @cached_property
    def speaker_pairs(self) -> SpeakerPairs:
        """The trials, grouped by their pair of speakers."""
        return SpeakerPairs(self)

    def conditions(self) -> dict[str, Column]:
        """Return the columns to break metrics down by. The list's own `gender` outranks `model_gender`."""
        return self._conditions

    @cached_property
    def _conditions(self) -> dict[str, Column]:
        genders = pl.Series(self.model_gender).cast(pl.String)
        if not (genders != "").any():
            return self.trials.conditions
        genders = genders.fill_null("").replace("", "unknown")
        names = genders.unique().sort()
        codes = genders.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int32)
        return {"gender": Column(names, gather(codes, self.trials.model.codes))} | self.trials.conditions

    def partition(self, names: Sequence[str]) -> np.ndarray | None:
        """Number each trial's combination of these conditions: (trials,). None if there is none of them."""
        codes = None
        for column in filter(None, map(self.condition, names)):
            codes = column.codes if codes is None else codes * np.int64(len(column.names)) + column.codes
            if codes.max() > len(codes):
                codes = np.unique(codes, return_inverse=True)[1]
        return codes

    def condition(self, name: str) -> Column | None:
        """Return the condition of this name, in any letter case, or None."""
        wanted = {name.casefold(), *assign_roles([name], {"gender": GENDER})}
        return next((own for known, own in self.conditions().items() if known.casefold() in wanted), None)


def _find_model_speakers(trial_set: TrialSet) -> Labels:
    """Return the speaker of each model of the trials, if the models are recordings that have speakers."""
    entries = trial_set.enroll.table
    if entries["speaker"].count() and entries["name"].equals(trial_set.models.table["name"]):
        speakers = entries["speaker"].gather(trial_set.model_ids)
        return speakers if (speakers.cast(pl.String) != trial_set.trials.model.names).any() else None
    return None


def check_partitions(names: Sequence[str], keys: Sequence[Key]) -> None:
    """Raise for a partition that is a condition in none of the keys."""
    for name in names:
        if not any(key.condition(name) for key in keys):
            known = list(dict.fromkeys(known for key in keys for known in key.conditions()))
            hint = suggestion(name, known) or f"; they have {', '.join(known) or 'none'}"
            raise UserError(f"cannot equalise over {name!r}: the trials have no such condition column{hint}")


def why_undefined(target: np.ndarray | None) -> str | None:
    """Return why the labels `target` (trials,) give no error rates, or None if they do."""
    if target is None:
        return "the trials have no labels"
    if not target.any():
        return "there are no target trials"
    return "there are no nontarget trials" if target.all() else None
