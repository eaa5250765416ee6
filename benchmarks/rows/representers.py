"""k-means, with each peer stopped as soon as it is about as good as ours."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import numpy as np
from sklearn.cluster import MiniBatchKMeans
from sklearn.metrics import pairwise_distances_argmin_min
from threadpoolctl import threadpool_limits

from benchmarks.harness.bench import Bench
from benchmarks.harness.race import Row, Side, has_module, timed
from rkhs_dask.mappings.blocks import Blocks
from rkhs_dask.mappings.kmeans import FRAMES_PER_CENTRE, fit_kmeans

Steps = Callable[[], Iterator[np.ndarray]]
"""Starts a peer, which gives its centres after each step."""

ALLOWED, MATCHED = 1.02, 1.005
"""Our distortion may be ALLOWED times a peer's. A peer is stopped at MATCHED times ours."""
MOST_STEPS = 16


def _faiss_steps(frames: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """Lloyd iterations on each quarter of the frames in turn, then on halves: quicker than on all."""
    import faiss

    centres = frames[:count]
    for step in range(MOST_STEPS):
        some = np.array_split(frames, 4)[step] if step < 4 else np.array_split(frames, 2)[step % 2]
        kmeans = faiss.Kmeans(frames.shape[1], count, niter=1, min_points_per_centroid=1)
        kmeans.train(some, init_centroids=centres)
        yield (centres := np.asarray(kmeans.centroids))


def _mini_batch_steps(frames: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """Each step is a quarter of the frames, in batches."""
    kmeans = MiniBatchKMeans(count, init=frames[:count], n_init=1, compute_labels=False, reassignment_ratio=0)
    for step in range(MOST_STEPS):
        for batch in np.array_split(np.array_split(frames, 4)[step % 4], 16):
            kmeans.partial_fit(batch)
        yield kmeans.cluster_centers_


def _faiss(frames: np.ndarray, count: int) -> np.ndarray:
    import faiss

    kmeans = faiss.Kmeans(frames.shape[1], count)
    kmeans.train(frames)
    return np.asarray(kmeans.centroids)


def measure(bench: Bench) -> list[Row]:
    count = bench.size(2048, 128)
    block = bench.sample("background", FRAMES_PER_CENTRE * count)
    frames, held_out = block.frames, bench.sample("dev_test", 20_000).frames
    if faiss_installed := has_module("faiss"):
        import faiss  # noqa: F401  (before the threads are limited)

    def distortion(centres: np.ndarray) -> float:
        return float(np.mean(pairwise_distances_argmin_min(held_out, centres)[1] ** 2))

    def stopped(name: str, steps: Steps, installed: bool = True) -> Side:
        taken = 0
        for centres in steps() if installed else []:
            taken += 1
            if distortion(centres) <= MATCHED * goal:
                break
        return Side(name, lambda: deque(islice(steps(), taken), 1)[0], installed=installed)

    ours = Side("ours", lambda: fit_kmeans(Blocks([block], len(frames)), count, seed=0))
    with threadpool_limits(1):
        goal = distortion(ours.run())
        peers = [
            stopped("faiss, stopped early", partial(_faiss_steps, frames, count), faiss_installed),
            stopped("MiniBatchKMeans, stopped early", partial(_mini_batch_steps, frames, count)),
        ]
    default = MiniBatchKMeans(count, compute_labels=False, random_state=0)
    defaults = [
        Side("faiss", partial(_faiss, frames, count), installed=faiss_installed),
        Side("MiniBatchKMeans", lambda: default.fit(frames).cluster_centers_),
    ]
    bench.race(ours, *peers, *defaults)

    theirs = {peer.name: distortion(peer.result) for peer in timed(peers + defaults)}
    notes = [
        f"{count:,} centres from {len(frames):,} frames. A peer is stopped once it is within "
        f"{MATCHED - 1:.1%} of our distortion on {len(held_out):,} held-out frames, "
        f"or after {MOST_STEPS} steps; finding that step is not counted. "
        f"Our distortion is {goal:.4f}; over a peer's it is:",
        "; ".join(f"{name} {goal / value:.3f}" for name, value in theirs.items()) + ".",
    ]
    shortfall = "distortion" if goal > ALLOWED * min(theirs.values()) else None
    return [
        Row("representers, at our distortion", ours, peers, 2, notes, shortfall),
        Row("representers, peers' default settings", ours, defaults, None),
    ]
