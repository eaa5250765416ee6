"""Features of music: how long the peaks of the fine spectrum stay at their frequencies.

The harmonics of speech move within 0.1 s, notes last some tenths of a second, and hum never changes. So the
features are the correlations between whitened spectra at several lags, for each band's quiet and loud frames.
"""

from functools import cache

import numpy as np

from rkhs_dask.compiled.fft import Framing, Signal, power_spectra
from rkhs_dask.compiled.jit import jit, jit_sums
from rkhs_dask.compiled.simd import LANES, load, splat, square_root, store
from rkhs_dask.dsp.spectrum import Spectrum, choose_fft_size

WINDOW_SECONDS, HOP_SECONDS = 0.128, 0.064
BAND_EDGES_HZ = (40, 150, 300, 550, 900, 1400, 2200, 3800)
WHITENING_RADIUS_HZ = 55
LAGS = (1, 2, 3, 4, 6, 9, 14, 22)
"""In frames."""
MAINS_HZ = (50, 60)
BAND_COUNT = len(BAND_EDGES_HZ) - 1
_ENERGY, _VARIANCE, _MAINS = range(3)
_CORRELATIONS = _MAINS + len(MAINS_HZ)
_ROW_COUNT = _CORRELATIONS + len(LAGS)
"""The values for each band and frame."""
_QUANTILES = (0.1, 0.3, 0.6, 0.9)
_MIN_LEVEL = 1e-5
FEATURE_COUNT = BAND_COUNT * (len(_QUANTILES) + 2 * (_ROW_COUNT - 1))


class PersistenceSpectrum(Spectrum):
    """Gives for each band its energy, the variance of its whitened spectrum, and that spectrum's
    correlations with the harmonics of MAINS_HZ and with the frames that are LAGS later."""

    def __init__(self, sample_rate: int) -> None:
        window = round(WINDOW_SECONDS * sample_rate)
        size = choose_fft_size(window, sample_rate)
        super().__init__(np.hanning(window + 1)[:-1], round(HOP_SECONDS * sample_rate), size)
        hertz = np.fft.rfftfreq(size, 1 / sample_rate)
        self._edges = hertz.searchsorted(BAND_EDGES_HZ).clip(max=len(hertz))
        self._radius = round(WHITENING_RADIUS_HZ / hertz[1])
        self._combs = np.cos(2 * np.pi * hertz / np.array(MAINS_HZ)[:, None]).astype(np.float32)

    def __call__(self, signal: Signal) -> np.ndarray:
        stride = -(-signal.frames // LANES) * LANES + 2 * LANES  # room for the longest lag
        whitened = np.zeros((self._edges[-1], stride), np.float32)
        rows = np.zeros((BAND_COUNT * _ROW_COUNT, stride), np.float32)
        _whiten_spectra(
            self.framing, signal, self._edges, self._radius, *self.framing.buffers(), whitened, rows
        )
        _correlate_spectra(whitened, self._edges, self._combs, signal.frames, rows)
        return rows[:, : signal.frames]


get_persistence_spectrum = cache(PersistenceSpectrum)


@jit
def _whiten_spectra(
    framing: Framing,
    signal: Signal,
    edges: np.ndarray,
    radius: int,
    work: np.ndarray,
    spectra: np.ndarray,
    whitened: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Fill `whitened` (bins, frames), and the energies and variances in `rows`.

    A whitened value is the fourth root of a power, divided by its mean within `radius` bins, minus 1.
    """
    stride, bin_count = whitened.shape[1], min(edges[-1] + radius, len(spectra) - 1)
    sums = np.zeros((bin_count + 1, LANES), np.float32)
    for first in range(0, signal.frames, LANES):
        power_spectra(framing, signal, first, work, spectra)
        total = splat(0.0)
        for k in range(bin_count):
            total = total + square_root(square_root(load(spectra, k * LANES)))
            store(sums, (k + 1) * LANES, total)
        floor = total * splat(1e-5) + splat(1e-10)
        for band in range(BAND_COUNT):
            energy = squares = splat(0.0)
            for k in range(edges[band], edges[band + 1]):
                low, high = max(k - radius, 0), min(k + radius + 1, bin_count)
                mean = (load(sums, high * LANES) - load(sums, low * LANES)) * splat(1 / (high - low))
                value = (load(sums, (k + 1) * LANES) - load(sums, k * LANES) - mean) / (mean + floor)
                store(whitened, k * stride + first, value)
                energy, squares = energy + load(spectra, k * LANES), squares + value * value
            variance = squares * splat(1 / max(edges[band + 1] - edges[band], 1))
            store(rows, (band * _ROW_COUNT + _ENERGY) * stride + first, energy)
            store(rows, (band * _ROW_COUNT + _VARIANCE) * stride + first, variance)


@jit
def _correlate_spectra(
    whitened: np.ndarray, edges: np.ndarray, combs: np.ndarray, frame_count: int, rows: np.ndarray
) -> None:
    """Fill the correlations in `rows`, which has the variances of `whitened` (bins, frames)."""
    stride = whitened.shape[1]
    for band in range(BAND_COUNT):
        bins, variances = range(edges[band], edges[band + 1]), (band * _ROW_COUNT + _VARIANCE) * stride
        scale = splat(1 / max(len(bins), 1))
        for first in range(0, frame_count, LANES):
            variance = load(rows, variances + first)
            for index in range(len(combs)):
                total = splat(0.0)
                for k in bins:
                    total = total + load(whitened, k * stride + first) * splat(combs[index, k])
                correlation = total * scale / square_root(variance * splat(0.5) + splat(1e-4))
                store(rows, (band * _ROW_COUNT + _MAINS + index) * stride + first, correlation)
            for index, lag in enumerate(LAGS):
                total = splat(0.0)
                for k in bins:
                    total = total + load(whitened, k * stride + first) * load(
                        whitened, k * stride + first + lag
                    )
                norm = square_root(variance * load(rows, variances + first + lag) + splat(1e-5))
                store(
                    rows, (band * _ROW_COUNT + _CORRELATIONS + index) * stride + first, total * scale / norm
                )


def pool_features(rows: np.ndarray, starts: np.ndarray, frame_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the features (windows, FEATURE_COUNT) and the levels (windows,) of windows of `rows`.

    `rows` is the output of `PersistenceSpectrum`. Each window has `frame_count` frames from one of `starts`.
    Its level is the sum over the bands of the 90th percentile of energy.
    """
    values = np.ascontiguousarray(rows).reshape(BAND_COUNT, _ROW_COUNT, -1)
    ordered = np.sort(values[:, _ENERGY][:, starts[:, None] + np.arange(frame_count)].swapaxes(0, 1))
    quantiles = ordered[..., [round(quantile * (frame_count - 1)) for quantile in _QUANTILES]]
    levels = quantiles[..., -1].sum(1) + 1e-20
    features = np.empty((len(starts), BAND_COUNT, FEATURE_COUNT // BAND_COUNT), np.float32)
    features[..., : len(_QUANTILES)] = np.log10(quantiles / levels[:, None, None] + _MIN_LEVEL)
    _pool_rows(values, starts, frame_count, 3 * quantiles[..., 1] + _MIN_LEVEL * levels[:, None], features)
    return features.reshape(len(starts), -1), levels


@jit_sums
def _pool_rows(
    values: np.ndarray, starts: np.ndarray, frame_count: int, thresholds: np.ndarray, features: np.ndarray
) -> None:
    """Fill `features` (windows, bands, :) after the quantiles, with the weighted means of `values`.

    Each row has two means: over the frames whose energy is below `thresholds` (windows, bands), and above.
    """
    weights = np.empty((2, frame_count), np.float32)
    for window, start in enumerate(starts):
        for band in range(BAND_COUNT):
            for t in range(frame_count):
                ratio = values[band, _ENERGY, start + t] / thresholds[window, band]
                weights[0, t] = 1 / (1 + ratio * ratio)
                weights[1, t] = 1 - weights[0, t]
            for row in range(1, _ROW_COUNT):
                lag = LAGS[row - _CORRELATIONS] if row >= _CORRELATIONS else 0
                for kind in range(2):
                    series, earlier, later = values[band, row, start:], weights[kind], weights[kind, lag:]
                    total, weight = np.float32(0), np.float32(1)
                    for t in range(len(later)):
                        total += earlier[t] * later[t] * series[t]
                        weight += earlier[t] * later[t]
                    features[window, band, len(_QUANTILES) + 2 * (row - 1) + kind] = total / weight
