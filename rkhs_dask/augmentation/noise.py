"""Adding noise, hum, music or a codec's distortion to samples."""

import numpy as np

from rkhs_dask.augmentation.codec import apply_gsm_codec

_NOISE_SAMPLES = 1 << 15
"""The period of the noise. The repetition does not change the distribution of frames."""
_MUSIC_SECONDS = 12
_MAJOR_SCALE = (0, 2, 4, 5, 7, 9, 11, 12)
_CHORDS = ((0,), (0,), (0, 4, 7), (-12, 0), (-24, -5, 0, 3))
"""Semitones relative to the melody note."""


def degrade_samples(
    samples: np.ndarray, sample_rate: int, sound: str, snr: float, rng: np.random.Generator
) -> np.ndarray:
    """Return `samples` with `sound` added at `snr` dB below them.

    `sound` is `white`, `pink` or randomly `coloured` noise, `hum` or `music`. `gsm` applies that codec.
    """
    if sound == "gsm":
        return apply_gsm_codec(samples / max(1, 1.02 * np.abs(samples).max()))
    if sound == "music":
        added = generate_music(min(len(samples), _MUSIC_SECONDS * sample_rate), sample_rate, rng)
    else:
        added = (
            _generate_hum(sample_rate, rng) if sound == "hum" else _generate_noise(sample_rate, sound, rng)
        )
    added *= samples.std() / added.std() * 10 ** (-snr / 20)
    return samples + np.resize(added.astype(np.float32), len(samples))


def _generate_noise(sample_rate: int, colour: str, rng: np.random.Generator) -> np.ndarray:
    octaves = np.log2(np.maximum(np.fft.rfftfreq(_NOISE_SAMPLES, 1 / sample_rate), 50) / 50)
    decibels = {"white": 0, "pink": -3}.get(colour, rng.uniform(-4.5, 1)) * octaves
    for order in range(1, 5) if colour == "coloured" else ():
        decibels += rng.normal(0, 2 / order) * np.cos(np.pi * order * octaves / octaves[-1])
    return np.fft.irfft(rng.normal(size=(len(octaves), 2)) @ [1, 1j] * 10 ** (decibels / 20))


def _generate_hum(sample_rate: int, rng: np.random.Generator) -> np.ndarray:
    """Return one second of a mains frequency with all, or only the odd, of its first harmonics."""
    orders = np.arange(1, rng.integers(4, 25), rng.integers(1, 3))
    spectrum = np.zeros(sample_rate // 2 + 1, complex)
    phases = np.exp(2j * np.pi * rng.random(len(orders)))
    spectrum[rng.choice([50, 60]) * orders] = phases / orders ** rng.uniform(0.5, 1.5)
    return np.fft.irfft(spectrum, sample_rate)


def generate_music(sample_count: int, sample_rate: int, rng: np.random.Generator) -> np.ndarray:
    """Return `sample_count` samples of a random melody, with a random timbre, tempo, chord and percussion."""
    times = np.arange(round(rng.uniform(0.15, 0.7) * sample_rate), dtype=np.float32) / sample_rate
    key_hz, chord = 130 * 2 ** rng.uniform(0, 2), np.array(_CHORDS[rng.integers(len(_CHORDS))])
    orders = np.arange(1, rng.integers(3, 10))
    amplitudes = np.tile(orders ** -rng.uniform(0.7, 2), len(chord))
    envelope = np.exp(-rng.uniform(0, 6) * times)
    percussion = rng.normal(size=len(times)) * np.exp(-rng.uniform(15, 60) * times) * rng.choice([0, 0, 1])
    notes = []
    for step in _MAJOR_SCALE:
        hertz = np.outer(key_hz * 2 ** ((step + chord) / 12), orders).ravel().astype(np.float32)
        partials = np.sin(2 * np.pi * np.outer(hertz, times))
        notes.append((amplitudes * (hertz < 0.49 * sample_rate)) @ partials * envelope + percussion)
    melody = rng.integers(len(notes), size=sample_count // len(times) + 2)
    return np.array(notes)[melody].ravel()[1 : sample_count + 1]
