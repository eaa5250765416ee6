"""Measures of a sound's partials (the peaks of its fine spectrum), which tell a voice from other sounds."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from rkhs_dask.compiled.combs import best_combs, comb_table
from rkhs_dask.compiled.fft import Framing, Signal, power_spectra
from rkhs_dask.compiled.jit import jit
from rkhs_dask.compiled.panels import aligned
from rkhs_dask.compiled.simd import (
    LANES,
    absolute,
    load,
    maximum,
    minimum,
    rounded,
    shifted,
    splat,
    square_root,
    store,
    where_greater,
)
from rkhs_dask.dsp.spectrum import Spectrum, allocate_frame_values, choose_fft_size
from rkhs_dask.quality import BANDS

WINDOW_SECONDS, HOP_SECONDS = 0.064, 0.032
BAND_EDGES = (45, 200, 350, 550, 850, 1250, 1800, 2500, 3300, 4000)
"""In Hz."""
PITCHES = np.geomspace(60, 900, 159).astype(np.float32)
COMB_TOP_HZ, FORMANT_TOP_HZ = 2000, 3400
STRONG = 0.17
"""The fourth root of −30 dB. Weaker peaks, relative to a frame's highest, are mostly noise."""
_STEADINESS, _PURITY, _HARMONICS, _IN_TUNE, _FORMANT, _VOICING, _PITCH, _BANDS = range(8)
_NO_PEAK = -1000.0
"""The frequency that stands for a bin without a partial."""


class Partials(NamedTuple):
    """One value a frame, every HOP_SECONDS."""

    steadiness: np.ndarray
    """The share of the energy in partials that have kept their frequency since the frame before."""
    purity: np.ndarray
    """The share of the energy in the two strongest partials."""
    harmonics: np.ndarray
    """How many harmonics of the pitch are strong."""
    in_tune: np.ndarray
    """How many of the first seven harmonics have a partial at just their frequency."""
    formant: np.ndarray
    """The largest rise, in dB, from one harmonic to a strong higher one."""
    voicing: np.ndarray
    """How well the best comb of harmonics fits the spectrum, from 0 to 1."""
    pitch: np.ndarray
    """That comb's spacing in Hz."""
    bands: np.ndarray
    """(BANDS, frames): the energy between BAND_EDGES."""

    @classmethod
    def from_rows(cls, rows: np.ndarray) -> Partials:
        """Return the fields of `rows` (values, frames), which is the output of `PartialsSpectrum`."""
        rows = np.ascontiguousarray(rows)  # one layout, so that loops over them are compiled once
        return cls(*rows[:-BANDS], rows[-BANDS:])  # type: ignore[call-arg]


class PartialsSpectrum(Spectrum):
    """Computes the rows of `Partials` from the spectrum below 4 kHz."""

    def __init__(self, sample_rate: int) -> None:
        window = round(WINDOW_SECONDS * sample_rate)
        size = choose_fft_size(window, sample_rate)
        super().__init__(np.hanning(window + 1)[:-1], round(HOP_SECONDS * sample_rate), size)
        hertz = np.fft.rfftfreq(size, 1 / sample_rate)
        self._bins, self._bin_hz = int(np.sum(hertz <= BAND_EDGES[-1])), np.float32(hertz[1])
        self._edges = hertz.searchsorted(BAND_EDGES).clip(max=self._bins)
        low = hertz[hertz < COMB_TOP_HZ]
        self._combs = comb_table(low, PITCHES, (1 - low / COMB_TOP_HZ) * (low >= 70))

    def __call__(self, signal: Signal) -> np.ndarray:
        rows, peaks = allocate_frame_values(_BANDS + BANDS, signal), aligned((2, self._bins, LANES))
        peaks[...] = _NO_PEAK
        work, power = self.framing.buffers()
        _measure_partials(
            self.framing, signal, self._combs, self._edges, self._bin_hz, work, power, peaks, rows
        )
        rows[_FORMANT] = 40 * np.log10(rows[_FORMANT])
        return rows[:, : signal.frames]


get_partials_spectrum = cache(PartialsSpectrum)


@jit
def _measure_partials(
    framing: Framing,
    signal: Signal,
    combs: np.ndarray,
    edges: np.ndarray,
    bin_hz: np.float32,
    work: np.ndarray,
    spectra: np.ndarray,
    peaks: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out`, with the formant as a ratio of heights. A height is the fourth root of a power."""
    hertz, before, heights = peaks[0], peaks[1], spectra[: peaks.shape[1]]
    measures, exact = np.empty((len(out), LANES), np.float32), np.empty((2, LANES), np.float32)
    for first in range(0, signal.frames, LANES):
        power_spectra(framing, signal, first, work, spectra)
        total, highest = splat(1e-30), splat(0.0)
        for band in range(len(edges) - 1):
            energy = splat(0.0)
            for k in range(edges[band], edges[band + 1]):
                power = load(spectra, k * LANES)
                energy, highest = energy + power, maximum(highest, power)
            store(measures, (_BANDS + band) * LANES, energy)
            total = total + energy
        for at in range(0, heights.size, LANES):
            store(heights, at, square_root(square_root(load(spectra, at))))
        strong = square_root(square_root(highest)) * splat(STRONG)

        best_combs(combs, heights, exact)
        for lane in range(LANES):
            measures[_PITCH, lane], measures[_VOICING, lane] = PITCHES[int(exact[0, lane])], exact[1, lane]
        _find_peaks(heights, strong * splat(0.5), edges[0], bin_hz, hertz, before)
        steady, strongest, pitch = _summarise_peaks(
            heights, hertz, before, edges[0], load(measures, _PITCH * LANES)
        )
        store(measures, _STEADINESS * LANES, steady / total)
        store(measures, _PURITY * LANES, strongest / total)
        store(exact, 0, pitch)
        store(exact, LANES, strong)
        for lane in range(LANES):
            _count_harmonics(heights, hertz, lane, exact[0, lane], exact[1, lane], bin_hz, measures)
        for row in range(len(out)):
            store(out, row * out.shape[1] + first, load(measures, row * LANES))


@njit(inline="always")
def _find_peaks(
    heights: np.ndarray, floor: Any, first: int, bin_hz: np.float32, hertz: np.ndarray, before: np.ndarray
) -> None:
    """Fill `hertz` with the frequency of each bin's partial, and `before` with that of the frame before."""
    none = splat(_NO_PEAK)
    for k in range(first, len(heights) - 1):
        at = k * LANES
        below, here, above = load(heights, at - LANES), load(heights, at), load(heights, at + LANES)
        offset = (above - below) / ((here - below) + (here - above))
        frequency = offset * splat(0.5 * bin_hz) + splat(np.float32(k) * bin_hz)
        frequency = where_greater(above, here, none, frequency)
        frequency = where_greater(here, maximum(floor, below), frequency, none)
        store(before, at, shifted(load(hertz, at), frequency))
        store(hertz, at, frequency)


@njit(inline="always")
def _summarise_peaks(
    heights: np.ndarray, hertz: np.ndarray, before: np.ndarray, first: int, pitch: Any
) -> tuple[Any, Any, Any]:
    """Return the energy of the steady partials, that of the two strongest, and the refined pitch."""
    zero, per_hertz = splat(0.0), splat(1.0) / pitch
    steady = largest = second = weighted = weights = zero
    power, above = _load_power(heights, (first - 1) * LANES), _load_power(heights, first * LANES)
    for at in range(first * LANES, heights.size - LANES, LANES):
        below, power, above, here = power, above, _load_power(heights, at + LANES), load(hertz, at)
        energy = where_greater(here, zero, below + power + above, zero)
        largest, second = maximum(largest, energy), maximum(second, minimum(largest, energy))
        moved = minimum(absolute(here - load(before, at - LANES)), absolute(here - load(before, at + LANES)))
        moved = minimum(moved, absolute(here - load(before, at)))
        steady = steady + where_greater(splat(0.8) + here * splat(1e-3), moved, energy, zero)
        order = minimum(maximum(rounded(here * per_hertz), splat(1.0)), splat(7.0))
        energy = where_greater(splat(1 / 6), absolute(here * per_hertz - order), energy, zero)
        weighted, weights = weighted + energy * (here / order), weights + energy
    return steady, largest + second, where_greater(weights, splat(1e-30), weighted / weights, pitch)


@njit(inline="always")
def _load_power(heights: np.ndarray, at: int) -> Any:
    square = load(heights, at) * load(heights, at)
    return square * square


@njit(inline="always")
def _count_harmonics(
    heights: np.ndarray,
    hertz: np.ndarray,
    lane: int,
    pitch: np.float32,
    strong: np.float32,
    bin_hz: np.float32,
    measures: np.ndarray,
) -> None:
    """Fill one frame's harmonics, how many are in tune, and its formant."""
    harmonics, in_tune, lowest, rise, spacing = 0, 0, np.float32(np.inf), np.float32(1), pitch / bin_hz
    count = min(FORMANT_TOP_HZ / pitch, (len(heights) - 2) / spacing) if pitch > 0 else 0.0
    step = np.uint64(1)
    for order in range(1, int(count) + 1):
        k = np.uint64(np.int32(np.float32(order) * spacing + np.float32(0.5)))
        height = max(heights[k - step, lane], heights[k, lane], heights[k + step, lane])
        harmonics += height > strong
        rise = max(rise, height / lowest * np.float32(height > strong))
        lowest = min(lowest, max(height, np.float32(1e-15)))
        if order <= 7:
            here = np.float32(order) * pitch
            off = min(abs(here - hertz[k - step, lane]), abs(here - hertz[k + step, lane]))
            in_tune += min(off, abs(here - hertz[k, lane])) < 2 + here / 400
    measures[_HARMONICS, lane], measures[_IN_TUNE, lane], measures[_FORMANT, lane] = harmonics, in_tune, rise
