"""Random examples of speech and of other sounds, for the classifiers that tell them apart."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soxr
from scipy import signal

from benchmarks.calibration import channels
from benchmarks.calibration.corpora import RATE, load_corpora
from benchmarks.calibration.sound_packages import join_clips, load_effects, load_music, load_words
from benchmarks.harness import sounds
from rkhs_dask.augmentation.noise import degrade_samples, generate_music
from rkhs_dask.corpus.synthetic import utterances

_FAST_CHANNELS = [name for name in channels.CHANNELS if name not in channels.CODECS]
_SIGNALS = (sounds.beep, sounds.ring, sounds.keypad, sounds.tune, sounds.chords, sounds.typing)


def generate_speech(shared: Path, packages: Path, held_out: bool, count: int) -> Iterator[np.ndarray]:
    """Yield `count` clips of 2 to 6 s. Many have a flattened or raised pitch, or weak upper harmonics."""
    rng = np.random.default_rng(held_out)
    corpora = [
        [[clip for session in speaker.recordings.values() for clip in session] for speaker in speakers]
        for name, speakers in load_corpora(shared, held_out).items()
        if name != "calls"  # a side of a call is mostly silence
    ]
    corpora += [load_words(packages, held_out)]
    synthetic = utterances(40, 6, RATE)[held_out::2]
    for _ in range(count):
        speakers = corpora[rng.integers(len(corpora))]
        clips = synthetic if rng.random() < 0.03 else speakers[rng.integers(len(speakers))]
        samples = join_clips(clips, rng.uniform(2, 6), 0.1, rng)
        if rng.random() < 0.4:
            samples = change_voice(samples, rng)
        if rng.random() < 0.5:
            samples = signal.sosfilt(signal.butter(1, rng.uniform(100, 600), fs=RATE, output="sos"), samples)
        yield _apply_random_channel(samples, rng)


def change_voice(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Resynthesise with a random median pitch and formant scale, less pitch range, and a slower tempo."""
    import parselmouth

    pitch = np.exp(rng.uniform(np.log(100), np.log(380)))
    formant_scale, pitch_range = (pitch / 150) ** 0.2, rng.choice([0.05, 0.2, 0.5, 1])
    arguments = ("Change gender", 70, 500, formant_scale, pitch, pitch_range, rng.uniform(0.9, 1.7))
    try:
        return parselmouth.praat.call(parselmouth.Sound(samples, RATE), *arguments).values[0]
    except parselmouth.PraatError:  # the clip has no voiced frame
        return samples


def generate_non_speech(packages: Path, held_out: bool, count: int) -> Iterator[np.ndarray]:
    """Yield `count` clips of 2 to 6 s: noise, sound effects, recorded and generated music, and signals."""
    rng = np.random.default_rng(2 + held_out)
    effects, music = load_effects(packages, held_out), load_music(packages, held_out)
    for index in range(count):
        if index % 20 == 0:
            noise = rng.normal(size=6 * RATE).astype(np.float32)
            source = degrade_samples(
                noise, RATE, rng.choice(["pink", "coloured", "hum"]), rng.uniform(-40, 0), rng
            )
        elif index % 10 < 6:
            source = soxr.resample(
                effects[rng.integers(len(effects))], RATE * 2 ** rng.uniform(-0.5, 0.5), RATE
            )
        elif index % 10 == 6:
            source = music[rng.integers(len(music))]
        elif index % 10 == 7:
            source = generate_music(6 * RATE, RATE, rng)
        else:
            source = soxr.resample(_SIGNALS[rng.integers(len(_SIGNALS))](rng), sounds.RATE, RATE)
        yield _apply_random_channel(join_clips([source], rng.uniform(2, 6), rng.choice([0, 0.6]), rng), rng)


def _apply_random_channel(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    samples = samples.astype(np.float32) * 0.5 / np.abs(samples).max()
    if rng.random() < 0.5:
        (samples,) = channels.CHANNELS[rng.choice(_FAST_CHANNELS)]([samples], rng)
    if rng.random() < 0.3:
        (samples,) = channels.resample([samples], rng, 8000)
    if rng.random() < 0.08:
        samples = soxr.resample(sounds.through_gsm(soxr.resample(samples, RATE, 8000)), 8000, RATE)
    return samples.astype(np.float32)
