"""The mean of a frame kernel over each sequence, φ̄_C."""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel

from benchmarks.harness.bench import Bench
from benchmarks.harness.race import Row, Side, agree, relative_error
from rkhs_dask.mappings.kernels import Kernel, KernelMean


def polynomial(bench: Bench) -> list[Row]:
    theirs = partial(polynomial_kernel, degree=7, gamma=1, coef0=1)
    sequences, representers = _inputs(bench)
    products = sum(frames.size for frames in sequences) * len(representers)
    size = bench.size(2048, 256)
    left, right, out = np.ones((3, size, size), np.float32)
    peak = Side("the core's peak", lambda: np.matmul(left, right, out), scale=products / size**3, warm=True)
    row = _against_scikit_learn(bench, "polynomial", theirs, 15, peak)
    note = (
        f"The ratio is our share of the peak: the rate of a float32 product of {size} × {size} matrices, "
        f"{2e-9 * products / np.median(peak.seconds):.0f} GFLOP/s. Only our inner products count as work."
    )
    return [row, Row("φ̄_C, polynomial, share of peak", row.ours, [peak], 0.75, [note])]


def rbf(bench: Bench) -> list[Row]:
    return [_against_scikit_learn(bench, "rbf", partial(rbf_kernel, gamma=1), 6)]


def _inputs(bench: Bench) -> tuple[list[np.ndarray], np.ndarray]:
    return bench.frames("background")[: bench.size(40, 3)], bench.sample("background", 2048).frames


def _against_scikit_learn(
    bench: Bench, kernel: str, theirs: Callable[..., np.ndarray], target: float, *others: Side
) -> Row:
    sequences, representers = _inputs(bench)
    mean = KernelMean(representers, Kernel.model_validate({"kernel": kernel}))
    ours = Side("ours", lambda: [mean(frames) for frames in sequences], warm=True)
    peer = Side("scikit-learn", lambda: [theirs(frames, representers).mean(0) for frames in sequences])
    bench.race(ours, *others, peer)
    count = sum(map(len, sequences))
    notes = [
        f"{count:,} float32 frames, {len(representers):,} representers; ours takes "
        f"{1e6 * np.median(ours.seconds) / count:.2f} µs a frame.",
        agree(peer, "the relative difference", relative_error(ours.result, peer.result), 1e-4),
    ]
    return Row(f"φ̄_C, {kernel.replace('rbf', 'RBF')}", ours, [peer], target, notes)
