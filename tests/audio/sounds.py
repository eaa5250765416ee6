"""Small signals, and short ways to read them back."""

import numpy as np
import pytest

from rkhs_dask.corpus.audio.reader import stream
from rkhs_dask.corpus.records import Source
from rkhs_dask.errors import BadRecording


def noise(frames=4000, channels=None, seed=0):
    shape = frames if channels is None else (frames, channels)
    return np.random.default_rng(seed).normal(0, 3000, shape).astype(np.int16)


def tones(rate, seconds=1.0):
    time = np.arange(round(rate * seconds)) / rate
    return 0.3 * np.sin(2 * np.pi * 440 * time) + 0.2 * np.sin(2 * np.pi * 2130 * time)


def read(location, rate=8000, **source):
    """The samples on the scale of int16, where every coding of 16 bits or fewer is a whole number."""
    blocks = list(stream(Source(str(location), **source), rate))
    assert all(block.dtype == np.float32 and block.ndim == 1 and abs(block).max() <= 1 for block in blocks)
    return np.concatenate(blocks) * 32768


def refusal(location, cause, **source):
    with pytest.raises(BadRecording) as caught:
        read(location, **source)
    before, named, after = str(caught.value).partition(str(location))
    assert named and cause in before + after
    return caught.value
