"""Approximating a recognizer's calibration as a linear function of the cosine."""

import numpy as np

from rkhs_dask.clustering.grouping import LlrLine
from rkhs_dask.inference.embeddings import EmbeddingBatch
from rkhs_dask.inference.gallery import Gallery
from rkhs_dask.inference.recognizer import Recognizer
from rkhs_dask.vector_math import unit_length

MODEL_COUNT, TEST_COUNT = 24, 200
"""The numbers of recordings that are enrolled and tested to fit the line."""


def fit_llr_line(recognizer: Recognizer, batch: EmbeddingBatch, vectors: np.ndarray) -> LlrLine | None:
    """Regress the LLRs of random pairs in `batch` on the cosines of their (recordings, size) `vectors`.

    Return None if `recognizer` has no calibration, or if the cosines do not vary.
    """
    if not recognizer.calibration:
        return None
    rows = np.random.default_rng(0).permutation(len(vectors))[:TEST_COUNT]
    gallery = Gallery.from_mapping(
        {str(row): recognizer.enroll(batch.select([row])) for row in rows[:MODEL_COUNT]}
    )
    llrs = recognizer.calibration.compute_unbounded_llrs(
        recognizer.create_trials(gallery, batch.select(rows))
    )
    units = unit_length(vectors[rows])
    cosines = (units @ units[:MODEL_COUNT].T).ravel()
    return LlrLine(*np.polyfit(cosines, llrs, 1)) if np.ptp(cosines) > 1e-3 else None
