"""From decoded blocks of any rate and channel count to mono blocks at the system's rate."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import soxr

from rkhs_dask.corpus.audio.layout import BLOCK, Layout
from rkhs_dask.errors import BadRecording


def converted(
    read: Callable[[], Iterator[np.ndarray]], layout: Layout, channel: int | None, rate: int
) -> Iterator[np.ndarray]:
    """Turn the (frames, channels) blocks of `read` into mono blocks in [-1, 1] at `rate` Hz.

    Without a `channel`, the mean of all is taken. Floats past full scale are turned down, since clipping
    them would change the voice.
    """

    def mono() -> Iterator[np.ndarray]:
        for block in read():
            yield block.mean(axis=1) if channel is None else np.ascontiguousarray(block[:, channel])

    peak = _peak(mono()) if layout.floating else 1.0
    blocks = (block / np.float32(peak) for block in mono()) if peak > 1 else mono()
    return resampled(blocks, layout.rate, rate)


def _peak(blocks: Iterable[np.ndarray]) -> float:
    """Return the largest magnitude of the samples. Raise if any is not finite."""
    largest = np.max([(block.max(), -block.min()) for block in blocks])
    if not np.isfinite(largest):
        raise BadRecording("it holds NaN or infinite samples")
    return float(largest)


def resampled(blocks: Iterable[np.ndarray], rate_in: int, rate: int) -> Iterator[np.ndarray]:
    """Resample the blocks as if they were one array."""
    if rate_in == rate:
        yield from blocks
        return
    resampler = soxr.ResampleStream(rate_in, rate, 1, dtype="float32")
    step = max(1, BLOCK * rate_in // rate)
    ready: list[np.ndarray] = []
    for block in blocks:
        for start in range(0, len(block), step):
            if sum(map(len, ready)) >= BLOCK:
                yield _joined(ready)
                ready = []
            ready.append(resampler.resample_chunk(block[start : start + step]))
    ready.append(resampler.resample_chunk(np.empty(0, np.float32), last=True))
    if not any(map(len, ready)):
        raise BadRecording(f"empty: it is shorter than one sample at {rate} Hz")
    yield _joined(ready)


def _joined(pieces: list[np.ndarray]) -> np.ndarray:
    block = np.concatenate(pieces)
    return block.clip(-1, 1, out=block)
