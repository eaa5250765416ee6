"""Large corpora that cost little time and disk.

Audio: every recording is its own hard link to a synthetic voice's file, with a segment at a random
place in it. Each is decoded and processed in full, but the audio is 16-bit PCM in the page cache.
Frames: short precomputed sequences, for where only the number of recordings is at stake.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import kaldiio
import numpy as np
import polars as pl

from rkhs_dask.corpus.synthetic import write_corpus

PARTS = ("background", "dev_enroll", "dev_test")
BACKGROUND_TAKES = 4
"""Recordings of each background speaker."""


@dataclass(frozen=True)
class Shape:
    """Counts and lengths are for the background, the models and the tests."""

    counts: tuple[int, int, int]
    seconds: tuple[float, float, float]
    trials: int

    @classmethod
    def of_hours(cls, hours: float) -> Shape:
        """Like libri-phone, which has 11. Recordings and trials grow in proportion."""
        background, models, tests, trials = (round(n * hours / 11) for n in (1059, 138, 948, 64_518))
        models = max(models, 4)
        return cls((background, models, tests), (19, 58, 12), min(trials, models // 2 * (tests // 2) * 2))

    @property
    def hours(self) -> float:
        return float(np.dot(self.counts, self.seconds)) / 3600

    def __str__(self) -> str:
        return "{:,} background recordings, {:,} models, {:,} tests, {:,} trials".format(
            *self.counts, self.trials
        )


def write_audio_corpus(folder: Path, shape: Shape, voices: int = 32) -> Path:
    """The background has `voices` voices, and dev as many others."""
    length = max(shape.seconds) + 20
    write_corpus(folder / "pool", background_speakers=voices, speakers=voices, recordings=2, seconds=length)
    (folder / "audio").mkdir()
    rng = np.random.default_rng(0)
    for part, seconds, speakers in zip(
        PARTS, shape.seconds, _write_lists(folder, shape, voices), strict=True
    ):
        names = [f"{part}{number:06}" for number in range(len(speakers))]
        for number, (name, speaker) in enumerate(zip(names, speakers, strict=True)):
            take = {"background": number % 2, "dev_enroll": 0, "dev_test": 1}[part]
            source = f"{part.partition('_')[0]}{speaker % voices:04}-{take:03}.wav"
            (folder / "audio" / f"{name}.wav").hardlink_to(folder / "pool" / "audio" / source)
        starts = rng.uniform(0, length - seconds, len(names))
        _write(folder / part / "wav.scp", ((name, f"../audio/{name}.wav") for name in names))
        _write(
            folder / part / "segments",
            ((n, n, f"{t:.3f}", f"{t + seconds:.3f}") for n, t in zip(names, starts, strict=True)),
        )
    return folder


def write_tiny_corpus(folder: Path) -> Path:
    return write_audio_corpus(folder, Shape((24, 4, 8), (6, 6, 6), 16), voices=4)


def write_frame_corpus(folder: Path, shape: Shape) -> Path:
    """25 values a frame, 100 frames a second: sounds that a speaker and a session each move a little."""
    rng = np.random.default_rng(0)
    sounds = rng.normal(0, 0.2, (16, 25)).astype(np.float32)
    axes = rng.normal(0, 0.012, (60, sounds.size)).astype(np.float32)

    def recordings(part: str, speakers: np.ndarray, frames: int) -> Iterator[tuple[str, np.ndarray]]:
        for number, speaker in enumerate(speakers):
            voice = np.random.default_rng([part == "background", speaker]).standard_normal(40, np.float32)
            moved = sounds + (np.r_[voice, rng.standard_normal(20, np.float32)] @ axes).reshape(sounds.shape)
            noise = rng.random((frames, 25), np.float32) - np.float32(0.5)
            yield f"{part}{number:06}", moved[np.arange(frames) % len(sounds)] + np.float32(0.6) * noise

    listed = _write_lists(folder, shape, max(2, shape.counts[1] // 20 * 2))
    for part, seconds, speakers in zip(PARTS, shape.seconds, listed, strict=True):
        with kaldiio.WriteHelper(f"ark,scp:{folder / part}/feats.ark,{folder / part}/feats.scp") as write:
            for name, frames in recordings(part, speakers, round(100 * seconds)):
                write(name, frames)
    return folder


def _write_lists(folder: Path, shape: Shape, dev_speakers: int) -> list[np.ndarray]:
    """Speakers, genders and same-gender trials. Returns each part's speakers; the even ones are women."""
    background, models, tests = map(np.arange, shape.counts)
    listed = [background // BACKGROUND_TAKES, models % dev_speakers, tests % dev_speakers]
    for part, speakers in zip(PARTS, listed, strict=True):
        (folder / part).mkdir(parents=True)
        names = [f"{part}{number:06}" for number in range(len(speakers))]
        owners = names if part == "dev_enroll" else [f"{part}-speaker{speaker}" for speaker in speakers]
        _write(folder / part / "utt2spk", zip(names, owners, strict=True))
        genders = {owner: "fm"[speaker % 2] for owner, speaker in zip(owners, speakers, strict=True)}
        _write(folder / part / "spk2gender", genders.items())

    rivals = len(tests) // 2
    pairs = np.random.default_rng(0).choice(len(models) * rivals, shape.trials, replace=False, shuffle=False)
    model, rival = np.divmod(np.sort(pairs), rivals)
    test = 2 * rival + model % 2
    columns = {
        "model": pl.Series([f"dev_enroll{number:06}" for number in models], dtype=pl.Categorical)[model],
        "test": pl.Series([f"dev_test{number:06}" for number in tests], dtype=pl.Categorical)[test],
        "label": pl.Series(["nontarget", "target"])[(listed[1][model] == listed[2][test]).astype(np.int32)],
    }
    pl.DataFrame(columns).write_csv(folder / "dev_trials", separator=" ", include_header=False)
    return listed


def _write(path: Path, rows: Iterable[Iterable[str]]) -> None:
    path.write_text("".join(" ".join(row) + "\n" for row in rows))
