"""Short-time spectra, which are reduced to a few values a frame without leaving the cache."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from rkhs_dask.compiled.fft import Framing, Signal, power_spectra
from rkhs_dask.compiled.jit import jit, jit_sums
from rkhs_dask.compiled.simd import LANES, load, splat, store

BLOCK_FRAMES = 8192
"""Frames analysed at once. The DC offset is removed per block."""


def choose_fft_size(window: int, sample_rate: int) -> int:
    """Return a power of two of at least `window` samples, with bins at most about 31 Hz apart."""
    return 1 << (max(window, sample_rate // 32) - 1).bit_length()


def allocate_frame_values(row_count: int, signal: Signal) -> np.ndarray:
    """Allocate (row_count, frames) for a kernel, with the frames of `signal` rounded up to whole vectors."""
    return np.empty((row_count, -(-signal.frames // LANES) * LANES), np.float32)


class Spectrum:
    """Pre-emphasis, window and power spectrum of `size` points. A subclass reduces it to features."""

    def __init__(
        self, taper: np.ndarray, hop: int, size: int, preemphasis: float = 0.0, per_frame: bool = False
    ) -> None:
        self.window, self.hop = len(taper), hop
        self.framing = Framing.of(taper, hop, size, preemphasis, per_frame)

    @property
    def frame_offset(self) -> float:
        """The sample position at which frame 0 starts, if a frame stands for the `hop` around its centre."""
        return (self.window - self.hop) / 2

    def count_frames(self, sample_count: int) -> int:
        """Return the number of whole frames in `sample_count` samples."""
        return max(0, (sample_count - self.window) // self.hop + 1)

    def analyse(self, samples: np.ndarray) -> np.ndarray:
        """Return (values, frames) for all `samples` of a recording, as an `Analyser` would."""
        analyser = Analyser(self)
        analyser.feed(samples)
        return analyser.finish()

    def __call__(self, signal: Signal) -> np.ndarray:
        """Return (values, frames) for one block."""
        raise NotImplementedError


class FilterBank(Spectrum):
    """Gives the spectrum's sum by each row of `bank`, and then the frame's energy before pre-emphasis."""

    def __init__(
        self, taper: np.ndarray, hop: int, bank: np.ndarray, preemphasis: float = 0.0, per_frame: bool = False
    ) -> None:
        super().__init__(taper, hop, size := 2 * (bank.shape[1] - 1), preemphasis, per_frame)
        self._set_bank(bank, size, preemphasis)

    def _set_bank(self, bank: np.ndarray, size: int, preemphasis: float) -> None:
        self._bank = bank.astype(np.float32)
        self._spans = np.array([np.flatnonzero(row)[[0, -1]] for row in bank])
        self.widths = bank.sum(1, dtype=np.float32)
        turns = np.exp(-2j * np.pi * np.arange(size // 2 + 1) / size)
        self.white_noise = (bank @ np.abs(1 - preemphasis * turns) ** 2).astype(np.float32)
        """Each filter's response to white noise, up to a factor."""

    def __call__(self, signal: Signal) -> np.ndarray:
        energies = allocate_frame_values(len(self._bank) + 1, signal)
        _compute_energies(self.framing, signal, self._bank, self._spans, *self.framing.buffers(), energies)
        return energies[:, : signal.frames]


class Analyser:
    """Takes one recording's samples in blocks of any size, and keeps only a spectrum's values."""

    def __init__(self, spectrum: Spectrum, reduce: Callable[[np.ndarray], np.ndarray] | None = None) -> None:
        """`reduce` turns each block of the spectrum's values into those that are kept."""
        self._spectrum, self._reduce = spectrum, reduce or np.asarray
        self._pending = np.zeros(0, np.float32)
        self._capacity = BLOCK_FRAMES * spectrum.hop + spectrum.window + 1
        self._blocks: list[np.ndarray] = []

    def feed(self, samples: np.ndarray) -> None:
        """Take the recording's next block of samples."""
        hop, window = self._spectrum.hop, self._spectrum.window
        while len(samples):
            pending_count = len(self._pending)
            head, samples = (
                samples[: self._capacity - pending_count],
                samples[self._capacity - pending_count :],
            )
            self._pending = (
                np.concatenate([self._pending, head], out=self._buffer[: pending_count + len(head)])
                if pending_count
                else head
            )
            if len(self._pending) == self._capacity:
                self._analyse_block(self._pending[: (BLOCK_FRAMES - 1) * hop + window + bool(self._blocks)])
                self._pending = self._pending[BLOCK_FRAMES * hop - (len(self._blocks) == 1) :].copy()

    @cached_property
    def _buffer(self) -> np.ndarray:
        """The array in which blocks are joined. Allocating one per block would fragment the heap."""
        return np.empty(self._capacity, np.float32)

    def finish(self) -> np.ndarray:
        """Return (values, frames) for the whole recording."""
        return join_rows(self.finish_blocks(), slice(None))

    def finish_blocks(self) -> list[np.ndarray]:
        """Return the result of `finish` as (values, frames) blocks, which avoids a copy."""
        self._analyse_block(self._pending)
        return self._blocks

    def _analyse_block(self, samples: np.ndarray) -> None:
        """Analyse `samples`. Every block but the first starts with the sample before its first frame."""
        samples, start = np.require(samples, np.float32, ["C", "W"]), int(bool(self._blocks))
        signal = Signal(
            samples,
            start,
            self._spectrum.count_frames(len(samples) - start),
            np.float32(_compute_mean(samples)),
        )
        self._blocks.append(self._reduce(self._spectrum(signal)))


def join_rows(blocks: list[np.ndarray], rows: slice) -> np.ndarray:
    """Return the `rows` of an `Analyser`'s `blocks` as one (rows, frames) array."""
    return np.concatenate([block[rows] for block in blocks], axis=1) if blocks[1:] else blocks[0][rows]


@jit_sums
def _compute_mean(samples: np.ndarray) -> float:
    total = 0.0
    for n in range(len(samples)):
        total += samples[n]
    return total / max(len(samples), 1)


@jit
def _compute_energies(
    framing: Framing,
    signal: Signal,
    bank: np.ndarray,
    spans: np.ndarray,
    work: np.ndarray,
    power: np.ndarray,
    out: np.ndarray,
) -> None:
    stride = out.shape[1]
    for first in range(0, signal.frames, LANES):
        power_spectra(framing, signal, first, work, power)
        for band in range(len(bank)):
            total = splat(0.0)
            for k in range(spans[band, 0], spans[band, 1] + 1):
                total = total + splat(bank[band, np.uint64(k)]) * load(power, k * LANES)
            store(out, band * stride + first, total)
        store(out, len(bank) * stride + first, load(power, (len(power) - 1) * LANES))
