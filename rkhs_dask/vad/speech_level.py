"""Measuring the duration and the power of speech, and the power of the noise under it."""

from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rkhs_dask.compiled.jit import jit
from rkhs_dask.dsp.spectrum import FilterBank, choose_fft_size
from rkhs_dask.errors import BadRecording
from rkhs_dask.vad.energy import SILENCE, detect_speech
from rkhs_dask.vad.partials import HOP_SECONDS, Partials, get_partials_spectrum
from rkhs_dask.vad.voice import find_voice

BAND_EDGES_HZ = (45, 200, 400, 700, 1100, 1600, 2200, 3000, 4000, 5500, 8000)
SPEECH_THRESHOLD = 0.2
"""For `detect_speech`."""
ACTIVE_RANGE = 10**-2.5
"""The speech level is the mean over the frames above this fraction of the 95th percentile of power."""
NOISE_GATE = 3.0
"""A frame is noise in a band if its energy is below this multiple of the noise's mean."""
RELIABLE_VOICE_SNR = 10.0
"""Below this power ratio `find_voice` keeps only the loudest vowels, so the powers come from all frames."""
DITHER_POWER = 2 * 2.0**-30
"""Twice the square of a 16-bit step, or −87 dBFS."""
MIN_FRAME_COUNT = 8


class SpeechLevel(NamedTuple):
    """The speech in a passage. The powers share an arbitrary unit."""

    seconds: float = 0.0
    speech_power: float = 0.0
    """While speech is active, and without the noise."""
    noise_power: float = 0.0


def measure_speech_level(samples: np.ndarray, sample_rate: int) -> SpeechLevel:
    """Return the duration and the powers for the mono float32 `samples` at `sample_rate`."""
    bank, partials_spectrum = _create_filter_bank(sample_rate), get_partials_spectrum(sample_rate)
    if partials_spectrum.count_frames(len(samples)) < MIN_FRAME_COUNT:
        return SpeechLevel()
    energies = bank.analyse(samples)
    voice = find_voice(Partials.from_rows(np.nan_to_num(partials_spectrum.analyse(samples), posinf=0)))
    voice = voice.align_to(bank, energies.shape[1], partials_spectrum)
    energies[-1] = total = energies[:-1].sum(0)  # without rumble
    is_sound = ~_find_padding(total, bank)
    if not (voice.near & is_sound).any():
        return SpeechLevel()
    speech_power, noise = _estimate_powers(energies[:-1].compress(voice.near & is_sound, axis=1))
    if speech_power < RELIABLE_VOICE_SNR * noise.sum():
        speech_power, noise = _estimate_powers(energies[:-1].compress(is_sound, axis=1))
    noise_power = float(noise.sum())
    energies[:-1] /= (noise + 1e-3 * noise_power + 1e-20)[:, None]  # or loud hum would count as steady
    try:
        is_speech = detect_speech(energies, SPEECH_THRESHOLD, voice.foreign) & voice.near
    except BadRecording:  # a steady sound
        return SpeechLevel()
    return SpeechLevel(float(is_speech.sum() * HOP_SECONDS), speech_power, noise_power)


def _estimate_powers(energies: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the power of active speech, and each band's noise, from `energies` (bands, frames)."""
    noise = _estimate_noise(np.sort(energies))[:, None]
    excess = energies - noise
    evident = (excess * (energies > NOISE_GATE * noise)).sum(0)
    is_active = evident > ACTIVE_RANGE * np.sort(evident)[round(0.95 * (len(evident) - 1))]
    return max(float(excess.sum(0) @ is_active), 0.0) / max(int(is_active.sum()), 1), noise[:, 0]


def _find_padding(energy: np.ndarray, bank: FilterBank) -> np.ndarray:
    """Return a mask of digital silence, of dither at either end, and of the frames next to those.

    `energy` (frames,) is the sum over the filters of `bank`.
    """
    peak = energy.max()
    is_padding = energy < peak * np.exp(-SILENCE)
    dither_energy = DITHER_POWER * 3 / 16 * bank.window  # the response of the Hann window
    if len(sounds := np.flatnonzero(energy > min(dither_energy, 1e-4 * peak))):
        is_padding[: sounds[0]] = is_padding[sounds[-1] + 1 :] = True
    return np.convolve(is_padding, np.ones(3, bool), "same")


@jit
def _estimate_noise(sorted_energies: np.ndarray) -> np.ndarray:
    """Return for each band the noise's mean, from `sorted_energies` (bands, frames), whose rows ascend.

    Speech leaves each band empty at some times, even if it has no pause. The estimate starts at a band's
    10th percentile, and moves to the mean of the frames below NOISE_GATE times itself.
    """
    means = np.empty(len(sorted_energies), np.float32)
    for band, ordered in enumerate(sorted_energies):
        sums, count = np.cumsum(ordered), len(ordered) // 10 + 1
        noise = ordered[count - 1]
        for _ in range(4):
            count = max(np.searchsorted(ordered, NOISE_GATE * noise), 1)
            noise = sums[count - 1] / count
        means[band] = noise
    return means


@cache
def _create_filter_bank(sample_rate: int) -> FilterBank:
    hop = round(HOP_SECONDS * sample_rate)
    hertz = np.fft.rfftfreq(choose_fft_size(hop, sample_rate), 1 / sample_rate)
    bank = np.array([(low < hertz) & (hertz <= high) for low, high in pairwise(BAND_EDGES_HZ)], float)
    return FilterBank(np.hanning(hop), hop, bank[bank.sum(1) > 1], per_frame=True)
