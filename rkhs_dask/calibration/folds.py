"""Cross-validation by speaker over trials, which have a speaker on each side."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from rkhs_dask.calibration.blocks import gather, sum_by_code

if TYPE_CHECKING:
    from rkhs_dask.evaluation.speakers import SpeakerPairs

FOLDS = 5
CELL_COUNT = 1 << FOLDS


class Folds:
    """Splits speakers into five folds, and trials into one cell for each pair of folds.

    A cell is predicted from the cells that share no fold with it. So every trial is held out once,
    and neither of its speakers occurs, on either side, in what it is predicted from.
    Only the trials marked `scored` take part.
    """

    def __init__(self, pairs: SpeakerPairs, target: np.ndarray, scored: np.ndarray) -> None:
        folds_of_pair = (1 << pairs.first % FOLDS | 1 << pairs.second % FOLDS).astype(np.uint8)
        self.cell = gather(folds_of_pair, pairs.pair) * scored
        """By trial. A cell's number has one bit set for each of its folds; 0 is for unscored trials."""
        self.groups = pairs.members
        self.target = target
        counts = sum_by_code(self.cell + np.uint8(CELL_COUNT) * ~target, 2 * CELL_COUNT)
        self.trial_counts = counts.reshape(2, CELL_COUNT)
        """The number of target trials in each cell, and that of nontarget trials."""
        filled = [np.flatnonzero(class_counts[1:]) + 1 for class_counts in self.trial_counts]
        self._cells = np.union1d(*filled).tolist()
        self.trainable = all(len(cells) for cells in filled)
        """Whether there are scored trials of both classes."""
        self.separable = all(np.any(cells & held_out == 0) for held_out in self._cells for cells in filled)
        """Whether every cell has trials of both classes to learn from."""

    def held_out(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each cell's number and the indices of its trials."""
        return ((cell, np.flatnonzero(self.cell == cell)) for cell in self._cells)


def may_train(cell: np.ndarray, held_out: int) -> np.ndarray:
    """Return which cell numbers may be learned from while `held_out` is predicted. 0 holds nothing out."""
    return (cell > 0) & (cell & held_out == 0)


def by_cell(cell: np.ndarray) -> list[np.ndarray]:
    """Group the indices of trials by their cell number (trials,), leaving out cell 0."""
    numbers = np.flatnonzero(sum_by_code(cell, CELL_COUNT)[1:]) + 1
    return [np.flatnonzero(cell == number) for number in numbers.tolist()]
