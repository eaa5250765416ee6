"""Telling whether one audio file is a conversion of another."""

import filecmp
from contextlib import closing
from pathlib import Path

import numpy as np

from rkhs_dask.corpus.audio.reader import probe, stream
from rkhs_dask.corpus.records import Source
from rkhs_dask.errors import BadRecording

MAX_OFFSET_SECONDS = 0.3
"""Codecs delay and pad the audio by less than this."""
MIN_CORRELATION = 0.8
COMPARED_SECONDS, COMPARED_RATE = 60, 4000


def is_conversion(path: Path, original_path: Path) -> bool:
    """Return whether both files have one duration, and one waveform in their first `COMPARED_SECONDS`."""
    sources = [Source(str(file.absolute()), mix=True) for file in (path, original_path)]
    try:
        if filecmp.cmp(path, original_path, shallow=False):
            return True
        if abs(probe(sources[0]).seconds - probe(sources[1]).seconds) > MAX_OFFSET_SECONDS:
            return False
        return _compute_peak_correlation(*map(_read_start, sources)) >= MIN_CORRELATION
    except BadRecording, OSError:  # the job that reads the file reports the cause
        return False


def _read_start(source: Source) -> np.ndarray:
    samples, limit = np.zeros(0), COMPARED_SECONDS * COMPARED_RATE
    with closing(stream(source, COMPARED_RATE)) as blocks:  # type: ignore[type-var]
        while len(samples) < limit and (block := next(blocks, None)) is not None:
            samples = np.append(samples, block)
    return samples[:limit] - samples[:limit].mean()


def _compute_peak_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Return the largest normalised cross-correlation at lags of up to `MAX_OFFSET_SECONDS`."""
    max_lag = round(MAX_OFFSET_SECONDS * COMPARED_RATE)
    size = 1 << (max(len(first), len(second)) + max_lag).bit_length()
    products = np.fft.irfft(np.fft.rfft(first, size) * np.fft.rfft(second, size).conj())
    peak = np.abs(products[np.arange(-max_lag, max_lag + 1)]).max()
    return float(peak / max(float(np.linalg.norm(first) * np.linalg.norm(second)), 1e-30))
