"""A filter bank on a zero-padded signal, with an FFT of any size, as PyTorch's front ends compute it."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rkhs_dask.dsp.spectrum import FilterBank

BLOCK_FRAMES = 512
_MIN_DEVIATION = 1e-8


class PaddedFilterBank(FilterBank):
    """Gives the rows of `FilterBank` through `analyse`, for whole recordings only.

    It uses NumPy's FFT, because the compiled one needs a power of two and SpeechBrain's has 400 points.
    """

    def __init__(
        self,
        taper: np.ndarray,
        hop: int,
        bank: np.ndarray,
        fft_size: int,
        padding: int,
        preemphasis: float = 0.0,
        standardise: bool = False,
    ) -> None:
        """With `standardise`, the samples first get zero mean and unit variance. They are then
        pre-emphasised, and get `padding` zeros at each end."""
        self.window, self.hop = len(taper), hop
        self._taper, self._fft_size, self._padding = taper.astype(np.float32), fft_size, padding
        self._preemphasis, self._standardise = preemphasis, standardise
        self._set_bank(bank, fft_size, preemphasis)

    def count_frames(self, sample_count: int) -> int:
        return super().count_frames(sample_count + 2 * self._padding) if sample_count > 1 else 0

    @property
    def frame_offset(self) -> float:
        return super().frame_offset - self._padding

    def analyse(self, samples: np.ndarray) -> np.ndarray:
        energies = np.empty((len(self._bank) + 1, self.count_frames(len(samples))), np.float32)
        if not energies.size:
            return energies
        signal = samples = np.asarray(samples, np.float32)
        if self._standardise:
            signal = (signal - signal.mean()) / (signal.std() + _MIN_DEVIATION)
        signal = signal - self._preemphasis * np.pad(signal, (1, 0), "reflect")[:-1]
        frames = self._split_frames(np.pad(signal, self._padding))
        raw_frames = self._split_frames(np.pad(samples, self._padding, "edge"))
        for first in range(0, len(frames), BLOCK_FRAMES):
            block = slice(first, first + BLOCK_FRAMES)
            spectra = np.fft.rfft(frames[block] * self._taper, self._fft_size)
            energies[:-1, block] = self._bank @ (spectra.real**2 + spectra.imag**2).T
            energies[-1, block] = self.window * raw_frames[block].var(axis=1, dtype=np.float64)
        return energies

    def _split_frames(self, signal: np.ndarray) -> np.ndarray:
        return sliding_window_view(signal, self.window)[:: self.hop]
