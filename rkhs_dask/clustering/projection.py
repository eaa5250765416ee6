"""Dimensionality reduction before clustering."""

import numpy as np

MAX_SIZE, REDUCED_SIZE = 1024, 256


def reduce_dimensions(vectors: np.ndarray) -> np.ndarray:
    """Project (rows, size) `vectors` onto REDUCED_SIZE principal components if size exceeds MAX_SIZE."""
    from sklearn.utils.extmath import randomized_svd

    if vectors.shape[1] <= MAX_SIZE:
        return vectors
    sample = vectors[:: len(vectors) // 3000 + 1]
    return vectors @ randomized_svd(sample, min(REDUCED_SIZE, len(sample)), random_state=0)[2].T
