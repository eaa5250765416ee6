"""Measure `curate` on real speech with planted faults: 2% each of four kinds.

    python -m benchmarks.archive.curation SHARED [--tuning] [--corpora an4,calls] [--work DIRECTORY]

Each round plants other faults. By default it uses the held-out speakers of `calibration/corpora.py`.
"""

import argparse
import csv
import math
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

from benchmarks.calibration import corpora
from benchmarks.calibration.corpora import RATE
from rkhs_dask import Archive

LOADERS = {"an4": corpora.load_an4, "calls": corpora.load_calls, "libri-phone": corpora.load_libri_phone}
FAULT_SHARE, FAULTS_PER_KIND, MIN_EXCERPT_SECONDS = 0.02, 60, 3
SPLITS = {"train": 0.6, "dev": 0.2, "test": 0.2}
CODECS = [(".mp3", RATE, {}), (".ogg", RATE, {"subtype": "OPUS"}), (".wav", 8000, {})]


class Row(NamedTuple):
    """`people` are the true speakers, and `fault` is empty for a good recording."""

    path: Path
    label: str
    gender: str
    people: tuple[str, ...]
    fault: str = ""


def write_clean_corpus(speakers, directory: Path) -> list[Row]:
    rows = []
    directory.mkdir(parents=True, exist_ok=True)
    for speaker in speakers:
        for samples in (samples for session in speaker.recordings.values() for samples in session):
            if not (path := directory / f"{len(rows)}.flac").exists():
                soundfile.write(path, samples.astype(np.float32).clip(-1, 1), RATE)
            rows.append(Row(path, speaker.name, speaker.gender, (speaker.name,)))
    return rows


def plant_faults(clean: list[Row], directory: Path, rng: np.random.Generator) -> list[Row]:
    """A joined recording replaces its two originals, so that they cannot give it away."""
    rows, count = [clean[index] for index in rng.permutation(len(clean))], round(FAULT_SHARE * len(clean))
    directory.mkdir(parents=True, exist_ok=True)

    def take_row(other_than: str | None = None) -> Row:
        return rows.pop(next(index for index, row in enumerate(rows) if row.label != other_than))

    planted = []
    for index in range(count):
        row = take_row()
        other = rows[rng.choice([at for at, other in enumerate(rows) if other.label != row.label])]
        planted.append(row._replace(label=other.label, gender=other.gender, fault="wrong label"))
        first = take_row()
        second, path = take_row(first.label), directory / f"change{index}.flac"
        parts = [soundfile.read(part.path)[0] for part in (first, second)]
        soundfile.write(path, np.concatenate(parts[:: 1 - 2 * (index % 2)]), RATE)
        planted.append(first._replace(path=path, people=(first.label, second.label), fault="speaker change"))
    long_rows = [row for row in rows if soundfile.info(row.path).duration >= MIN_EXCERPT_SECONDS + 0.7]
    for index, row in enumerate(long_rows[:count]):
        samples, (suffix, rate, options) = soundfile.read(row.path)[0], CODECS[rng.integers(len(CODECS))]
        length = int(rng.uniform(MIN_EXCERPT_SECONDS * RATE, min(len(samples) - 0.6 * RATE, 10 * RATE)))
        starts = rng.integers(len(samples) - length, size=5)  # the loudest, since a call is mostly silence
        excerpt = max((samples[start : start + length] for start in starts), key=np.std)
        path = directory / f"excerpt{index}{suffix}"
        soundfile.write(path, 0.7 * soxr.resample(excerpt, RATE, rate), rate, **options)
        planted.append(row._replace(path=path, fault="excerpt"))
    sizes, remaining = Counter(row.label for row in rows), count
    for label in rng.permutation([label for label, size in sizes.items() if size > 1]).tolist():
        indices = [at for at, row in enumerate(rows) if row.label == label][
            : min(sizes[label] // 2, remaining)
        ]
        for index in indices:
            rows[index] = rows[index]._replace(label=f"{label}-alias", fault="alias")
        remaining -= len(indices)
    return rows + planted


def judge_round(rows: list[Row], directory: Path, options: dict, counts: Counter, is_verbose: bool) -> None:
    """Curate `rows`, and add the outcome to `counts`."""
    with (manifest := directory / "corpus.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "speaker", "gender"), *(row[:3] for row in rows)])
    result = Archive(manifest, **options).curate(directory / "curated", splits=SPLITS)
    written = {}
    for split in SPLITS:
        with (directory / f"curated/{split}.csv").open() as file:
            written |= {row["path"]: (split, row["speaker"]) for row in csv.DictReader(file)}
    splits, labels, people = defaultdict(set), defaultdict(set), defaultdict(Counter)
    for row in rows:
        if outcome := written.get(str(row.path)):
            people[outcome[1]][row.people[0]] += 1
            labels[row.people[0]] |= set() if row.fault else {outcome[1]}
            for person in row.people:
                splits[person].add(outcome[0])
    for row in rows:
        label = written.get(str(row.path), (None, None))[1]
        if row.fault in ("speaker change", "excerpt"):
            is_right = label is None
        elif row.fault:
            is_right = label is None or label in (labels[row.people[0]] or row.people)
        else:
            is_right = label is not None and people[label].most_common(1)[0][0] == row.people[0]
        counts[row.fault or "good"] += 1
        counts[row.fault or "good", "right"] += is_right
        counts[row.fault, "kept"] += is_right and label is not None
        if is_verbose and not is_right:
            print(
                "  ", row.fault or "good", row.path, row.label, label, result.removed.get(str(row.path), "")
            )
    counts["people in two splits"] += sum(len(names) > 1 for names in splits.values())
    counts["people"] += len(splits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--tuning", action="store_true", help="use the other speakers, and list each error")
    parser.add_argument("--corpora", default="an4,calls")
    parser.add_argument("--work", type=Path, help="keep the audio and the cache here")
    arguments = parser.parse_args()
    networks = arguments.shared / "network"
    with tempfile.TemporaryDirectory() as temporary:
        root = (arguments.work or Path(temporary)).absolute()
        options = {"network": networks / "campplus.onnx", "segmentation": networks / "segmentation.onnx"}
        for name in arguments.corpora.split(","):
            directory, counts = root / f"{name}-{arguments.tuning}", Counter()
            clean = write_clean_corpus(
                LOADERS[name](arguments.shared, not arguments.tuning), directory / "clean"
            )
            for seed in range(math.ceil(FAULTS_PER_KIND / round(FAULT_SHARE * len(clean)))):
                rows = plant_faults(clean, directory / str(seed), np.random.default_rng(seed))
                settings = options | {"work": directory / "work", "quiet": True}
                judge_round(rows, directory / str(seed), settings, counts, arguments.tuning)
            for kind in ("wrong label", "speaker change", "excerpt", "alias"):
                kept = f"; {counts[kind, 'kept']} by relabelling" * bool(counts[kind, "kept"])
                print(f"{name}: {kind}: {counts[kind, 'right']} of {counts[kind]} handled{kept}")
            lost = counts["good"] - counts["good", "right"]
            print(
                f"{name}: good recordings lost or given another person's label: {lost / counts['good']:.2%}"
            )
            print(f"{name}: people in two splits: {counts['people in two splits']} of {counts['people']}")


if __name__ == "__main__":
    main()
