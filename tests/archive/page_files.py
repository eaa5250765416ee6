"""Recordings whose samples encode their time, and readers for the files of a page."""

import csv
from pathlib import Path

import numpy as np
import soundfile

from rkhs_dask.corpus.records import ManifestEntry
from rkhs_dask.corpus.tables import Manifest
from rkhs_dask.report.archive.context import ReportContext
from rkhs_dask.storage.folder import Folder

SAMPLE_RATE = 8000


def create_tones(seconds):
    """Return int16 samples in which second `n` is a tone of `100 * (n % 30 + 3)` Hz."""
    times = np.arange(seconds * SAMPLE_RATE) / SAMPLE_RATE
    return (9000 * np.sin(2 * np.pi * 100 * (times // 1 % 30 + 3) * times)).astype(np.int16)


def write_call(path, seconds=8):
    """Write stereo with the even seconds of `create_tones` on one channel, and the odd on the other."""
    tones = create_tones(seconds)
    is_odd = np.arange(len(tones)) // SAMPLE_RATE % 2
    soundfile.write(path, np.column_stack([tones * (1 - is_odd), tones * is_odd]).astype("i2"), SAMPLE_RATE)
    return str(path)


def detect_seconds(path, start=0.0, end=None):
    """Return the seconds of `create_tones` that the file `path` holds from `start` to `end`, in order."""
    samples, rate = soundfile.read(path)
    samples = samples[round(start * rate) : end and round(end * rate)]
    frames = samples[: len(samples) // (rate // 10) * (rate // 10)].reshape(-1, rate // 10)
    peaks = [int(np.abs(np.fft.rfft(frame)).argmax()) for frame in frames if frame.std() > 0.1]
    return list(dict.fromkeys(round(peak / 10) - 3 for peak in peaks))


def create_context(directory, sources, skipped=None):
    manifest = Manifest.from_entries(ManifestEntry(name, source, "list") for name, source in sources.items())
    return ReportContext(Folder(str(directory / "work")), manifest, len(sources), skipped or {})


def read_table(page_path):
    with Path(page_path).with_suffix(".csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))
