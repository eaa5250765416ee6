"""Cutting a recording of any length into chunks and windows, and selecting windows, in bounded memory."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np


class Window(NamedTuple):
    """The speech that gives one embedding. Pauses between `start` and `end` may have been dropped."""

    values: np.ndarray
    """(frames, bins) log energies, or (samples,) for a network on waveforms. They are not normalised."""
    start: float
    end: float
    """In seconds."""


class ChunkBuffer:
    """Regroups blocks of samples into chunks of `size`. `pending` is the last chunk, of up to twice that."""

    def __init__(self, size: int) -> None:
        self._size, self.pending = size, np.zeros(0, np.float32)

    def push(self, block: np.ndarray) -> Iterator[np.ndarray]:
        """Append a copy of `block`, and yield the chunks that are complete."""
        self.pending = np.concatenate([self.pending, block])
        while len(self.pending) > 2 * self._size:
            yield self.pending[: self._size]
            self.pending = self.pending[self._size :]


def split_into_chunks(blocks: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """Regroup `blocks` of samples into chunks of `size` samples. The last chunk has up to twice as many."""
    buffer = ChunkBuffer(size)
    for block in blocks:
        yield from buffer.push(block)
    yield buffer.pending


def select_evenly(windows: Iterable[Window], count: int) -> tuple[list[Window], int]:
    """Return up to `count` of the `windows`, about evenly spaced, and the number of all.

    At most `8 * count` are held in memory.
    """
    candidates, step, index = [], 1, -1
    for index, window in enumerate(windows):
        if index % step == 0:
            candidates.append(window._replace(values=window.values.copy()))  # a view would hold its chunk
        if len(candidates) == 8 * count:
            candidates, step = candidates[::2], 2 * step
    count = min(count, len(candidates))
    return [candidates[(2 * rank + 1) * len(candidates) // (2 * count)] for rank in range(count)], index + 1
