"""Measure the signal measures of `audit` against planted truth, on held-out speakers and music."""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy import signal

from benchmarks.archive import measures_data as data
from benchmarks.archive.measures_data import Clips, normalise_peak, transcode
from benchmarks.calibration.corpora import RATE, read_audio
from rkhs_dask.extractors.measures import CLIPPING_THRESHOLD, MEASURE_NAMES, MUSIC_THRESHOLD, MeasuresTap

Corpora = dict[str, Clips]
Channel = Callable[[np.ndarray], tuple[np.ndarray, int]]
"""From samples at RATE to those of a file, and its rate."""


def measure_samples(samples: np.ndarray, sample_rate: int = RATE) -> dict[str, float]:
    """Return the measures by name, for a file of `samples` at `sample_rate` and an extractor at RATE."""
    samples = samples.astype(np.float32)
    return _run_tap(
        samples, sample_rate, samples if sample_rate == RATE else soxr.resample(samples, sample_rate, RATE)
    )


def _run_tap(native: np.ndarray, sample_rate: int, resampled: np.ndarray) -> dict[str, float]:
    tap = MeasuresTap(RATE)
    tap.feed_native(native, sample_rate)
    tap.feed(resampled)
    return dict(zip(MEASURE_NAMES, tap.finish().frames[0].tolist(), strict=True))


def draw_clips(speech: Corpora, count: int, seconds: float, rng: np.random.Generator) -> Clips:
    """Return `count` passages of up to `seconds`, in equal numbers from each corpus."""
    corpora = list(speech.values())
    clips = (data.draw_clip(corpora[index % len(corpora)], rng) for index in range(count))
    return [normalise_peak(data.draw_passage(clip, round(seconds * RATE), rng)) for clip in clips]


def format_range(values: list[float], digits: int = 1) -> str:
    """Return the median, and the 5th and 95th percentiles."""
    median, low, high = np.nanquantile(values, [0.5, 0.05, 0.95])
    missing = f", {count} NaN" if (count := np.isnan(values).sum()) else ""
    return f"{median:.{digits}f} ({low:.{digits}f} to {high:.{digits}f}{missing})"


def quantise(samples: np.ndarray) -> np.ndarray:
    return np.rint(samples * 32767).clip(-32768, 32767) / 32768


def convert_rate(samples: np.ndarray, *rates: int) -> tuple[np.ndarray, int]:
    """Return `samples` at RATE after resampling to each of `rates`, in 16 bits, and the last rate."""
    for rate_in, rate in zip((RATE, *rates), rates, strict=False):
        samples = soxr.resample(samples, rate_in, rate)
    return quantise(samples), rates[-1]


def encode(codec: str, compression_level: float, samples: np.ndarray) -> tuple[np.ndarray, int]:
    options = {"bitrate_mode": "CONSTANT"} if codec == "mp3" else {}
    return transcode(samples, RATE, codec, compression_level=compression_level, **options), RATE


MP3_64, MP3_32, OPUS_32 = (
    partial(encode, "mp3", 0.62),
    partial(encode, "mp3", 0.84),
    partial(encode, "opus", 0.9),
)
"""Named by their kbit/s."""


def report_speech_seconds(shared: Path) -> Iterator[str]:
    for name, pattern in (("meetings", "*.opus"), ("calls", "*.flac")):
        ratios = []
        for path in sorted((shared / "conversations" / name).glob(pattern))[1::2]:
            samples = read_audio(path)
            is_speech = np.zeros(len(samples) // 160, bool)
            for fields in map(str.split, path.with_suffix(".rttm").read_text().splitlines()):
                is_speech[round(100 * float(fields[3])) :][: round(100 * float(fields[4]))] = True
            seconds = measure_samples(samples.reshape(len(samples), -1).mean(1))["speech_seconds"]
            ratios.append(seconds / (is_speech.sum() / 100))
        yield f"speech_seconds over the turns' seconds, {len(ratios)} {name}: {format_range(ratios, 2)}"


def report_snr(speech: Corpora, count: int) -> Iterator[str]:
    """The truth includes the noise that the clean clips have, as the power of their quietest fifth."""
    rng = np.random.default_rng(0)
    for name in ("an4", "calls"):
        clips = []
        for clip in draw_clips({name: speech[name]}, 5 * count, 10, rng):
            powers = np.sort(clip[: len(clip) // 1600 * 1600].reshape(-1, 1600).var(1))
            floor = powers[: len(powers) // 5 + 1].mean() / data.compute_active_power(clip)
            clips += [(clip, floor)] * bool(floor < 1e-4)
        for sound in ("white", "pink", "hum", "babble", "padding"):
            cells = []
            for snr_db in (0, 10, 20, 30, 40):
                errors = []
                for clip, floor in clips[:count]:
                    if sound == "babble":
                        noise = data.generate_babble(speech["meetings"], len(clip), 6, rng)
                    else:
                        noise = data.generate_sound("white" if sound == "padding" else sound, len(clip), rng)
                    noisy = np.pad(data.add_sound(clip, noise, snr_db), 2 * RATE * (sound == "padding"))
                    errors.append(
                        measure_samples(noisy)["snr_db"] + 10 * np.log10(10 ** (-snr_db / 10) + floor)
                    )
                cells.append(f"{snr_db} dB: {format_range(errors)}")
            yield f"snr_db error, {len(clips[:count])} of {name}, {sound}: {'; '.join(cells)}"
        for snr_db in (10, 20, 80):
            values = []
            for clip, _ in clips[:count]:
                frames = clip[: len(clip) // 1600 * 1600].reshape(-1, 1600)
                dense = frames[frames.var(1) > 0.01 * data.compute_active_power(clip)].ravel()
                values.append(
                    measure_samples(data.add_sound(dense, rng.normal(size=len(dense)), snr_db))["snr_db"]
                )
            yield f"snr_db, {name} without pauses, white noise at {snr_db} dB: {format_range(values)}"


def report_bandwidth(speech: Corpora, packages: Path, count: int) -> Iterator[str]:
    rng = np.random.default_rng(0)
    low_pass = signal.firwin(255, 5500, fs=RATE, window=("kaiser", 10))
    channels: dict[str, Channel] = {
        "16 kHz": lambda clip: (clip, RATE),
        "16 kHz at 48 kHz": lambda clip: convert_rate(clip, 48_000),
        "low-pass at 5,500 Hz": lambda clip: (quantise(signal.fftconvolve(clip, low_pass)), RATE),
        "8 kHz at 16 kHz": lambda clip: convert_rate(clip, 8000, RATE),
        "8 kHz at 48 kHz": lambda clip: convert_rate(clip, 8000, 48_000),
        "8 kHz at 16 kHz, 30 dB quieter": lambda clip: convert_rate(clip / 30, 8000, RATE),
        "8 kHz at 16 kHz, MP3": lambda clip: MP3_32(convert_rate(clip, 8000, RATE)[0]),
        "8 kHz at 16 kHz, Opus": lambda clip: OPUS_32(convert_rate(clip, 8000, RATE)[0]),
        "8 kHz at 16 kHz, then noise at 40 dB": lambda clip: (
            data.add_sound(convert_rate(clip, 8000, RATE)[0], rng.normal(size=len(clip)), 40),
            RATE,
        ),
    }
    clips = draw_clips({name: speech[name] for name in ("an4", "meetings")}, count, 3, rng)
    for name, channel in channels.items():
        values = [measure_samples(*channel(clip))["bandwidth_hz"] for clip in clips]
        yield f"bandwidth_hz, {name}: {format_range(values, 0)}"
    clips = draw_clips({name: speech[name] for name in ("calls", "libri-phone")}, count, 3, rng)
    values = [measure_samples(*convert_rate(clip, 48_000))["bandwidth_hz"] for clip in clips]
    yield f"bandwidth_hz, telephone corpora at 48 kHz: {format_range(values, 0)}"
    paths = [
        path
        for path in sorted(packages.glob("usr/share/klettres/*/*/*.ogg"))[::20]
        if soundfile.info(path).samplerate == 44_100
    ]
    words = [normalise_peak(soundfile.read(path, always_2d=True)[0][:, 0]) for path in paths]
    values = [measure_samples(word, 44_100)["bandwidth_hz"] for word in words]
    yield f"bandwidth_hz, {len(words)} syllables in Vorbis at 44.1 kHz: {format_range(values, 0)}"
    encoded = (
        transcode(word, 44_100, "mp3", compression_level=0.97, bitrate_mode="CONSTANT") for word in words
    )
    values = [measure_samples(word, 44_100)["bandwidth_hz"] for word in encoded]
    yield f"bandwidth_hz, those as MP3 at 40 kbit/s: {format_range(values, 0)}"


def report_clipping(speech: Corpora, count: int) -> Iterator[str]:
    channels: dict[str, Channel] = {
        "16 bits": lambda clip: (quantise(clip / 0.7), RATE),
        "lowered by 12 dB": lambda clip: (quantise(clip / 2.8), RATE),
        "mu-law": lambda clip: (transcode(clip / 0.7, RATE, "mu-law"), RATE),
        "resampled to 44.1 kHz": lambda clip: convert_rate(clip, 44_100),
        "resampled to 8 kHz": lambda clip: convert_rate(clip, 8000),
        "MP3, 64 kbit/s": MP3_64,
        "MP3, 32 kbit/s": MP3_32,
        "Opus, 32 kbit/s": OPUS_32,
    }
    unclipped = {name: clips for name, clips in speech.items() if name != "words"}  # some words are clipped
    clips = draw_clips(unclipped, count, 3, np.random.default_rng(0))
    for name, channel in channels.items():
        values = np.array([measure_samples(*channel(clip))["clipping"] for clip in clips])
        cells = [f"unclipped: {np.sum(values > 0)} of {count} above 0"]
        for share in (0.002, 0.01, 0.05):
            levels = [np.quantile(np.abs(clip), 1 - share) for clip in clips]
            clipped = (
                normalise_peak(clip.clip(-level, level)) for clip, level in zip(clips, levels, strict=True)
            )
            values = np.array([measure_samples(*channel(clip))["clipping"] for clip in clipped])
            recall = np.mean(values >= CLIPPING_THRESHOLD)
            cells.append(f"{share:.1%}: {recall:.0%} found, median {np.median(values):.2%}")
        yield f"clipping, {name}: {'; '.join(cells)}"


def report_music(speech: Corpora, pieces: Clips, shared: Path, count: int) -> Iterator[str]:
    rng = np.random.default_rng(0)

    def count_findings(clips: Iterator[tuple[np.ndarray, int]]) -> str:
        scores = np.array([measure_samples(*clip)["music"] for clip in clips])
        return f"{np.sum(scores >= MUSIC_THRESHOLD)} of {len(scores)}"

    def add_generated(sound: str, clip: np.ndarray) -> tuple[np.ndarray, int]:
        return data.add_sound(clip, data.generate_sound(sound, len(clip), rng), rng.uniform(0, 30)), RATE

    def add_babble(clip: np.ndarray) -> tuple[np.ndarray, int]:
        babble = data.generate_babble(speech["meetings"], len(clip), rng.integers(2, 9), rng)
        return data.add_sound(clip, babble, rng.uniform(0, 20)), RATE

    def add_music(snr_db: float, clip: np.ndarray) -> tuple[np.ndarray, int]:
        return data.add_sound(
            clip, data.draw_passage(data.draw_clip(pieces, rng), len(clip), rng), snr_db
        ), RATE

    channels: dict[str, Channel] = {
        "hum": partial(add_generated, "hum"),
        "noise": partial(add_generated, "coloured"),
        "babble": add_babble,
        "reverberation": lambda clip: (data.add_reverberation(clip, rng.uniform(0.3, 0.9), rng), RATE),
        "pitch raised by 40%": lambda clip: (soxr.resample(clip, 1.4 * RATE, RATE), RATE),
        "MP3": MP3_32,
    } | {f"music {snr_db} dB below": partial(add_music, snr_db) for snr_db in (0, 5, 10, 15, 20)}
    for seconds in (3, 10):
        clips = draw_clips(speech, count, seconds, rng)
        for name, channel in channels.items():
            yield f"music, up to {seconds} s, {name}: {count_findings(map(channel, clips))}"
    unchanged = speech | {
        "flat pitch": list(map(read_audio, sorted(shared.glob("failing/flat-pitch/*")))),
        "whole meetings": list(map(read_audio, sorted(shared.glob("conversations/meetings/*.opus")))),
    }
    for name, clips in unchanged.items():
        rows = list(map(measure_samples, clips))
        music_count = sum(row["music"] >= MUSIC_THRESHOLD for row in rows)
        clipped_count = sum(row["clipping"] >= CLIPPING_THRESHOLD for row in rows)
        yield f"unchanged {name}: {music_count} with music and {clipped_count} with clipping, of {len(rows)}"


def report_cost(speech: Corpora) -> Iterator[str]:
    joined = np.concatenate(speech["meetings"][:50])
    for sample_rate in (RATE, 48_000):
        native, cells = soxr.resample(joined, RATE, sample_rate), []
        for seconds in (3, 30):
            count = len(joined) // (seconds * RATE)
            pairs = [
                (
                    native[index * seconds * sample_rate :][: seconds * sample_rate],
                    joined[index * seconds * RATE :][: seconds * RATE],
                )
                for index in range(count)
            ]
            _run_tap(pairs[0][0], sample_rate, pairs[0][1])
            start = time.process_time()
            for native_clip, clip in pairs:
                _run_tap(native_clip, sample_rate, clip)
            cells.append(
                f"{1000 * (time.process_time() - start) / (count * seconds):.2f} in clips of {seconds} s"
            )
        yield f"CPU ms per second at {sample_rate} Hz: {'; '.join(cells)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("packages", type=Path, help="see benchmarks/archive/measures_data.py")
    arguments = parser.parse_args()
    speech = data.load_speech(arguments.shared, arguments.packages, held_out=True)
    for lines in (
        report_speech_seconds(arguments.shared),
        report_snr(speech, 60),
        report_bandwidth(speech, arguments.packages, 60),
        report_clipping(speech, 100),
        report_music(speech, data.load_music(arguments.packages, held_out=True), arguments.shared, 300),
        report_cost(speech),
    ):
        for line in lines:
            print(line, flush=True)


if __name__ == "__main__":
    main()
