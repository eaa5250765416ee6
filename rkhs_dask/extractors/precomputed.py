"""Frames or embeddings that another tool computed."""

from typing import ClassVar

import numpy as np

from rkhs_dask import quality
from rkhs_dask.extractors.base import Extractor, Speech


class Precomputed(Extractor):
    """Takes each recording's matrix from `feats.scp` or `xvector.scp`. The corpus sets its fields."""

    reads_audio: ClassVar[bool] = False
    input_width: int = 1
    input_embeddings: bool = False
    """Whether each recording is one vector."""
    input_bounded: bool = False

    @property
    def width(self) -> int:
        return self.input_width

    @property
    def bounded(self) -> bool:
        return self.input_bounded

    def unread(self) -> set[str]:
        return set(type(self).model_fields)

    def fault(self, shape: tuple[int, ...]) -> str | None:
        """Say how a matrix of this shape is unlike the corpus's others, if it is."""
        if shape[1] != self.width:
            return f"{shape[1]} values a frame, where the others have {self.width}"
        if self.input_embeddings and shape[0] > 1:
            return f"{shape[0]:,} rows, where the others are embeddings of one row"
        return None

    def speech(self, matrix: np.ndarray) -> Speech:
        """Return a (frames, width) matrix with its length as its only quality measure."""
        return Speech(matrix, quality.of_length(len(matrix) / self.frame_rate))
