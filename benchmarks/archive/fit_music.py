"""Fit the weights of `rkhs_dask/vad/music.py`, on the speakers and the music that are not held out.

It requires `espeak-ng`.
"""

import argparse
import io
import subprocess
from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy import signal
from sklearn.neural_network import MLPClassifier

from benchmarks.archive import measures_data as data
from benchmarks.archive.measures_data import Clips
from benchmarks.calibration.corpora import RATE
from benchmarks.calibration.fit import save_classifier
from rkhs_dask.augmentation.codec import apply_gsm_codec
from rkhs_dask.corpus.synthetic import utterances
from rkhs_dask.vad import music

EXAMPLE_COUNT, HIDDEN_UNITS = 40_000, 48
MAX_SAMPLES = round(3.14 * RATE)
"""One window of the detector."""
LOG_ODDS_OFFSET = -3.8
"""Music is in 40% of the examples, but false alarms must be rare."""


def draw_at_random_speed(
    clips: Clips, sample_count: int, speed: float, rng: np.random.Generator
) -> np.ndarray:
    """Return a passage of `clips` played at `speed`, which scales its pitch too."""
    passage = data.draw_passage(data.draw_clip(clips, rng), int(sample_count * speed), rng)
    return passage if speed == 1 else soxr.resample(passage, RATE * speed, RATE, "LQ")[:sample_count]


def generate_tones(sample_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return up to three sinusoids, steady like a fan's whine, or intermittent like a ring tone."""
    times = np.arange(sample_count, dtype=np.float32) / RATE
    hertz = np.exp(rng.uniform(np.log(60), np.log(3800), rng.integers(1, 4))).astype(np.float32)
    tones = rng.uniform(0.2, 1, len(hertz)).astype(np.float32) @ np.sin(2 * np.pi * np.outer(hertz, times))
    is_on = (times / rng.uniform(0.5, 4) + rng.random()) % 1 < rng.choice([0.2, 0.5, 1, 1, 1])
    return tones * is_on + 1e-3 * rng.standard_normal(sample_count, np.float32)


def draw_speech(clips: Clips, rng: np.random.Generator) -> np.ndarray:
    """Return up to one window of `clips`, at times with a child's pitch or with reverberation."""
    sample_count = MAX_SAMPLES if rng.random() < 0.8 else round(rng.uniform(1, 3) * RATE)
    speed = rng.choice([1, rng.uniform(0.75, 1.1), rng.uniform(1.1, 1.5)], p=[0.55, 0.25, 0.2])
    samples = draw_at_random_speed(clips, sample_count, speed, rng)
    samples = np.pad(samples, (0, max(RATE - len(samples), 0)))
    return data.add_reverberation(samples, rng.uniform(0.2, 1), rng) if rng.random() < 0.2 else samples


def add_music(samples: np.ndarray, pieces: Clips, snr_db: float, rng: np.random.Generator) -> np.ndarray:
    if rng.random() < 0.08:
        return data.add_sound(samples, data.generate_sound("music", len(samples), rng), snr_db)
    return data.add_sound(
        samples, draw_at_random_speed(pieces, len(samples), rng.uniform(0.75, 1.35), rng), snr_db
    )


def degrade_example(
    samples: np.ndarray, clips: Clips, has_music: bool, rng: np.random.Generator
) -> tuple[np.ndarray, int]:
    """Return `samples` with random other sounds and through a random channel, and their sample rate."""
    count, min_snr_db = len(samples), 12 if has_music else -3
    if rng.random() < 0.2:
        babble = data.generate_babble(clips, count, rng.integers(1, 9), rng)
        samples = data.add_sound(samples, babble, rng.uniform(min_snr_db, 25))
    if rng.random() < 0.15:
        hum = soxr.resample(data.generate_sound("hum", count, rng), RATE * rng.normal(1, 0.002), RATE, "QQ")
        samples = data.add_sound(samples, np.pad(hum, (0, count))[:count], rng.uniform(min_snr_db, 35))
    if rng.random() < 0.12:
        samples = data.add_sound(samples, generate_tones(count, rng), rng.uniform(min_snr_db, 35))
    if rng.random() < 0.3:
        noise = data.generate_sound(rng.choice(["white", "coloured"]), count, rng)
        samples = data.add_sound(samples, noise, rng.uniform(min_snr_db, 40))
    if rng.random() < 0.4:
        samples = signal.lfilter([1, rng.uniform(-0.95, 0.95)], 1, samples)
    samples, channel = data.normalise_peak(samples), rng.random()
    if channel < 0.2:
        samples = data.normalise_peak(data.filter_telephone(samples))
        return (apply_gsm_codec(samples).astype(np.float32) if channel < 0.06 else samples), 8000
    return (data.transcode(samples, RATE, "mp3", compression_level=0.9) if channel < 0.22 else samples), RATE


def synthesise_speech(count: int) -> Clips:
    """Return `count` clips of each of two synthesisers, whose pitch is flatter than a person's."""
    rng, clips = np.random.default_rng(0), utterances(count, 6, RATE)
    for _ in range(count):
        text = " ".join(map(str, rng.integers(1000, size=4)))
        voice = f"{rng.choice(['en', 'de', 'es', 'fr', 'it'])}+{rng.choice(['m1', 'm3', 'f2', 'f4'])}"
        options = ["-v", voice, "-p", str(rng.integers(20, 99)), "-s", str(rng.integers(120, 200))]
        markup = f'<prosody range="{rng.choice(["x-low", "low", "medium"])}">{text}</prosody>'
        output = subprocess.check_output(["espeak-ng", "--stdout", "-m", *options, markup])
        samples, sample_rate = soundfile.read(io.BytesIO(output), dtype="float32")
        clips.append(soxr.resample(samples, sample_rate, RATE))
    return clips


def generate_examples(
    speech: dict[str, Clips], pieces: Clips, count: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the features of `count` windows, and whether each has music."""
    rng, corpora = np.random.default_rng(seed), list(speech.values())
    synthetic = synthesise_speech(60)
    features, labels = [], rng.random(count) < 0.4
    for has_music in labels:
        clips = synthetic if rng.random() < 0.06 else corpora[rng.integers(len(corpora))]
        samples = draw_speech(clips, rng)
        if has_music:
            samples = add_music(samples, pieces, -40 if rng.random() < 0.1 else rng.uniform(-3, 18), rng)
        elif rng.random() < 0.04:
            samples = add_music(samples, pieces, rng.uniform(35, 50), rng)
        features.append(music.compute_window_features(*degrade_example(samples, clips, has_music, rng))[1][0])
    return np.array(features), labels


def fit_weights(features: np.ndarray, labels: np.ndarray) -> None:
    mean, deviation = features.mean(0), features.std(0)
    model = MLPClassifier((HIDDEN_UNITS,), alpha=0.1, batch_size=256, max_iter=40, random_state=0)
    model.fit((features - mean) / deviation, labels)
    model.intercepts_[1] += LOG_ODDS_OFFSET
    save_classifier(model, mean, deviation, music.WEIGHTS_PATH)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("packages", type=Path, help="see benchmarks/archive/measures_data.py")
    arguments = parser.parse_args()
    speech = data.load_speech(arguments.shared, arguments.packages, held_out=False)
    pieces = data.load_music(arguments.packages, held_out=False)
    fit_weights(*generate_examples(speech, pieces, EXAMPLE_COUNT, seed=0))


if __name__ == "__main__":
    main()
