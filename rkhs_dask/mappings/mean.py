"""The mean frame."""

import numpy as np

from rkhs_dask.mappings.base import Mapping
from rkhs_dask.settings import Arrays


class FrameMean(Mapping):
    """The mean of the frames. An embedding, a sequence of one frame, reaches the back end as it is."""

    def size(self, width: int) -> int:
        return width

    def vector(self, frames: np.ndarray, prepared: Arrays) -> np.ndarray:
        return frames[0] if len(frames) == 1 else frames.mean(0, dtype=np.float64)
