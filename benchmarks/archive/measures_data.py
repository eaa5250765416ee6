"""The speech, music and degradations on which the signal measures are fitted and measured.

PACKAGES is the directory of `benchmarks/calibration/sound_packages.py`, with these Debian packages as well:

    apt-get download wesnoth-1.16-music supertux-data extremetuxracer-data frozen-bubble-data
"""

import io
from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy import signal

from benchmarks.calibration import corpora, sound_packages
from benchmarks.calibration.corpora import RATE
from rkhs_dask.augmentation.noise import degrade_samples

Clips = list[np.ndarray]
MUSIC_PATTERNS = ("asterisk/moh/*", "games/wesnoth/*/data/core/music/*", "games/supertux2/music/*/*")
HELD_OUT_MUSIC_PATTERNS = ("games/etr/music/*", "games/frozen-bubble/snd/*")
"""No piece of these packages is used for fitting."""
MIN_MUSIC_BYTES, MUSIC_SECONDS = 300_000, 60
CODECS = {"mp3": ("MP3", "MPEG_LAYER_III"), "opus": ("OGG", "OPUS"), "mu-law": ("WAV", "ULAW")}


def load_speech(shared: Path, packages: Path, held_out: bool) -> dict[str, Clips]:
    """Return the recordings of each corpus at RATE: of the speakers for fitting, or of the others."""
    speech = {
        name: [clip for speaker in speakers for clips in speaker.recordings.values() for clip in clips]
        for name, speakers in corpora.load_corpora(shared, held_out).items()
    }
    speech["libri-phone"] = [clip.astype(np.float32) for clip in speech["libri-phone"][::3]]
    rng = np.random.default_rng(0)
    speech["words"] = [
        sound_packages.join_clips(words, 6, 0.3, rng)
        for words in sound_packages.load_words(packages, held_out, count=25)
        for _ in range(4)
    ]
    return speech


def load_music(packages: Path, held_out: bool) -> Clips:
    """Return up to MUSIC_SECONDS from the middle of each piece, at RATE. Every third piece is held out."""

    def find_pieces(patterns: tuple[str, ...]) -> list[Path]:
        paths = sorted(path for pattern in patterns for path in (packages / "usr/share").glob(pattern))
        return [path for path in paths if path.stat().st_size > MIN_MUSIC_BYTES]

    paths = [path for index, path in enumerate(find_pieces(MUSIC_PATTERNS)) if (index % 3 == 0) == held_out]
    pieces = []
    for path in paths + (find_pieces(HELD_OUT_MUSIC_PATTERNS) if held_out else []):
        with soundfile.SoundFile(path) as file:
            file.seek(max(0, file.frames - MUSIC_SECONDS * file.samplerate) // 2)
            samples = file.read(MUSIC_SECONDS * file.samplerate, "float32", always_2d=True).mean(1)
            pieces.append(soxr.resample(samples, file.samplerate, RATE))
    return pieces


def draw_clip(clips: Clips, rng: np.random.Generator) -> np.ndarray:
    return clips[rng.integers(len(clips))]


def draw_passage(samples: np.ndarray, sample_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return up to `sample_count` samples with at least a tenth of the mean power, if ten draws find any."""
    min_power = 0.1 * np.mean(np.square(samples[::50]))
    for _ in range(10):
        passage = samples[rng.integers(max(1, len(samples) - sample_count)) :][:sample_count]
        if np.mean(np.square(passage)) >= min_power:
            break
    return passage


def compute_active_power(speech: np.ndarray) -> float:
    """Return the mean power of the 20 ms frames of `speech` that are within 25 dB of the 95th percentile."""
    powers = np.square(speech[: len(speech) // 320 * 320] - speech.mean()).reshape(-1, 320).mean(1)
    return float(powers[powers >= 10**-2.5 * np.quantile(powers, 0.95)].mean())


def add_sound(speech: np.ndarray, sound: np.ndarray, snr_db: float) -> np.ndarray:
    """Return `speech` plus `sound`, whose power is `snr_db` below that of the active speech."""
    sound = np.resize(sound, len(speech))
    gain = np.sqrt(compute_active_power(speech) / (sound.var() + 1e-20) * 10 ** (-snr_db / 10))
    return (speech + gain * sound).astype(np.float32)


def generate_sound(name: str, sample_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return a sound of `degrade_samples` alone, such as `pink` or `hum`."""
    carrier = np.resize(np.array([1, -1], np.float32), sample_count)
    return degrade_samples(carrier, RATE, name, 0, rng) - carrier


def generate_babble(
    clips: Clips, sample_count: int, talker_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the sum of `talker_count` passages of `clips` at equal levels."""
    passages = (draw_passage(draw_clip(clips, rng), sample_count, rng) for _ in range(talker_count))
    return np.sum(
        [
            np.roll(np.resize(passage, sample_count), rng.integers(sample_count)) / (passage.std() + 1e-9)
            for passage in passages
        ],
        axis=0,
    )


def add_reverberation(samples: np.ndarray, decay_seconds: float, rng: np.random.Generator) -> np.ndarray:
    """Convolve with a response that decays by 60 dB in `decay_seconds`, 3 dB above to 12 below the direct."""
    times = np.arange(round(decay_seconds * RATE)) / RATE
    response = rng.normal(size=len(times)) * 10 ** (-3 * times / decay_seconds)
    response *= 10 ** (-rng.uniform(-3, 12) / 20) / np.linalg.norm(response)
    response[0] = 1
    return signal.fftconvolve(samples, response.astype(np.float32))[: len(samples)]


def filter_telephone(samples: np.ndarray) -> np.ndarray:
    """Return `samples` at RATE as they are at 8 kHz, in the band from 300 to 3,400 Hz."""
    return signal.sosfilt(_TELEPHONE_FILTER, soxr.resample(samples, RATE, 8000)).astype(np.float32)


def transcode(samples: np.ndarray, sample_rate: int, codec: str, **options: object) -> np.ndarray:
    """Return `samples` after one of CODECS. `options` are those of `soundfile.write`."""
    file, (container, subtype) = io.BytesIO(), CODECS[codec]
    soundfile.write(file, samples, sample_rate, subtype, format=container, **options)
    file.seek(0)
    return soundfile.read(file, dtype="float32")[0]


def normalise_peak(samples: np.ndarray, peak: float = 0.7) -> np.ndarray:
    return (samples * (peak / (np.abs(samples).max() + 1e-20))).astype(np.float32)


_TELEPHONE_FILTER = signal.butter(4, (300, 3400), "bandpass", fs=8000, output="sos")
