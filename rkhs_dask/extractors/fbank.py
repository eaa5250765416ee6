"""The filter banks that speaker networks are trained on: Kaldi's, NeMo's, ReDimNet2's and SpeechBrain's."""

from functools import cache
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, StrictFloat, StrictInt

from rkhs_dask.dsp.padded_bank import PaddedFilterBank
from rkhs_dask.dsp.spectrum import FilterBank
from rkhs_dask.errors import UserError
from rkhs_dask.networks.conventions import BINS_FIRST
from rkhs_dask.settings import Positive, Settings

PREEMPHASIS = 0.97
REDIMNET2_EPSILON = 1e-8
REDIMNET2_TIME_STRIDE = 4
"""ReDimNet2 takes a multiple of this many frames."""
SPEECHBRAIN_FFT_SIZE, SPEECHBRAIN_MIN_POWER, SPEECHBRAIN_RANGE_DB = 400, 1e-10, 80
_TAPERS = {"povey": lambda size: np.hanning(size) ** 0.85, "hamming": np.hamming, "hann": np.hanning}


class NetworkInput(Settings):
    """What a network takes. A setting that is not given comes from the network's file, or its toolkit."""

    front_end: Literal["3d-speaker", "wespeaker", "nemo", "redimnet2", "speechbrain", "waveform"] | None = (
        None
    )
    sample_rate: Annotated[StrictInt, Field(ge=4000, le=96000)] = 16_000
    sample_scale: Positive = 1.0
    fbank_bins: Annotated[StrictInt, Field(ge=2, le=256)] = 80
    fbank_window: Literal["povey", "hamming", "hann"] = "povey"
    fbank_window_ms: Annotated[StrictFloat, Field(ge=4, le=128)] = 25.0
    fbank_hop_ms: Annotated[StrictFloat, Field(ge=2, le=100)] = 10.0
    fbank_low_hz: Annotated[StrictFloat, Field(ge=0)] = 20.0
    fbank_high_hz: Positive | None = None
    """By default, half of the sample rate."""
    fbank_normalise: Literal["none", "mean", "variance"] = "mean"
    input_length: int = 0
    """The frames or samples that the network insists on, if any."""

    def spectrum(self) -> FilterBank:
        """Return the filter bank. For a network on waveforms, it only serves to find the pauses."""
        return _spectrum(self.only(NetworkInput))

    def logs(self, energies: np.ndarray) -> np.ndarray:
        """Return (frames, bins) log energies, from what `spectrum` gives."""
        bands = np.ascontiguousarray(energies[:-1].T) * np.float32(self.sample_scale**2)
        if self.front_end == "speechbrain":
            return 10 * np.log10(np.maximum(bands, SPEECHBRAIN_MIN_POWER))
        if self.front_end == "redimnet2":  # it floors each FFT bin, and then each filter's sum
            floors = REDIMNET2_EPSILON * np.maximum(self.spectrum().widths, 1)
            return np.log(np.maximum(bands, floors) + REDIMNET2_EPSILON)
        return np.log(bands + 2**-24 if self.front_end == "nemo" else np.maximum(bands, 2**-23))

    def whole_input(self, samples: np.ndarray) -> np.ndarray:
        """Return the network's input for all of `samples`, as one window."""
        waveform = self.front_end == "waveform"
        return self.window(samples if waveform else self.logs(self.spectrum().analyse(samples)))

    def window(self, values: np.ndarray) -> np.ndarray:
        """Return one window of `logs`, or of samples, as the network takes it."""
        if self.input_length:
            values = values.take(np.arange(self.input_length), axis=0, mode="wrap")
        if self.front_end == "waveform":
            return values * np.float32(self.sample_scale)
        if self.front_end == "speechbrain":
            values = np.maximum(values, values.max() - SPEECHBRAIN_RANGE_DB)
        if self.fbank_normalise != "none":
            values = values - values.mean(0)
        if self.fbank_normalise == "variance":
            values = values / (values.std(0) + np.float32(1e-5))
        if self.front_end == "redimnet2" and not self.input_length:
            frame_count = max(len(values) // REDIMNET2_TIME_STRIDE, 1) * REDIMNET2_TIME_STRIDE
            values = values.take(np.arange(frame_count), axis=0, mode="wrap")
        return values.T if self.front_end in BINS_FIRST else values


@cache
def _spectrum(settings: NetworkInput) -> FilterBank:
    rate, low, high = settings.sample_rate, settings.fbank_low_hz, settings.fbank_high_hz
    if not low < (high := high or rate / 2) <= rate / 2:
        raise UserError(f"the filters from {low:g} to {high:g} Hz must rise, and end by {rate / 2:g} Hz")
    window, hop = (int(ms * rate / 1000) for ms in (settings.fbank_window_ms, settings.fbank_hop_ms))
    size, bins = 1 << (window - 1).bit_length(), settings.fbank_bins
    make_taper = _TAPERS[settings.fbank_window]
    if settings.front_end == "speechbrain":
        size = max(window, SPEECHBRAIN_FFT_SIZE)
        bank = _check_bank(_speechbrain_bank(np.fft.rfftfreq(size, 1 / rate), low, high, bins), rate)
        return PaddedFilterBank(make_taper(window + 1)[:-1], hop, bank, size, window // 2)  # periodic
    if settings.front_end == "redimnet2":
        # It drops the Nyquist bin, and places its filters as if the bin below were at that frequency.
        bank = _check_bank(_kaldi_bank(np.linspace(0, rate // 2, size // 2), low, high, bins), rate)
        bank = np.pad(bank, [(0, 0), (0, 1)])
        return PaddedFilterBank(make_taper(window), hop, bank, size, hop // 2, PREEMPHASIS, standardise=True)
    kaldi = settings.front_end != "nemo"
    bank = (_kaldi_bank if kaldi else _slaney_bank)(np.fft.rfftfreq(size, 1 / rate), low, high, bins)
    return FilterBank(make_taper(window), hop, size * _check_bank(bank, rate), PREEMPHASIS, per_frame=kaldi)


def _check_bank(bank: np.ndarray, rate: int) -> np.ndarray:
    if not bank.any(axis=1).all():
        raise UserError(f"fbank_bins = {len(bank)} leaves a filter without an FFT bin at {rate} Hz")
    return bank


def _speechbrain_bank(hertz: np.ndarray, low: float, high: float, bins: int) -> np.ndarray:
    """Triangles of height 1 that are symmetric in Hz. Each starts at the centre of the one below."""
    corners = 700 * np.expm1(np.linspace(np.log1p(low / 700), np.log1p(high / 700), bins + 2))
    centres, half_widths = corners[1:-1, None], np.diff(corners)[:-1, None]
    return np.maximum(1 - np.abs(hertz - centres) / half_widths, 0)


def _kaldi_bank(hertz: np.ndarray, low: float, high: float, bins: int) -> np.ndarray:
    """Triangles of height 1 on the mel scale."""
    corners = np.linspace(np.log1p(low / 700), np.log1p(high / 700), bins + 2)
    return np.array([np.interp(np.log1p(hertz / 700), corners[n : n + 3], [0, 1, 0]) for n in range(bins)])


def _slaney_bank(hertz: np.ndarray, low: float, high: float, bins: int) -> np.ndarray:
    """Triangles of area 1 over frequency, spaced evenly up to 1 kHz and geometrically above."""
    step = np.log(6.4) / 27
    first, last = (f * 0.015 if f < 1000 else 15 + np.log(f / 1000) / step for f in (low, high))
    mels = np.linspace(first, last, bins + 2)
    corners = np.where(mels < 15, mels / 0.015, 1000 * np.exp(step * (mels - 15)))
    heights = 2 / (corners[2:] - corners[:-2])
    return np.array([np.interp(hertz, corners[n : n + 3], [0, heights[n], 0]) for n in range(bins)])
