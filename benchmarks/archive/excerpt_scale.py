"""Measure the CPU time and memory of `find_shared_audio` on generated fingerprints, at two sizes."""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from rkhs_dask.archive.excerpts import find_shared_audio
from rkhs_dask.extractors.fingerprint import HASH_BITS, HOP_SECONDS, SOUND_SHIFT

INTRODUCTION_FRAMES, EXCERPT_FRAMES, ERROR_RATE = 150, 180, 0.1


def generate_fingerprint(index: int, frame_count: int) -> np.ndarray:
    """Return random frames, two thirds of them sound.

    Every tenth recording starts with one introduction, and every fiftieth is an excerpt of the one before.
    """
    is_excerpt = index % 50 == 49
    rng = np.random.default_rng(index - is_excerpt)
    words = rng.integers(1 << HASH_BITS, size=frame_count, dtype=np.uint32)
    if index % 10 == 0:
        words[:INTRODUCTION_FRAMES] = np.random.default_rng([0, 1]).integers(
            1 << HASH_BITS, size=INTRODUCTION_FRAMES
        )
    words |= (np.arange(frame_count, dtype=np.uint32) % 48 < 32) * np.uint32(
        1 << SOUND_SHIFT | 64 << HASH_BITS
    )
    if is_excerpt:
        words = words[-EXCERPT_FRAMES:]
    if is_excerpt or index % 10 == 0:
        flips = rng.random((EXCERPT_FRAMES, HASH_BITS)) < ERROR_RATE / (1 if is_excerpt else 2)
        words[:EXCERPT_FRAMES] ^= (flips @ (1 << np.arange(HASH_BITS))).astype(np.uint32)
    return words.view(np.int8).reshape(-1, 4)


def measure_search(recording_count: int, seconds: float) -> str:
    """Return the figures for `recording_count` recordings of `seconds`. Generating them is not timed."""
    frame_count, indices = round(seconds / HOP_SECONDS), range(recording_count)
    find_shared_audio([generate_fingerprint(0, frame_count)] * 2)  # loads the compiled code
    start_time = time.process_time()
    counts = np.array([len(generate_fingerprint(index, frame_count)) for index in indices])
    middle_time = time.process_time()
    table = find_shared_audio((generate_fingerprint(index, frame_count) for index in indices), counts)
    cpu_seconds = time.process_time() - 2 * middle_time + start_time
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return (
        f"{recording_count:,} of {seconds} s: {cpu_seconds:.1f} s, a peak of {peak_gb:.2f} GB with "
        f"{4 * counts.sum() / 1e9:.2f} GB of fingerprints; {sorted(table['kind'].value_counts().rows())}"
    )


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as executor:
        for line in executor.map(measure_search, (20_000, 200_000, 100, 1000), (5, 5, 3600, 3600)):
            print(line, flush=True)


if __name__ == "__main__":
    main()
