"""Well-formed Kaldi lists, read without the product so that no peer pays for importing it."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

RATE = 8000


class Recording(NamedTuple):
    name: str
    path: str
    start: float
    end: float | None
    speaker: str
    gender: str | None

    def samples(self) -> np.ndarray:
        samples, rate = soundfile.read(self.path, dtype="float32")
        if rate != RATE or samples.ndim != 1:
            raise SystemExit(f"{self.path}: the peers are set up for mono audio at {RATE} Hz")
        return samples[round(self.start * rate) : None if self.end is None else round(self.end * rate)]


def rows(path: Path) -> list[list[str]]:
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


def read_part(folder: Path) -> list[Recording]:
    paths, speakers, genders = (
        {row[0]: row[1] for row in rows(folder / name)} for name in ("wav.scp", "utt2spk", "spk2gender")
    )
    spans: list[tuple[str, str, float, float | None]] = [
        (name, file, float(start), float(end)) for name, file, start, end in rows(folder / "segments")
    ]
    return [
        Recording(
            name,
            str((folder / paths[file]).resolve()),
            start,
            end,
            speakers[name],
            genders.get(speakers[name]),
        )
        for name, file, start, end in spans or [(name, name, 0.0, None) for name in paths]
    ]


def read_corpus(folder: Path) -> list[list[Recording]]:
    """The background, the enrolment recordings and the tests."""
    return [read_part(folder / part) for part in ("background", "dev_enroll", "dev_test")]


def models(enrolment: list[Recording]) -> dict[str, list[Recording]]:
    grouped: dict[str, list[Recording]] = {}
    for recording in enrolment:
        grouped.setdefault(recording.speaker, []).append(recording)
    return grouped


def write_scores(path: Path, trials: list[list[str]], scores: Iterable[float]) -> None:
    lines = (f"{model} {test} {score:.6f}\n" for (model, test, *_), score in zip(trials, scores, strict=True))
    path.write_text("".join(lines))
