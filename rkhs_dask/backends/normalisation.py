"""Score normalisation against a cohort of background recordings."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, StrictInt

from rkhs_dask.backends.membership import LeaveOut, closest_speakers
from rkhs_dask.component import Component


class Normalisation(LeaveOut, Component):
    """Standardises a score by its model's scores on the cohort (Z-norm), or by its test's (T-norm).

    S-norm is the mean of the two. Adaptive S-norm takes each side's highest `cohort_top` scores only.
    """

    norm: Literal["none", "z", "t", "s", "as"] = "none"
    cohort: Annotated[StrictInt, Field(ge=2, le=20_000)] = 2000
    cohort_top: Annotated[StrictInt, Field(ge=2)] = 150

    @property
    def sides(self) -> str:
        """Which of `z` and `t` the norm uses."""
        return {"none": "", "z": "z", "t": "t", "s": "zt", "as": "zt"}[self.norm]

    def unread(self) -> set[str]:
        return {"none": {"cohort", "cohort_top", "leave_out"}, "as": set()}.get(self.norm, {"cohort_top"})

    def statistics(self, scores: np.ndarray, speakers: np.ndarray) -> np.ndarray:
        """Return (rows, 2): the mean and deviation of each row of scores on a cohort with these speakers."""
        if self.leave_out:
            scores = np.where(closest_speakers(scores, speakers, self.leave_out), -np.inf, scores)
        if self.norm == "as" and self.cohort_top < scores.shape[1]:
            scores = np.partition(scores, -self.cohort_top)[:, -self.cohort_top :]
        values, counts = scores.astype(np.float64), scores.shape[1]
        if self.leave_out:
            counts = counts - (is_left_out := scores == -np.inf).sum(1)
            values[is_left_out] = 0
        means = values.sum(1) / counts
        values -= means[:, None]
        if self.leave_out:
            values[is_left_out] = 0
        return np.column_stack([means, np.maximum(np.sqrt(np.vecdot(values, values) / counts), 1e-9)])


def normalised(scores: np.ndarray, statistics: list[np.ndarray]) -> np.ndarray:
    """Standardise scores. `statistics` holds, for each side in use, a mean and a deviation for each score."""
    if not statistics:
        return scores
    return np.mean([(scores - side[..., 0]) / side[..., 1] for side in statistics], axis=0)
