"""Measure `find_shared_audio` on real speech: recall by codec and length, offset errors and false pairs."""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.signal import correlate

from benchmarks.archive.excerpt_audio import CODECS, RATE, compute_fingerprint, list_recordings, read_audio
from rkhs_dask.archive.excerpts import find_shared_audio

EXCERPT_COUNTS = {"1": 30, "3": 50, "10": 10, "whole": 10}
"""By length in seconds, the number of excerpts from each corpus, and again from single sides of calls."""
MAX_WHOLE_SECONDS, MIN_RELATIVE_RMS = 60, 0.2
"""An excerpt is drawn again if its RMS is below this share of its recording's."""
SPEEDS = 1.06 ** np.arange(-4, 5)


class Excerpt(NamedTuple):
    """The `samples` from `start` seconds of the recording with the index `source`."""

    source: int
    start: float
    samples: np.ndarray


def draw_excerpts(paths: dict[int, Path], length: str, count: int, is_side: bool) -> Iterator[Excerpt]:
    """Yield `count` excerpts of `length` from `paths` (by index), at a random sample and peak level."""
    rng = np.random.default_rng([count, is_side])
    for source in np.tile(rng.permutation(list(paths)), count)[: max(10 * count, len(paths))].tolist():
        channels = read_audio(paths[source])
        samples = channels[:, rng.integers(2)] if is_side else channels.mean(1)
        size = min(len(samples), MAX_WHOLE_SECONDS * RATE) if length == "whole" else int(length) * RATE
        if size > len(samples) or (length == "whole" and size < len(samples)):
            continue
        min_rms = MIN_RELATIVE_RMS * samples.std()
        while (part := samples[(start := rng.integers(len(samples) - size + 1)) :][:size]).std() < min_rms:
            pass
        yield Excerpt(
            source, start / RATE, part * np.float32(10 ** rng.uniform(-1.5, -0.1) / abs(part).max())
        )
        if not (count := count - 1):
            return


def measure_excerpts(
    originals: list[np.ndarray], excerpts: list[Excerpt], codec: str
) -> tuple[np.ndarray, int]:
    """Return the offset error of each of `excerpts` (NaN if it is missed), and the number of false pairs."""
    fingerprints, starts = [], []
    for _, start, samples in excerpts:
        decoded = CODECS[codec](samples)
        delay = abs(correlate(decoded, samples)).argmax() - len(samples) + 1  # of the encoder
        fingerprints.append(compute_fingerprint(decoded))
        starts.append(start - delay / RATE)
    table, offsets = find_shared_audio(originals + fingerprints), {}
    for row in table.filter(pl.col("kind").is_in(["copy", "excerpt"])).iter_rows(named=True):
        offsets[row["recording"], row["source"]] = offset = row["source_start"] - row["start"]
        if row["kind"] == "copy":
            offsets[row["source"], row["recording"]] = -offset
    sources = np.r_[range(len(originals)), [excerpt.source for excerpt in excerpts]]
    found = [offsets.get((index, sources[index]), np.nan) for index in range(len(originals), len(sources))]
    return np.subtract(found, starts), int((sources[table["recording"]] != sources[table["source"]]).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the directory with an4/, conversations/ and speech/")
    parser.add_argument("--half", type=int, choices=(0, 1), default=1, help="0 was used for tuning")
    parser.add_argument("--lengths", nargs="*", choices=EXCERPT_COUNTS, default=list(EXCERPT_COUNTS))
    parser.add_argument("--speeds", action="store_true", help="also search all recordings at nine speeds")
    options = parser.parse_args()
    corpora: dict[str, dict[int, Path]] = defaultdict(dict)
    originals, sides, variants, seconds, cpu_seconds = [], [], [], 0.0, 0.0
    compute_fingerprint(np.zeros(RATE, np.float32))  # loads the compiled code
    for index, (corpus, _, path) in enumerate(list_recordings(options.shared, options.half)):
        corpora[corpus][index], channels = path, read_audio(path)
        samples, start_time = channels.mean(1), time.process_time()
        originals.append(compute_fingerprint(samples))
        cpu_seconds, seconds = cpu_seconds + time.process_time() - start_time, seconds + len(samples) / RATE
        sides += map(compute_fingerprint, channels.T if corpus == "calls" else ())
        variants += [compute_fingerprint(samples, round(RATE * speed)) for speed in SPEEDS if options.speeds]
    print(f"{seconds / 3600:.1f} hours; fingerprints take {1000 * cpu_seconds / seconds:.2f} ms a second")
    for name, fingerprints in {"recordings": originals, "sides": sides, "speed variants": variants}.items():
        print(f"{len(fingerprints)} {name}: findings {find_shared_audio(fingerprints).rows()}", flush=True)
    for length in options.lengths:
        groups = {
            name: list(draw_excerpts(paths, length, EXCERPT_COUNTS[length], name == "sides"))
            for name, paths in (corpora | {"sides": corpora["calls"]}).items()
        }
        names = np.repeat(list(groups), list(map(len, groups.values())))
        for codec in CODECS:
            # One search for each group: a padded copy of a call would be the source of that call's side.
            results = [measure_excerpts(originals, group, codec) for group in groups.values() if group]
            errors, false_count = np.hstack([row[0] for row in results]), sum(row[1] for row in results)
            misses = {name: int(np.isnan(errors[names == name]).sum()) for name in groups}
            print(
                f"{length}, {codec}: {np.isfinite(errors).mean():.1%} of {len(errors)} found, offsets within "
                f"{1000 * np.nanmax(abs(errors)):.0f} ms, {false_count} false pairs; missed {misses}",
                flush=True,
            )


if __name__ == "__main__":
    main()
