"""Operations on rows of vectors that components and calibration share."""

from typing import Any

import numpy as np

from rkhs_dask.errors import UserError


def unit_length(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to length 1. A row of zeros stays so."""
    return vectors / np.maximum(np.sqrt(np.vecdot(vectors, vectors)), 1e-30)[:, None]


def cluster_means(vectors: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (clusters, size) float32 means and the counts, for labels from 0 up without gaps."""
    from scipy.sparse import csr_array

    counts = np.bincount(labels)
    shares = csr_array(((1 / counts[labels]).astype(np.float32), (labels, np.arange(len(labels)))))
    return (shares @ vectors).astype(np.float32, copy=False), counts


def squeeze_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Drop the axes of length 1 from a `shape` such as (rows, 1, size), but keep at least two axes."""
    if len(shape) <= 2:
        return shape
    lengths = tuple(length for length in shape if length != 1)
    return (1,) * (2 - len(lengths)) + lengths


def to_numpy(values: Any) -> np.ndarray:
    """Return `values` as an array. A PyTorch tensor may be on any device, and may require gradients."""
    if isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
        values = list(map(to_numpy, values))
    try:
        return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    except (TypeError, ValueError) as error:
        raise UserError(f"expected an array of numbers: {error}") from None
