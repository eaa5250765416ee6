"""The interface of a mapping."""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np

from rkhs_dask.component import Component
from rkhs_dask.mappings.blocks import Learner
from rkhs_dask.mappings.transform import whole
from rkhs_dask.settings import Arrays


class Mapping(Component):
    """Turns a recording's frames into one vector. A subclass gives `size` and `vector`."""

    vector_type: ClassVar[type[np.floating[Any]]] = np.float32
    """The type in which vectors are kept. For float16, their values must be about 1, and centred."""

    def size(self, width: int) -> int:
        """Return the length of a vector, for frames of this width."""
        raise NotImplementedError

    def learner(self) -> Learner | None:
        """Return how the state is learned from the background's frames, if there is any."""
        return None

    def prepare(self, state: Arrays) -> Any:
        """Return what `vector` needs, from the learned arrays. It is built once in each process.

        A `note` attribute on it is shown to the user.
        """
        return state

    def vector(self, frames: np.ndarray, prepared: Any) -> np.ndarray:
        """Return the vector of one recording's (frames, width) array."""
        raise NotImplementedError

    def vectors(self, recordings: Iterable[Iterable[np.ndarray]], prepared: Any) -> np.ndarray:
        """Return (recordings, size). Each recording comes in runs of frames, which a subclass may add up."""
        return np.array([self.vector(whole(runs), prepared) for runs in recordings])

    def memory(self) -> int:
        """Estimate the bytes that `prepare`'s result takes."""
        return 0
