"""Trials grouped by their pair of speakers: the unit of resampling and of cross-validation."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from rkhs_dask.calibration.blocks import split_blocks
from rkhs_dask.evaluation.speaker_inference import count_distinct_speakers

if TYPE_CHECKING:
    from rkhs_dask.evaluation.key import Key

REPLICATES = 1000
MAX_GROUPS = 100
"""More speakers than this are dealt at random into this many groups, which then stand in for them.
Groups of independent speakers are independent, and the work stops growing with the square of the speakers."""
MAX_OVERCOUNT = 4
"""Beyond this, an interval that is wide enough for the worst case says nothing."""


class SpeakerPairs:
    """Numbers each trial's pair of speaker groups: `pair` (trials,) indexes `first` and `second`."""

    def __init__(self, key: Key) -> None:
        model, test = key.speakers()
        trials = key.trials
        has_targets = np.zeros(max(model.max(initial=0), test.max(initial=0)) + 1, bool)
        if trials.target is not None:
            has_targets[model[trials.model.codes[trials.target]]] = True
        self.at_most = int(has_targets.sum())
        self.at_least = count_distinct_speakers(key, has_targets)
        """With `at_most`, bounds on the number of people who have target trials."""
        self.target_speakers = self.at_most if self.at_least == self.at_most else None
        """That number, if it is certain."""
        self.overcount = self.at_most / self.at_least if self.at_least else 1.0
        """How many of the resampled speakers may be one person, on average."""
        self.groups = min(len(has_targets), MAX_GROUPS)

        # Speakers with target trials are dealt first, so that groups and folds get equal shares of them.
        order = np.lexsort([np.random.default_rng(0).random(len(has_targets)), ~has_targets])
        group = (np.argsort(order) % self.groups).astype(np.uint8)
        self.members = group[np.r_[model, test]]
        """The group of each model, and then of each test."""
        self.first, self.second = np.triu_indices(self.groups)
        number = np.zeros((self.groups, self.groups), np.uint16)
        number[self.first, self.second] = number[self.second, self.first] = np.arange(len(self.first))
        model_offsets, test_groups = group[model] * np.uint16(self.groups), group[test]
        self.pair = np.empty(len(trials), np.uint16)
        for block in split_blocks(len(trials)):
            cells = model_offsets.take(trials.model.codes[block]) + test_groups.take(trials.test.codes[block])
            self.pair[block] = number.take(cells)

    @cached_property
    def weights(self) -> np.ndarray:
        """How often each pair's trials occur in each bootstrap draw of the groups: (pairs, REPLICATES).

        A trial between two speakers occurs once for each combination of their copies; a trial within one
        speaker occurs once for each copy.
        """
        chances = np.full(self.groups, 1 / self.groups)
        draws = np.random.default_rng(1).multinomial(self.groups, chances, REPLICATES)
        copies = np.ascontiguousarray(draws.T, np.float32)
        weights = np.empty((len(self.first), REPLICATES), np.float32)
        for block in split_blocks(len(weights), self.groups):
            np.multiply(copies[self.first[block]], copies[self.second[block]], out=weights[block])
        weights[self.first == self.second] = copies
        return weights
