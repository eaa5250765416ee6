"""Training frames as blocks that stay where they are while statistics travel.

Whatever is learned from frames is written once, against `Blocks`. This class holds the blocks in
memory; the stage `learning` has a subclass that holds them on workers.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from rkhs_dask.precision import StoredFrames
from rkhs_dask.settings import Arrays


class Block(NamedTuple):
    """A sample of training frames."""

    frames: np.ndarray
    """In random order, so that any slice is a fair sample."""
    owners: np.ndarray
    """The number of the sequence that each frame is from."""


def sample_block(
    sequences: Iterable[StoredFrames], shares: np.ndarray | float, seed: int, context: int = 0
) -> Block:
    """A random share of each sequence's frames, each with `context` neighbours on either side."""
    rng, parts = np.random.default_rng(seed), []
    for frames, share in zip(
        sequences, shares if isinstance(shares, np.ndarray) else repeat(shares), strict=False
    ):
        rows = rng.choice(len(frames), int(np.ceil(share * len(frames))), False, shuffle=False)
        parts.append(stacked(frames, rows, context))
    owners = np.repeat(np.arange(len(parts), dtype=np.int32), [len(part) for part in parts])
    order, shuffled = rng.permutation(len(owners)), np.empty((len(owners), parts[0].shape[1]), np.float32)
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    for part, own in zip(parts, np.split(places, np.cumsum(list(map(len, parts)))[:-1]), strict=True):
        shuffled[own] = part
    return Block(shuffled, owners[order])


def stacked(frames: StoredFrames, rows: np.ndarray, context: int) -> np.ndarray:
    """Each of these frames amid its neighbours, as one row. The first and last frame repeat past the ends."""
    return frames.take(rows[:, None] + np.arange(-context, context + 1), axis=0, mode="clip").reshape(
        len(rows), -1
    )


class Blocks:
    """Training frames in memory, as blocks that functions are mapped over."""

    def __init__(self, blocks: Sequence[Any], size: int) -> None:
        self.blocks = blocks
        self.size = size
        """About how many frames the blocks hold together."""

    @staticmethod
    def of(block: Block) -> Blocks:
        """Wrap a single block."""
        return Blocks([block], len(block.frames))

    def map(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """`function(block, *args)` for each block, in order."""
        return [function(block, *args) for block in self.blocks]

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """`function(*args)`, computed wherever the blocks are worked on."""
        return function(*args)

    def sum(self, function: Callable[..., Sequence[Any]], *args: Any) -> list[Any]:
        """Add up the statistics of all blocks, always in the same order."""
        return [sum(column) for column in zip(*self.map(function, *args), strict=True)]

    def draw(self, count: int) -> np.ndarray:
        """At least `count` random frames, or all there are."""
        return np.concatenate(self.map(_head, min(1.0, 1.01 * count / self.size)))


@dataclass(frozen=True)
class Learner:
    """How some arrays are learned from the background's frames. `name` is that of the stage."""

    name: str
    fit: Callable[..., Arrays]
    """Called as `fit(blocks, *args)`."""
    args: tuple[Any, ...]
    wanted: int
    """The number of frames beyond which it learns no more."""
    needed: int
    """The fewest frames that it can learn from."""
    context: int = 0
    """The neighbours on either side that it wants with each frame."""

    def learn(self, blocks: Blocks) -> Arrays:
        """Return the learned arrays."""
        return self.fit(blocks, *self.args)


def _head(block: Block, share: float) -> np.ndarray:
    return block.frames[: int(np.ceil(share * len(block.frames)))]


def grouped(labels: np.ndarray) -> list[np.ndarray]:
    """For each distinct label, in rising order, the places where it occurs."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(labels) else []
