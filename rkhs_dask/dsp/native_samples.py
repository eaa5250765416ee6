"""A hook through which a consumer of resampled audio observes the samples before resampling."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar

import numpy as np

native_observer: ContextVar[Callable[[np.ndarray, int], None] | None] = ContextVar(
    "native_observer", default=None
)
"""Set it while requesting a block from a reader. It is called with each native mono block and its rate."""


def report_native_blocks(blocks: Iterable[np.ndarray], sample_rate: int) -> Iterator[np.ndarray]:
    """Yield `blocks`, and pass each to the current `native_observer`, with `sample_rate`."""
    for block in blocks:
        if observe := native_observer.get():
            observe(block, sample_rate)
        yield block
