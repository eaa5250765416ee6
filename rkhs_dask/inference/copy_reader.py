"""Producing the samples of augmented copies: excerpts of recordings, with noise or a codec's distortion."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial

import numpy as np

from rkhs_dask.augmentation.noise import degrade_samples
from rkhs_dask.corpus.audio.reader import stream
from rkhs_dask.corpus.records import Copy, Source

LATEST_START_SECONDS = 60
"""An excerpt starts within this time, so that the rest of a long recording need not be decoded."""
_CACHED_PREFIX_COUNT = 6


class CopyReader:
    """Reads `copies`. It caches the decoded start of the last few recordings, which their copies share."""

    def __init__(self, copies: Iterable[Copy]) -> None:
        excerpt_seconds: dict[Source, float] = defaultdict(float)
        for copy in copies:
            for source in copy.sources:
                excerpt_seconds[source] = max(excerpt_seconds[source], copy.seconds or 0)
        self._decode_prefix = lru_cache(_CACHED_PREFIX_COUNT)(partial(_decode_prefix, excerpt_seconds))

    def read_blocks(self, copy: Copy, sample_rate: int) -> Iterator[np.ndarray]:
        """Yield the samples of `copy` at `sample_rate`, in blocks."""
        rng = np.random.default_rng(copy.seed)
        for source in copy.sources:
            if copy.seconds is None:
                yield from stream(source, sample_rate)
                continue
            samples = draw_excerpt(self._decode_prefix(source, sample_rate), copy.seconds, sample_rate, rng)
            if copy.sound and len(samples):
                samples = degrade_samples(samples, sample_rate, copy.sound, copy.snr, rng)
            yield samples


def draw_excerpt(values: np.ndarray, seconds: float, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Return a random slice of `seconds` from `values`, which has `rate` samples or frames per second."""
    length = max(1, round(seconds * rate))
    values = values[: length + LATEST_START_SECONDS * rate]
    return values[rng.integers(max(1, len(values) - length)) :][:length]


def _decode_prefix(excerpt_seconds: dict[Source, float], source: Source, sample_rate: int) -> np.ndarray:
    """Return enough samples of `source` to draw an excerpt of `excerpt_seconds[source]` from."""
    blocks, min_sample_count = [], (excerpt_seconds[source] + LATEST_START_SECONDS) * sample_rate + 1
    for block in stream(source, sample_rate):
        blocks.append(block)
        if sum(map(len, blocks)) >= min_sample_count:
            break
    return np.concatenate(blocks)
