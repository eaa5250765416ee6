"""A seeded corpus of synthetic voices, for the demo, tests and benchmarks.

Pulses or noise pass through five formants that glide between shared vowels. A speaker has a pitch, a
tract length, a voice quality and a way with each vowel. A recording adds drift, a channel and noise.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr

from rkhs_dask.errors import UserError

_VOWELS = np.array(  # formants in Hz
    [
        [280, 2250, 2900, 3400, 4300],
        [400, 1950, 2550, 3350, 4300],
        [550, 1800, 2480, 3400, 4400],
        [690, 1650, 2420, 3450, 4400],
        [720, 1100, 2450, 3350, 4200],
        [570, 860, 2400, 3300, 4200],
        [440, 1030, 2250, 3250, 4200],
        [310, 880, 2240, 3250, 4100],
        [500, 1400, 2400, 3400, 4300],
    ]
)
_BANDWIDTHS = np.array([90, 110, 150, 220, 300])
_STEP_SECONDS = 0.032
_RIPPLES = 8
_SPEAKER_SPREAD, _SESSION_SPREAD = 0.05, 0.015


@dataclass(frozen=True)
class _Voice:
    pitch: float
    formants: np.ndarray
    bandwidths: np.ndarray
    colours: np.ndarray
    """For each vowel, the cosine series of a log gain over frequency."""


def write_corpus(
    folder: Path,
    *,
    seed: int = 0,
    background_speakers: int = 40,
    speakers: int = 20,
    recordings: int = 5,
    seconds: float = 6.0,
    rate: int = 8000,
) -> None:
    """Write `audio/`, five Kaldi data directories, `dev_trials` and `eval_trials` into `folder`.

    Dev and eval each get `speakers` speakers of their own, women and men in turn. Every speaker has
    `recordings` recordings; in dev and eval the first enrols them. Trials are all same-gender pairs.
    """
    if min(background_speakers, speakers) < 1 or recordings < 2 or seconds <= 0:
        raise UserError("a synthetic corpus needs speakers, each with at least two recordings of some length")
    sets = {"background": background_speakers, "dev": speakers, "eval": speakers}
    parts = [f"{name}_{part}" for name in ("dev", "eval") for part in ("enroll", "test", "trials")]
    for name in ("audio", "background", *parts):
        if (folder / name).exists():
            raise UserError(f"{folder / name} already exists; choose another folder")
    (folder / "audio").mkdir(parents=True)
    for number, (name, count) in enumerate(sets.items()):
        genders = {f"{name}{index:04}": "fm"[index % 2] for index in range(count)}
        for index, (speaker, gender) in enumerate(genders.items()):
            rng = np.random.default_rng([seed, number, index])
            voice = _voice(rng, gender)
            for take in range(recordings):
                samples = _speak(rng, voice, seconds, rate)
                path = folder / "audio" / f"{speaker}-{take:03}.wav"
                with path.open("wb") as file:
                    soundfile.write(file.fileno(), samples, rate, "PCM_16", format="WAV", closefd=False)
        if name == "background":
            _write_directory(folder / name, genders, range(recordings))
            continue
        _write_directory(folder / f"{name}_enroll", genders, range(1))
        tests = _write_directory(folder / f"{name}_test", genders, range(1, recordings))
        with (folder / f"{name}_trials").open("w") as trials:
            trials.writelines(
                f"{model} {test} {'target' if model == speaker else 'nontarget'}\n"
                for model in genders
                for test, speaker in tests.items()
                if genders[model] == genders[speaker]
            )


def utterances(count: int, seconds: float, rate: int) -> list[np.ndarray]:
    """Return float32 samples of so many voices, women and men in turn. Half are of telephone bandwidth."""
    voices = []
    for number in range(count):
        rng, own = np.random.default_rng(number), min(rate, 8000) if number % 4 > 1 else rate
        samples = _speak(rng, _voice(rng, "fm"[number % 2]), seconds, own) / np.float32(2**15)
        voices.append(soxr.resample(samples, own, rate))
    return voices


def _write_directory(folder: Path, genders: dict[str, str], takes: range) -> dict[str, str]:
    speakers = {f"{speaker}-{take:03}": speaker for speaker in genders for take in takes}
    paths = {name: f"../audio/{name}.wav" for name in speakers}
    folder.mkdir()
    for name, table in {"wav.scp": paths, "utt2spk": speakers, "spk2gender": genders}.items():
        (folder / name).write_text("".join(f"{key} {value}\n" for key, value in table.items()))
    return speakers


def _voice(rng: np.random.Generator, gender: str) -> _Voice:
    pitch, scale = (200, 1.14) if gender == "f" else (115, 1.0)
    return _Voice(
        pitch=pitch * rng.lognormal(0, 0.12),
        formants=_VOWELS * scale * rng.lognormal(0, 0.04) * rng.lognormal(0, _SPEAKER_SPREAD, _VOWELS.shape),
        bandwidths=_BANDWIDTHS * rng.lognormal(0, 0.2, len(_BANDWIDTHS)),
        colours=rng.normal(0, 0.1, _RIPPLES) + rng.normal(0, 0.1, (len(_VOWELS), _RIPPLES)),
    )


def _syllables(rng: np.random.Generator, steps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each step: its syllable's number, the level of voicing, and the level of friction."""
    lengths = rng.integers(4, 9, steps)
    syllable = np.repeat(np.arange(steps), lengths)[:steps]
    position = np.arange(steps) - (np.cumsum(lengths) - lengths)[syllable]
    spoken = (np.arange(steps) + rng.integers(2, 4)) % rng.integers(5, 8) != 0
    level = (spoken * rng.lognormal(0, 0.25, steps))[syllable]
    consonant = (position == 0) & (rng.random(steps) < 0.5)
    voicing = level * ~consonant * np.sin(np.pi * (position + 0.5) / lengths[syllable])
    return syllable, voicing, 0.15 * level * consonant + 0.04 * voicing


def _excitation(
    rng: np.random.Generator, pitch: np.ndarray, voicing: np.ndarray, friction: np.ndarray, step: int
) -> np.ndarray:
    """One row of `step` samples for each step. `pitch` is in cycles a sample."""
    sound = rng.random((len(pitch), step), np.float32) - np.float32(0.5)
    sound *= friction[:, None].astype(np.float32)
    cycles = np.concatenate([[0], np.cumsum(pitch * step)])
    times = np.interp(np.arange(cycles[-1]), cycles, np.arange(len(cycles)) * step).clip(max=sound.size - 2)
    whole, flat = times.astype(int), sound.reshape(-1)
    height = 3 * voicing[whole // step]
    flat[whole] += height * (1 - times + whole)
    flat[whole + 1] += height * (times - whole)
    return sound


def _speak(rng: np.random.Generator, voice: _Voice, seconds: float, rate: int) -> np.ndarray:
    from scipy import fft

    step, length = round(_STEP_SECONDS * rate), round(seconds * rate)
    steps = length // step + 2
    syllable, voicing, friction = _syllables(rng, steps)
    vowel = rng.integers(len(_VOWELS), size=steps)[syllable]
    pitch = voice.pitch * rng.lognormal(0, 0.06) * rng.lognormal(0, 0.08, steps)[syllable]
    formants = (voice.formants * rng.lognormal(0, _SESSION_SPREAD, _VOWELS.shape))[vowel]
    formants *= rng.lognormal(0, 0.03, formants.shape)[syllable]
    formants[1:] = 0.6 * formants[1:] + 0.4 * formants[:-1]

    hertz = fft.rfftfreq(2 * step, 1 / rate).astype(np.float32)
    spectra = fft.rfft(_excitation(rng, pitch / rate, voicing, friction, step), 2 * step)
    tract = np.ones_like(spectra)
    pole = np.empty_like(spectra)
    for centres, bandwidth in zip(formants.T.astype(np.float32), voice.bandwidths, strict=True):
        ratio = hertz / centres[:, None]
        pole.real = 1 - ratio**2
        pole.imag = ratio * (np.float32(bandwidth) / centres[:, None])
        tract *= pole
    colours = voice.colours + rng.normal(0, 0.12, _RIPPLES)
    gains = np.exp(colours @ np.cos(np.outer(np.arange(1, _RIPPLES + 1), np.pi * hertz / 4000)))
    spectra *= (gains / np.hypot(1, hertz / 500)).astype(np.float32)[vowel]
    pieces = fft.irfft(spectra / tract)
    samples = (pieces[1:, :step] + pieces[:-1, step:]).reshape(-1)[:length]

    noise = np.sqrt(12) * max(samples.std(), 1e-3) * 10 ** (-rng.uniform(25, 38) / 20)
    samples += np.float32(noise) * (rng.random(length, np.float32) - np.float32(0.5))
    return (samples * np.float32(32767 * rng.uniform(0.2, 0.8) / np.abs(samples).max())).astype(np.int16)
