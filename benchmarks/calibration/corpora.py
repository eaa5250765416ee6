"""The speech that the built-in calibration is fitted to and measured on, split by speaker."""

import csv
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

from benchmarks.peers.lists import read_part
from rkhs_dask.vad.partials import Partials, get_partials_spectrum

RATE = 16_000
FEMALE_PITCH_HZ = 160
"""The calls have no gender labels. A speaker whose median pitch is above this is taken for a woman."""


class Speaker(NamedTuple):
    """`recordings` maps a session to its recordings, each an array of samples at RATE."""

    name: str
    gender: str
    recordings: dict[str, list[np.ndarray]]


def load_corpora(shared: Path, held_out: bool) -> dict[str, list[Speaker]]:
    """Return the speakers of each corpus: those for fitting, or with `held_out` the others."""
    return {
        "an4": load_an4(shared, held_out),
        "meetings": load_meetings(shared, held_out),
        "calls": load_calls(shared, held_out),
        "libri-phone": load_libri_phone(shared, held_out),
    }


def read_audio(path: Path | str) -> np.ndarray:
    samples, rate = soundfile.read(path, dtype="float32")
    return soxr.resample(samples, rate, RATE)


def load_an4(shared: Path, held_out: bool) -> list[Speaker]:
    """Each speaker has one session, so each clip counts as a session of its own."""
    directories = sorted(shared.glob("an4/speakers/*"))[held_out::2]
    return [
        Speaker(path.name, path.name[0], {clip.name: [read_audio(clip)] for clip in sorted(path.iterdir())})
        for path in directories
    ]


def load_libri_phone(shared: Path, held_out: bool) -> list[Speaker]:
    recordings, genders = defaultdict(lambda: defaultdict(list)), {}
    for recording in read_part(shared / "speech" / ("dev_test" if held_out else "background")):
        chapter = recording.name.rpartition("-")[0]
        samples = soxr.resample(recording.samples(), 8000, RATE).astype(np.float16)
        recordings[recording.speaker][chapter].append(samples)
        genders[recording.speaker] = recording.gender
    return [Speaker(name, genders[name], dict(sessions)) for name, sessions in recordings.items()]


def load_calls(shared: Path, held_out: bool) -> list[Speaker]:
    """Each side of a call is one recording, whole, and one session."""
    directory, recordings = shared / "conversations/calls", defaultdict(dict)
    with (directory / "calls.csv").open() as file:
        for row in csv.DictReader(file):
            channels = read_audio(directory / f"{row['call']}.flac").T
            for side, samples in zip(("left", "right"), channels, strict=True):
                recordings[row[f"{side}_speaker"]][row["call"]] = [np.ascontiguousarray(samples)]
    return [
        Speaker(name, estimate_gender(recordings[name]), recordings[name])
        for name in sorted(recordings)[held_out::2]
    ]


def estimate_gender(recordings: dict[str, list[np.ndarray]]) -> str:
    samples = np.concatenate([session[0] for session in recordings.values()])
    partials = Partials.from_rows(get_partials_spectrum(RATE).analyse(samples))
    energy = partials.bands.sum(0)
    vowels = (partials.voicing > 0.2) & (energy > np.quantile(energy, 0.85))
    return "f" if np.median(partials.pitch[vowels]) > FEMALE_PITCH_HZ else "m"


def load_meetings(shared: Path, held_out: bool) -> list[Speaker]:
    """A speaker's speech without overlap, in recordings of 12 s. Whole teams are held out."""
    paths = sorted(shared.glob("conversations/meetings/*.rttm"))
    teams = sorted({path.stem[:-1] for path in paths})[held_out::2]
    recordings = defaultdict(dict)
    for path in (path for path in paths if path.stem[:-1] in teams):
        samples = read_audio(path.with_suffix(".opus"))
        activity = defaultdict(partial(np.zeros, len(samples), bool))
        for fields in map(str.split, path.read_text().splitlines()):
            start, duration = float(fields[3]), float(fields[4])
            activity[fields[7]][round(start * RATE) : round((start + duration) * RATE)] = True
        single = np.sum(list(activity.values()), axis=0, dtype=np.int8) == 1
        for name, active in activity.items():
            speech = samples[active & single]
            for start in range(0, len(speech) - 6 * RATE, 12 * RATE):
                recordings[name][f"{path.stem} {start}"] = [speech[start : start + 12 * RATE]]
    return [Speaker(name, name[0].lower(), sessions) for name, sessions in sorted(recordings.items())]
