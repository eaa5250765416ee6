"""Time `curate` beside `embed`, as whole commands, with the peak memory of the largest process.

    python -m benchmarks.archive.curation_scale [--recordings 200000] [--real SHARED]

Generated recordings of 2 s are embedded with a tiny random network, at two sizes. It cannot tell the voices
apart, so there are many findings. With `--real`, CAM++ embeds real corpora with planted faults instead.
"""

import argparse
import csv
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.archive.curation import LOADERS, plant_faults, write_clean_corpus
from benchmarks.harness.process import python
from tests.networks.tiny import write_network

RATE, SYLLABLES, SYLLABLE_SAMPLES, TAKES = 8000, 8, 2000, 20
SPLITS = ("--split", "train=0.8", "--split", "dev=0.1", "--split", "test=0.1")


def generate_takes(rng: np.random.Generator) -> np.ndarray:
    """Return (TAKES, samples) recordings of one voice: pulses with a gliding pitch, through vowels."""
    shape, hertz = (TAKES, SYLLABLES, SYLLABLE_SAMPLES), np.fft.rfftfreq(SYLLABLE_SAMPLES, 1 / RATE)
    glides = rng.normal(0, 0.15, (2, *shape[:2], 1))
    pitches = rng.uniform(90, 220) * np.exp(glides[0] + glides[1] * np.linspace(-1, 1, SYLLABLE_SAMPLES))
    pulses = np.diff(np.floor(pitches.cumsum(2) / RATE), prepend=0)
    formants = rng.uniform([300, 900, 2200], [800, 2100, 3200], (*shape[:2], 3)) * rng.uniform(0.9, 1.1)
    gains = (1 / (1 + ((hertz - formants[..., None]) / 70) ** 2) * [[1], [0.5], [0.2]]).sum(2)
    envelopes = np.hanning(SYLLABLE_SAMPLES) ** rng.uniform(0.5, 3, (*shape[:2], 1))
    samples = (np.fft.irfft(np.fft.rfft(pulses) * gains) * envelopes).reshape(TAKES, -1)
    return 0.4 * samples / abs(samples).max(1, keepdims=True) + rng.normal(0, 5e-4, samples.shape)


def write_generated_corpus(directory: Path, count: int) -> list[tuple[object, ...]]:
    """Return a path, a speaker and a gender for each of `count` recordings. One in a hundred is a copy."""
    rng, rows = np.random.default_rng(count), []
    for speaker in range(count // TAKES):
        (speaker_directory := directory / f"s{speaker}").mkdir()
        takes = generate_takes(rng)
        takes[-1] = takes[-1] if speaker % 5 else 0.5 * takes[0]
        for index, samples in enumerate(takes):
            soundfile.write(path := speaker_directory / f"{index}.wav", samples, RATE, "ULAW")
            rows.append((path, f"s{speaker}", "fm"[speaker % 2]))
    return rows


def time_commands(name: str, rows: list[tuple[object, ...]], directory: Path, options: list[object]) -> None:
    with (manifest := directory / "corpus.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [("path", "speaker", "gender", "text"), *((*row[:3], "words") for row in rows)]
        )
    # An unusable recording would end a command with the status 3.
    start = "import sys; from rkhs_dask.cli import main, output; output.EXIT_INCOMPLETE = 0; main.main()"
    options = [*options, "--work", directory / "work"]
    embed = python("-c", start, "embed", manifest, directory / "vectors.npy", *options, cores=2)
    curate = python("-c", start, "curate", manifest, directory / "curated", *SPLITS, *options, cores=2)
    print(
        f"{name}: embed {embed.seconds:.1f} s ({embed.memory}); "
        f"curate {curate.seconds:.1f} s ({curate.memory})"
    )
    print(
        f"  {curate.seconds / embed.seconds:.2f} of the embedding's time. {curate.output.splitlines()[3]}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recordings", type=int, default=200_000)
    parser.add_argument("--real", type=Path, metavar="SHARED")
    arguments = parser.parse_args()
    for name in LOADERS if arguments.real else (arguments.recordings // 10, arguments.recordings):
        with tempfile.TemporaryDirectory() as temporary:
            directory = Path(temporary)
            if arguments.real:
                speakers = [s for held_out in (False, True) for s in LOADERS[name](arguments.real, held_out)]
                clean = write_clean_corpus(speakers, directory / "clean")
                rows, networks = (
                    plant_faults(clean, directory, np.random.default_rng(0)),
                    arguments.real.absolute() / "network",
                )
                options = [
                    "--network",
                    networks / "campplus.onnx",
                    "--segmentation",
                    networks / "segmentation.onnx",
                ]
            else:
                rows = write_generated_corpus(directory, name)
                options = ["--network", write_network(directory / "tiny.onnx"), "--segmentation", "none"]
            time_commands(f"{name}, {len(rows):,} recordings", rows, directory, options)


if __name__ == "__main__":
    main()
