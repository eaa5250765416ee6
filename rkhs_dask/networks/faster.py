"""The fastest form of a network that still gives its embeddings."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from rkhs_dask.networks.gates import with_pooled_gates
from rkhs_dask.networks.quantise import quantised
from rkhs_dask.networks.runtime import Runtime
from rkhs_dask.vector_math import unit_length

REWRITE_ERROR, ROUNDING_ERROR = 1e-6, 0.08
"""The largest squared change of the embeddings, as a share of their variance among the probes.
Integers change those of CAM++ by 0.03, which leaves its error rates as they are."""
CHECKS = 6
"""So many of the probes only serve to check."""


def in_integers(content: bytes, probes: Sequence[np.ndarray]) -> bytes | None:
    """Return the network with its large convolutions in 8 bits, or None if that changes it too much."""
    checks, expected = probes[:CHECKS], _embeddings(content, probes[:CHECKS])
    variance = np.mean((expected - expected.mean(0)) ** 2)

    def agrees(changed: bytes, count: int, limit: float) -> bool:
        with suppress(Exception):  # ONNX Runtime's errors have no common base
            return np.mean((_embeddings(changed, checks[:count]) - expected[:count]) ** 2) <= limit * variance
        return False

    if (rewritten := with_pooled_gates(content)) is not content and agrees(rewritten, 2, REWRITE_ERROR):
        content = rewritten
    integer = quantised(content, probes[CHECKS:])
    return integer if integer is content or agrees(integer, CHECKS, ROUNDING_ERROR) else None


def _embeddings(content: bytes, windows: Sequence[np.ndarray]) -> np.ndarray:
    return unit_length(Runtime(content).embed_windows(windows))
