"""Removing the effect of the channel from embeddings, and measuring how strong it was."""

from dataclasses import dataclass

import numpy as np

from rkhs_dask.quality import SECONDS
from rkhs_dask.vector_math import unit_length

SHORT_SECONDS = 3
"""The seconds of speech at which the feature `SHORT` is one half."""
PROTOTYPE_SHARPNESS = 25
"""The inverse temperature of the softmax that assigns an embedding to the channel prototypes."""
CONSTANT, SHORT, RETAINED, TYPICAL, TELEPHONE, FEMALE, ATTENUATED, DEGRADED = range(FEATURE_COUNT := 8)
"""The features of one side of a trial. `RETAINED` is the log of the length that the projection leaves of a
unit embedding, and `TYPICAL` its cosine with the nearest prototypes. `ATTENUATED` and `DEGRADED` are the same
two, mapped so that they are about 0 for clean speech and level off at 1. `TELEPHONE` is the weight of the
prototypes of telephone corpora, and `FEMALE` the probability of a woman's voice."""
CLEAN_RETAINED, RETAINED_WIDTH, CLEAN_TYPICAL, TYPICAL_WIDTH = -0.055, 0.05, 0.2, 0.12


@dataclass(frozen=True)
class ChannelCompensation:
    """A soft nuisance attribute projection, and the mean embeddings of typical channels."""

    projection: np.ndarray
    """Shape (size, size). It shrinks the directions in which codecs, clipping and noise move embeddings."""
    prototypes: np.ndarray
    """Shape (prototypes, size), with rows of length 1."""
    is_telephone: np.ndarray
    """Shape (prototypes,)."""
    gender_weights: np.ndarray
    """Shape (size,). Its product with a unit embedding is the log odds of a woman's voice."""

    def apply(self, embeddings: np.ndarray, quality: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `embeddings` (n, size) compensated, of length 1, and their (n, FEATURE_COUNT) features."""
        units = unit_length(np.asarray(embeddings, np.float32))
        projected, cosines = units @ self.projection, units @ self.prototypes.T
        weights = np.exp(PROTOTYPE_SHARPNESS * cosines)
        weights /= weights.sum(1, keepdims=True)
        retained, typical = np.log(np.linalg.norm(projected, axis=1)), np.vecdot(weights, cosines)
        features = [
            np.ones(len(units)),
            SHORT_SECONDS / (SHORT_SECONDS + quality[:, SECONDS]),
            retained,
            typical,
            weights @ self.is_telephone,
            (1 + np.tanh(units @ self.gender_weights / 2)) / 2,
            np.tanh((CLEAN_RETAINED - retained) / RETAINED_WIDTH),
            np.tanh((typical - CLEAN_TYPICAL) / TYPICAL_WIDTH),
        ]
        return unit_length(projected), np.column_stack(features)
