"""Taps: extractors that observe the blocks of another extractor's decoding pass."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol, Self

import numpy as np

from rkhs_dask.dsp.native_samples import native_observer
from rkhs_dask.errors import BadRecording
from rkhs_dask.extractors.base import Extractor, Speech


class Tap(Protocol):
    """The state of a `TapExtractor` for one recording."""

    def feed(self, block: np.ndarray) -> None:
        """Take the next mono float32 samples. The tap may keep `block`, but must not modify it."""

    def finish(self) -> Speech:
        """Return the result for all blocks: at least one frame, of int8 or float32 values."""


class NativeTap(Tap):
    """A tap that also observes the samples before resampling, if the reader reports them."""

    def feed_native(self, block: np.ndarray, sample_rate: int) -> None:
        """Take the next samples at `sample_rate`, before `feed` gets them. It must not keep `block`."""
        raise NotImplementedError


class TapExtractor(Extractor):
    """Shares the decoding pass of any extractor with its sample rate. A subclass gives `create_tap`."""

    def create_tap(self) -> Tap:
        """Return a tap for one recording's samples at `sample_rate`."""
        raise NotImplementedError

    @classmethod
    def extract(
        cls,
        extractors: Sequence[Self],
        blocks: Iterable[np.ndarray],
        channel: int = 0,
        prepared: Sequence[Any] = (),
    ) -> list[Speech | BadRecording]:
        return TappedBlocks(blocks, extractors).finish()


class TappedBlocks:
    """An iterator that passes `blocks` on, and feeds them to a tap of each of `extractors`."""

    def __init__(self, blocks: Iterable[np.ndarray], extractors: Sequence[TapExtractor]) -> None:
        self._blocks, self._taps = iter(blocks), [extractor.create_tap() for extractor in extractors]
        self._error: BadRecording | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> np.ndarray:
        try:
            with native_observer.set(self._feed_native):
                block = next(self._blocks)
        except BadRecording as error:
            self._error = error
            raise
        copy = block.copy()  # a tap may keep it, and the consumer may overwrite `block`
        for tap in self._taps:
            tap.feed(copy)
        return block

    def _feed_native(self, block: np.ndarray, sample_rate: int) -> None:
        for tap in self._taps:
            if isinstance(tap, NativeTap):
                tap.feed_native(block, sample_rate)

    def finish(self) -> list[Speech | BadRecording]:
        """Read the remaining blocks. Return each tap's result, or the error if a block was not decoded."""
        try:
            if self._error:
                raise self._error
            for _ in self:
                pass
        except BadRecording as error:
            return [error] * len(self._taps)
        return [tap.finish() for tap in self._taps]
