"""Simulated channels. Each takes clips at RATE, and passes all of them through one random instance.

The codecs need the command `ffmpeg`, built with Speex, GSM, AMR and Codec 2 (on Debian, the packages
`ffmpeg` and `libavcodec-extra`).
"""

import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soxr
from scipy import signal

from benchmarks.calibration.corpora import RATE
from rkhs_dask.augmentation.noise import degrade_samples

Clips = list[np.ndarray]
Channel = Callable[[Clips, np.random.Generator], Clips]

CODECS = {
    "opus-narrow": ("libopus", "ogg", [(8000, "6k"), (16000, "6k"), (8000, "8k"), (8000, "12k")]),
    "opus-wide": ("libopus", "ogg", [(16000, "10k"), (16000, "12k"), (16000, "16k"), (48000, "24k")]),
    "mp3": ("libmp3lame", "mp3", [
        (16000, "16k"), (16000, "8k"), (8000, "8k"), (22050, "16k"), (44100, "32k"),
    ]),
    "aac": ("aac", "mp4", [(16000, "16k"), (16000, "12k"), (8000, "12k"), (44100, "24k"), (16000, "24k")]),
    "vorbis": ("libvorbis", "ogg", [(16000, "16k"), (8000, "8k"), (16000, "24k")]),
    "wma": ("wmav2", "asf", [(16000, "24k"), (8000, "24k"), (44100, "32k")]),
    "speex": ("libspeex", "ogg", [(8000, "6k"), (8000, "4k"), (8000, "8k"), (16000, "6k"), (16000, "12k")]),
    "amr-nb": ("libopencore_amrnb", "amr", [(8000, "4750"), (8000, "5900"), (8000, "7400"), (8000, "12200")]),
    "amr-wb": ("libvo_amrwbenc", "amr", [(16000, "6600"), (16000, "8850"), (16000, "12650")]),
    "gsm": ("libgsm_ms", "wav", [(8000, "13000")]),
    "g723": ("g723_1", "wav", [(8000, "6300")]),
    "g726": ("g726", "wav", [(8000, "16k"), (8000, "24k"), (8000, "32k")]),
    "g722": ("g722", "wav", [(16000, "64k")]),
    "g711": ("pcm_mulaw", "wav", [(8000, "64k")]),
    "nellymoser": ("nellymoser", "flv", [(8000, "16k"), (16000, "32k")]),
    "mp2": ("mp2", "mp2", [(16000, "16k"), (16000, "32k")]),
    "codec2": ("libcodec2", "codec2", [(8000, "3200")]),
    "adpcm": ("adpcm_ima_wav", "wav", [(8000, "32k"), (16000, "64k")]),
}  # fmt: skip
"""By name: the encoder, the container, and pairs of a sample rate and a bit rate."""
_GAP = RATE // 4


def run_ffmpeg(*arguments: object, stdin: bytes = b"") -> bytes:
    command = ["ffmpeg", "-v", "error", *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, check=True).stdout


def transcode(
    clips: Clips, encoder: str, container: str, options: list[object], reference_decoder: bool = True
) -> Clips:
    """Encode and decode the clips as one file, which saves starting FFmpeg for each."""
    padded = [np.pad(clip, (0, _GAP)) for clip in clips]
    raw = ("-f", "f32le", "-ar", RATE, "-ac", 1)
    with TemporaryDirectory() as directory:
        path, samples = Path(directory, "encoded"), np.concatenate(padded).astype("<f4")
        run_ffmpeg(*raw, "-i", "-", *options, "-c:a", encoder, "-f", container, path, stdin=samples.tobytes())
        decoder = ["-c:a", encoder] * (reference_decoder and encoder in ("libopus", "libopencore_amrnb"))
        decoded = np.frombuffer(run_ffmpeg(*decoder, "-i", path, *raw, "-"), "<f4")
    ends = np.cumsum([len(clip) for clip in padded])
    return [piece[: -_GAP // 2] for piece in np.split(decoded, ends[:-1])]


def apply_codec(name: str, clips: Clips, rng: np.random.Generator, variant: int | None = None) -> Clips:
    encoder, container, variants = CODECS[name]
    rate, bit_rate = variants[rng.integers(len(variants)) if variant is None else variant]
    return transcode(clips, encoder, container, ["-ar", rate, "-b:a", bit_rate], rng.random() < 0.6)


def create_codec(encoder: str, container: str, *options: object) -> Channel:
    return lambda clips, rng: transcode(clips, encoder, container, list(options))


def resample(clips: Clips, rng: np.random.Generator, rate: int | None = None) -> Clips:
    rate = rate or rng.choice([6000, 7000, 9000, 11_025, 12_000])
    return [soxr.resample(soxr.resample(clip, RATE, rate), rate, RATE) for clip in clips]


def clip_peaks(clips: Clips, rng: np.random.Generator, decibels: float | None = None) -> Clips:
    gain = 10 ** ((decibels or rng.uniform(10, 32)) / 20)
    return [np.clip(clip * gain / np.abs(clip).max(), -0.99, 0.99) for clip in clips]


def saturate(clips: Clips, rng: np.random.Generator) -> Clips:
    gain, bias = 10 ** rng.uniform(0.5, 1.5), rng.uniform(0, 0.5)
    return [0.6 * (np.tanh(clip * gain / np.abs(clip).max() + bias) - np.tanh(bias)) for clip in clips]


def quantise(clips: Clips, rng: np.random.Generator) -> Clips:
    levels = 2 ** rng.integers(5, 8)
    return [np.round(clip * levels) / levels for clip in clips]


def convolve(clips: Clips, response: np.ndarray) -> Clips:
    filtered = (signal.fftconvolve(clip, response)[: len(clip)] for clip in clips)
    return [clip * 0.5 / np.abs(clip).max() for clip in filtered]


def reverberate(clips: Clips, rng: np.random.Generator, seconds: float | None = None) -> Clips:
    """One room for all clips: early reflections, and a tail that decays by 60 dB in `seconds`."""
    times = np.arange(RATE) / RATE
    tail = rng.normal(size=RATE) * 10 ** (-3 * times / (seconds or rng.uniform(0.2, 1.0)))
    tail[rng.integers(30, 600, 6)] *= 6
    tail *= 10 ** (-rng.uniform(-8, 8) / 20) / np.linalg.norm(tail)
    tail[0] = 1
    return convolve(clips, tail)


def equalise(clips: Clips, rng: np.random.Generator) -> Clips:
    return convolve(clips, signal.firwin2(257, np.linspace(0, 1, 17) ** 2, 10 ** (rng.normal(0, 8, 17) / 20)))


def band_limit(clips: Clips, rng: np.random.Generator) -> Clips:
    edges = rng.uniform(150, 500), rng.choice([rng.uniform(2800, 3600), 7000])
    sections = signal.butter(rng.integers(2, 9), edges, "bandpass", fs=RATE, output="sos")
    return [signal.sosfilt(sections, clip) for clip in clips]


def denoise(clips: Clips, rng: np.random.Generator) -> Clips:
    """Spectral gating, as in the noise suppression of phones and meeting software."""
    strength, gated = rng.uniform(2, 12), []
    for clip in add_sound("pink", clips, rng, rng.uniform(12, 30)):
        spectrum = signal.stft(clip, nperseg=512)[2]
        power = np.abs(spectrum) ** 2 + 1e-20
        gain = 1 - strength * np.quantile(power, 0.3, axis=1, keepdims=True) / power
        gated.append(signal.istft(spectrum * gain.clip(0.02), nperseg=512)[1])
    return gated


def add_sound(sound: str, clips: Clips, rng: np.random.Generator, snr: float | None = None) -> Clips:
    """The same kind of sound in every clip: the same noise colour, mains frequency or melody."""
    snr, seed = snr or rng.uniform(6, 22), rng.integers(2**31)
    return [degrade_samples(clip, RATE, sound, snr, np.random.default_rng(seed)) for clip in clips]


def add_recording(
    recordings: Clips, clips: Clips, rng: np.random.Generator, snr: float | None = None
) -> Clips:
    """Add a different excerpt of one of `recordings` to each clip."""
    sound, gain = recordings[rng.integers(len(recordings))], 10 ** (-(snr or rng.uniform(6, 22)) / 20)
    excerpts = (np.resize(np.roll(sound, -rng.integers(len(sound))), len(clip)) for clip in clips)
    return [
        clip + excerpt * gain * clip.std() / max(excerpt.std(), sound.std() / 3)
        for clip, excerpt in zip(clips, excerpts, strict=True)
    ]


def alias(clips: Clips, rng: np.random.Generator) -> Clips:
    """Resample to 8 kHz and back with a poor filter, which mirrors the spectrum into the upper band."""
    taps = [[1, 1], [0.5, 1, 0.5], 2 * signal.firwin(21, 0.5)][rng.integers(3)]
    return [signal.upfirdn(taps, soxr.resample(clip, RATE, RATE // 2), up=2) for clip in clips]


def drop_packets(clips: Clips, rng: np.random.Generator) -> Clips:
    loss_rate, size = rng.uniform(0.02, 0.15), RATE // 50
    return [
        clip * np.repeat(rng.random(len(clip) // size + 1) > loss_rate, size)[: len(clip)] for clip in clips
    ]


def compress_dynamics(clips: Clips, rng: np.random.Generator) -> Clips:
    window, power = np.hanning(rng.integers(200, 3000)), rng.uniform(0.25, 0.45)
    levels = (signal.fftconvolve(clip**2, window, "same") for clip in clips)
    compressed = (
        clip / (level + 1e-3 * level.max()) ** power for clip, level in zip(clips, levels, strict=True)
    )
    return [clip * 0.7 / np.abs(clip).max() for clip in compressed]


def change_speed(clips: Clips, rng: np.random.Generator) -> Clips:
    factor = rng.uniform(1.1, 1.25)
    return [soxr.resample(clip, RATE * factor, RATE) for clip in clips]


def attenuate(clips: Clips, rng: np.random.Generator) -> Clips:
    gain = 10 ** (-rng.uniform(20, 40) / 20)
    return [np.round(clip * gain * 2**15) / 2**15 for clip in clips]


CHANNELS: dict[str, Channel] = {
    "clean": lambda clips, rng: clips,
    "8 kHz": partial(resample, rate=8000),
    "resampled": resample,
    "clipped": clip_peaks,
    "saturated": saturate,
    "quantised": quantise,
    "room": reverberate,
    "equalised": equalise,
    "band-limited": band_limit,
    "denoised": denoise,
    "aliased": alias,
    "packet loss": drop_packets,
    "compressed": compress_dynamics,
    "sped up": change_speed,
    "quiet": attenuate,
    **{sound: partial(add_sound, sound) for sound in ("white", "coloured", "hum", "music")},
    **{name: partial(apply_codec, name) for name in CODECS},
}
COMMON_SETTINGS: dict[str, Channel] = {
    "resampled to 11 kHz": partial(resample, rate=11_025),
    "ADPCM at 11 kHz": create_codec("adpcm_ms", "wav", "-ar", 11_025),
    "Opus, 6 kbit/s": create_codec("libopus", "ogg", "-b:a", "6k"),
    "MP3, 16 kbit/s": create_codec("libmp3lame", "mp3", "-b:a", "16k"),
    "Speex, 6 kbit/s": create_codec("libspeex", "ogg", "-ar", 8000, "-b:a", "6k"),
    "wideband Speex, 6 kbit/s": create_codec("libspeex", "ogg", "-b:a", "6k"),
    "clipped by 20 dB": partial(clip_peaks, decibels=20),
}
"""Fixed settings that get conditions of their own, beside the random ones of CHANNELS."""
