"""Pitch and voicing, from how well a comb of harmonics fits the spectrum below 2 kHz."""

import numpy as np

from rkhs_dask.compiled.combs import best_combs, comb_table
from rkhs_dask.compiled.fft import Framing, Signal, power_spectra
from rkhs_dask.compiled.jit import jit
from rkhs_dask.compiled.simd import LANES, load, square_root, store
from rkhs_dask.dsp.spectrum import Spectrum, allocate_frame_values, choose_fft_size

WINDOW_SECONDS, HOP_SECONDS, TOP_HZ = 0.04, 0.02, 2000
CANDIDATES = np.geomspace(60, 400, 96)
VOICED = 0.12


class PitchComb(Spectrum):
    """Scores each frame's spectrum against a comb of harmonics for every candidate pitch."""

    def __init__(self, sample_rate: int) -> None:
        window = round(WINDOW_SECONDS * sample_rate)
        size = choose_fft_size(window, sample_rate)
        super().__init__(np.hanning(window + 1)[:-1], round(HOP_SECONDS * sample_rate), size)
        hertz = np.fft.rfftfreq(size, 1 / sample_rate)
        low = hertz[hertz < TOP_HZ]
        self._combs = comb_table(low, CANDIDATES, (1 - low / TOP_HZ) * (low > 50))

    def __call__(self, signal: Signal) -> np.ndarray:
        """Return (2, frames): the log of the best candidate, and the fit of its comb."""
        _fit_combs(
            self.framing,
            signal,
            self._combs,
            *self.framing.buffers(),
            best_fits := allocate_frame_values(2, signal),
        )
        best_fits[0] = np.log(CANDIDATES)[best_fits[0].astype(int)]
        return best_fits[:, : signal.frames]


@jit
def _fit_combs(
    framing: Framing, signal: Signal, combs: np.ndarray, work: np.ndarray, power: np.ndarray, out: np.ndarray
) -> None:
    best_fits = np.empty((2, LANES), np.float32)
    for first in range(0, signal.frames, LANES):
        power_spectra(framing, signal, first, work, power)
        for at in range(0, (combs.shape[1] + 1) * LANES, LANES):
            store(power, at, square_root(square_root(load(power, at))))
        best_combs(combs, power, best_fits)
        for row in range(2):
            store(out, row * out.shape[1] + first, load(best_fits, row * LANES))


def interpolate_pitch_tracks(comb: PitchComb, comb_fits: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return (2, positions): the log pitch, interpolated over unvoiced frames, and the voicing.

    `comb_fits` (2, frames) is the output of `comb`. `positions` are in samples.
    """
    if not comb_fits.size:
        return np.zeros((2, len(positions)), np.float32)
    times = comb.window / 2 + comb.hop * np.arange(comb_fits.shape[1])
    voiced = comb_fits[1] >= min(VOICED, comb_fits[1].max())
    tracks = [
        np.interp(positions, times[voiced], comb_fits[0, voiced]),
        np.interp(positions, times, comb_fits[1]),
    ]
    return np.array(tracks, np.float32)
