"""Real recordings, in two halves by speaker, and the codecs that their excerpts pass through."""

import csv
import io
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import av
import numpy as np
import soundfile
import soxr

from rkhs_dask.extractors.fingerprint import Fingerprint

RATE = 16_000


def read_audio(file: Path | io.BytesIO) -> np.ndarray:
    """Return the (samples, channels) of `file` at RATE."""
    samples, rate = soundfile.read(file, dtype="float32", always_2d=True)
    return soxr.resample(samples, rate, RATE)


def compute_fingerprint(samples: np.ndarray, sample_rate: int = RATE) -> np.ndarray:
    """Return the frames of `Fingerprint` for mono `samples` at `sample_rate`."""
    tap = Fingerprint(sample_rate=sample_rate).create_tap()
    tap.feed(samples)
    return np.asarray(tap.finish().frames)


def list_recordings(shared: Path, half: int) -> Iterator[tuple[str, str, Path]]:
    """Yield the corpus, speaker and path of each recording in `half` (0 or 1). Calls are split by agent."""
    with (shared / "conversations/calls/calls.csv").open() as file:
        agents = {row["call"]: row["left_speaker"] for row in csv.DictReader(file)}
    corpora: dict[str, tuple[str, Callable[[Path], str]]] = {
        "AN4": ("an4/speakers/*/*.opus", lambda path: path.parent.name),
        "calls": ("conversations/calls/*.flac", lambda path: agents[path.stem]),
        "meetings": ("conversations/meetings/*.opus", lambda path: path.stem[:6]),
        "libri-phone": ("speech/audio/*.wav", lambda path: path.stem.partition("-")[0]),
    }
    for corpus, (pattern, get_speaker) in corpora.items():
        paths = sorted(shared.glob(pattern))
        speakers = set(sorted(set(map(get_speaker, paths)))[half::2])
        yield from ((corpus, get_speaker(path), path) for path in paths if get_speaker(path) in speakers)


def apply_ffmpeg_codec(
    codec: str, container: str, rate: int, bit_rate: int, samples: np.ndarray
) -> np.ndarray:
    """Return mono `samples` at RATE after encoding at `rate` with `bit_rate`, and decoding."""
    with av.open(buffer := io.BytesIO(), "w", container) as output:
        stream = output.add_stream(codec, rate, layout="mono", bit_rate=bit_rate)
        frame = av.AudioFrame.from_ndarray(
            soxr.resample(samples.astype(np.float32), RATE, rate)[None], "flt", "mono"
        )
        frame.sample_rate = rate
        output.mux([*stream.encode(frame), *stream.encode(None)])
    with av.open(io.BytesIO(buffer.getvalue())) as encoded:
        frames = list(encoded.decode(audio=0))
    return soxr.resample(np.hstack([frame.to_ndarray()[0] for frame in frames]), frames[0].sample_rate, RATE)


def apply_wav_codec(subtype: str, rate: int, samples: np.ndarray) -> np.ndarray:
    """Return mono `samples` at RATE after a round trip through a WAV file of `subtype` at `rate`."""
    soundfile.write(buffer := io.BytesIO(), soxr.resample(samples, RATE, rate), rate, subtype, format="WAV")
    return read_audio(io.BytesIO(buffer.getvalue()))[:, 0]


CODECS = {
    "PCM, 8 kHz": partial(apply_wav_codec, "PCM_16", 8000),
    "MP3, 64 kbit/s": partial(apply_ffmpeg_codec, "libmp3lame", "mp3", 44_100, 64_000),
    "MP3, 16 kbit/s": partial(apply_ffmpeg_codec, "libmp3lame", "mp3", 16_000, 16_000),
    "MP3, 8 kbit/s": partial(apply_ffmpeg_codec, "libmp3lame", "mp3", 8000, 8000),
    "Opus, 24 kbit/s": partial(apply_ffmpeg_codec, "libopus", "ogg", 48_000, 24_000),
    "Opus, 12 kbit/s": partial(apply_ffmpeg_codec, "libopus", "ogg", 16_000, 12_000),
    "Opus, 6 kbit/s": partial(apply_ffmpeg_codec, "libopus", "ogg", 8000, 6000),
    "GSM": partial(apply_wav_codec, "GSM610", 8000),
}
