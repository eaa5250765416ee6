"""Finding the frequency at which a recording's content ends, from its long-term spectrum."""

from functools import cache

import numpy as np

from rkhs_dask.compiled.jit import jit
from rkhs_dask.dsp.spectrum import FilterBank, choose_fft_size

WINDOW_SECONDS, HOP_SECONDS = 0.032, 0.08
MIN_BAND_HZ, BAND_RATIO = 60.0, 0.015
"""A band is at least MIN_BAND_HZ wide, and BAND_RATIO of its frequency."""
DYNAMIC_RANGE_DB = 70.0
"""Bands this far below the strongest are empty."""
EDGE_DROP_DB, EDGE_RATIO, STOPBAND_DB = 18.0, 1.2, 40.0
"""At a low-pass filter's edge the level drops by EDGE_DROP_DB within EDGE_RATIO of the frequency, and then
stays STOPBAND_DB below the strongest band."""
DISTORTION_DB, MIN_NOISE_STEADINESS = 54.0, 0.7
"""A stopband that is less than DISTORTION_DB down must be steady noise. Otherwise it is weak speech."""
MIN_EDGE_HZ = 1500.0
"""Below this, speech itself has such drops."""


class LongTermSpectrum:
    """Accumulates the spectrum of a recording at `sample_rate`, from chunks of its samples."""

    def __init__(self, sample_rate: int) -> None:
        self._bank, self._edges_hz = _create_filter_bank(sample_rate)
        self._totals, self._power_totals = np.zeros((2, len(self._edges_hz)))
        self._frame_count = 0

    def add_chunk(self, samples: np.ndarray) -> None:
        """Add the frames of `samples`. Amplitudes are summed, so that a click weighs less than in powers."""
        powers = self._bank.analyse(samples)[:-1]
        self._totals += np.sqrt(powers).sum(1)
        self._power_totals += powers.sum(1)
        self._frame_count += int(np.count_nonzero(powers[0]))

    def estimate_bandwidth(self) -> float:
        """Return the bandwidth in Hz, or NaN for digital silence and for less than one frame."""
        if not 0 < self._totals.max() < np.inf:
            return np.nan
        levels = 10 * np.log10(self._totals**2 / self._bank.widths + 1e-30)
        steadiness = self._totals**2 / (self._frame_count * self._power_totals + 1e-30)
        return float(self._edges_hz[_find_last_band(levels - levels.max(), steadiness, self._edges_hz)])


@jit
def _find_last_band(levels: np.ndarray, steadiness: np.ndarray, edges_hz: np.ndarray) -> int:
    """Return the last band with content.

    `levels` are in dB relative to the highest, and `edges_hz` are upper edges. `steadiness` is the squared
    mean amplitude over the mean power.
    """
    count = len(levels)
    ceilings = np.full(count + 1, -np.inf)  # the highest level from each band upwards, without narrow tones
    for band in range(count - 1, -1, -1):
        level = levels[band]
        if edges_hz[band] > MIN_EDGE_HZ:
            level = min(level, max(levels[max(band - 3, 0)], levels[max(band - 4, 0)]))
        ceilings[band] = max(ceilings[band + 1], level)
    last, stop = count - 1, 0
    while last and ceilings[last] < -DYNAMIC_RANGE_DB:
        last -= 1
    for band in range(last):
        while stop < count - 2 and edges_hz[stop] < EDGE_RATIO * edges_hz[band]:
            stop += 1
        floor = ceilings[stop]
        is_edge = edges_hz[band] > MIN_EDGE_HZ and floor < min(-STOPBAND_DB, ceilings[band] - EDGE_DROP_DB)
        if is_edge and (floor < -DISTORTION_DB or steadiness[stop : stop + 8].mean() > MIN_NOISE_STEADINESS):
            edge = band
            while edge < last and ceilings[edge + 1] > max(floor + EDGE_DROP_DB / 2, ceilings[band] - 25):
                edge += 1
            return edge
    return last


@cache
def _create_filter_bank(sample_rate: int) -> tuple[FilterBank, np.ndarray]:
    """Return the bank, and the upper edge of each band in Hz. The window's side lobes are below −90 dB."""
    window = max(round(WINDOW_SECONDS * sample_rate), 64)
    hertz = np.fft.rfftfreq(choose_fft_size(window, sample_rate), 1 / sample_rate)
    edges = [min(2, len(hertz) - 2)]
    while edges[-1] < len(hertz) - 1:
        width = max(MIN_BAND_HZ, BAND_RATIO * hertz[edges[-1]])
        edges.append(min(edges[-1] + max(round(width / hertz[1]), 1), len(hertz) - 1))
    bands = np.searchsorted(edges, np.arange(len(hertz))) - 1
    bank = (bands == np.arange(len(edges) - 1)[:, None]).astype(float)
    hop = max(round(HOP_SECONDS * sample_rate), window)
    return FilterBank(np.kaiser(window, 12), hop, bank), hertz[edges[1:]]
