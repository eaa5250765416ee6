"""Whether a background is fit for use, and which of its rows serve each purpose."""

import numpy as np

from rkhs_dask.backends.sampling import sample_speakers
from rkhs_dask.config.system_spec import Part, SystemSpec
from rkhs_dask.errors import UserError
from rkhs_dask.pipeline.sharding import Layout, Purpose

MIN_RECORDINGS = 3
MIN_GENDER_RECORDINGS = 10
"""With fewer background recordings of a speaker's gender, the whole background serves."""


class Background:
    """One system's view of the background. A pool is the part that serves a gender: `m`, `f` or `all`."""

    def __init__(self, layout: Layout, spec: SystemSpec, is_good: np.ndarray) -> None:
        self._layout, self._spec, self._is_good = layout, spec, is_good
        genders = layout.genders[layout.background[is_good[layout.background]]]
        self.pools = {
            gender: gender
            if spec.background.match_gender and np.sum(genders == gender) >= MIN_GENDER_RECORDINGS
            else "all"
            for gender in ("m", "f", "all")
        }
        """By a speaker model's gender, with `all` for an unknown one."""
        capacity = spec.backend.background_limit - spec.background.degraded
        self.has_implicit_cohort = spec.compact and spec.norm.sides == "zt" and spec.norm.cohort <= capacity
        """Whether the cohort is the start of what the back end is fitted to, and so needs no storing."""

    def get_rows(self, pool: str) -> np.ndarray:
        """Return the good rows of `pool`, with augmented copies. An unknown gender is in every pool."""
        rows = self._layout.get_background_rows(self._spec.background.augment)
        return rows[self._is_good[rows] & (np.isin(self._layout.genders[rows], [pool, ""]) | (pool == "all"))]

    def get_training_rows(self, pool: str) -> np.ndarray:
        """Return the rows of `pool` that the back end is fitted to, and then their degraded copies."""
        rows, speakers = self.get_rows(pool), self._layout.speakers
        rows = rows[~self._find_held_out(rows)]
        copies = self._layout.purpose_rows.get(Purpose("degraded", self._spec.background.degraded), rows[:0])
        copies = copies[self._is_good[copies] & np.isin(speakers[copies], speakers[rows])]
        limit = self._spec.backend.background_limit - len(copies)
        return np.concatenate([sample_speakers(rows, speakers, limit), copies])

    def get_cohort_rows(self, pool: str, side: str) -> np.ndarray:
        """Return the rows that models are scored on (`side` z), or that are enrolled to score tests (t)."""
        is_held_out = self._find_held_out(rows := self.get_rows(pool))
        if self.has_implicit_cohort:
            return self.get_training_rows(pool)[: min(len(rows), self._spec.norm.cohort)]
        return (rows[is_held_out] if side == "z" and is_held_out.any() else rows)[: self._spec.norm.cohort]

    def _find_held_out(self, rows: np.ndarray) -> np.ndarray:
        """Mask every third speaker, where a model would otherwise be normalised on what it learned to reject.

        An SVM gives all its support vectors the same score, which hides how real impostors spread.
        """
        if not (self._spec.backend.opposes_background and "z" in self._spec.norm.sides):
            return np.zeros(len(rows), bool)
        is_held_out = np.unique(self._layout.speakers[rows], return_inverse=True)[1] % 3 == 2
        if is_held_out.sum() < 2:
            norm = self._spec.norm.norm
            raise UserError(f"norm = {norm!r} with an SVM needs more background speakers: six of each gender")
        return is_held_out


def check_background(part: Part, frame_counts: np.ndarray) -> None:
    """Raise `UserError` if the background's `frame_counts` are too little for `part` to learn from."""
    if (usable_count := np.count_nonzero(frame_counts)) < MIN_RECORDINGS:
        raise UserError(
            f"the background has {usable_count} usable recording(s) and needs at least {MIN_RECORDINGS}; "
            "hundreds are advisable. The preset `neural` needs none"
        )
    if (learner := part.learner) and frame_counts.sum() < learner.needed:
        raise UserError(
            f"the background has at most {frame_counts.sum():,} frames to learn from, and the stage "
            f"{learner.name} needs {learner.needed:,} "
            f"({learner.needed / part.extractor.frame_rate:.0f} s of speech): "
            "add audio, or lower `representers` or `components`"
        )
