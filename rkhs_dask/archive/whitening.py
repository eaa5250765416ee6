"""Whitening the embeddings of an archive with its own speaker labels."""

import numpy as np

from rkhs_dask.backends.plda import Plda, coordinates
from rkhs_dask.vector_math import unit_length

SAMPLE_ROWS = 50_000
"""Whitening is fitted on about this number of vectors at most."""
BLOCK_ROWS = 1 << 14


def whiten_vectors(vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Whiten the within-cluster covariance of (rows, size) `vectors`, and scale them to unit length.

    `labels` has shape (rows,) and counts from 0.
    """
    is_sampled = labels % (len(labels) // SAMPLE_ROWS + 1) == 0
    state = Plda(shrinkage=1.5).fit(vectors[is_sampled], labels[is_sampled])
    units = np.empty(vectors.shape, np.float32)
    for start in range(0, len(vectors), BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        units[block] = unit_length(coordinates(state, vectors[block]))
    return units
