"""The mel filter bank."""

import numpy as np

from rkhs_dask.dsp.spectrum import FilterBank, choose_fft_size
from rkhs_dask.errors import UserError


def create_mel_filter_bank(
    sample_rate: int,
    window_ms: float,
    hop_ms: float,
    preemphasis: float,
    filter_count: int,
    low_hz: float,
    high_hz: float,
    exact: bool,
) -> FilterBank:
    """Return `filter_count` mel filters from `low_hz` to `high_hz`, on Hamming windows.

    Their corners are rounded down to FFT bins, as in python_speech_features, unless `exact` is set.
    That matters once a filter is about as narrow as a bin.
    """
    from python_speech_features import get_filterbanks, hz2mel, mel2hz  # it imports much of SciPy

    window = round(window_ms * sample_rate / 1000)
    size = choose_fft_size(window, sample_rate)
    if exact:
        corners = mel2hz(np.linspace(hz2mel(low_hz), hz2mel(high_hz), filter_count + 2))
        hertz = np.fft.rfftfreq(size, 1 / sample_rate)
        bank = np.array([np.interp(hertz, corners[n : n + 3], [0, 1, 0]) for n in range(filter_count)])
    else:
        bank = get_filterbanks(filter_count, size, sample_rate, low_hz, high_hz)
    if not bank.any(axis=1).all():
        raise UserError(f"filters = {filter_count} leaves a filter without an FFT bin; use fewer")
    return FilterBank(np.hamming(window), round(hop_ms * sample_rate / 1000), bank, preemphasis)
