"""Mini-batch k-means over `Blocks`."""

import numpy as np

from rkhs_dask.compiled.jit import jit
from rkhs_dask.compiled.panels import NEVER, aligned, as_rows, pack
from rkhs_dask.compiled.simd import (
    LANES,
    ROWS,
    lane_max,
    load,
    maximum,
    products,
    splat,
    store,
    where_greater,
)
from rkhs_dask.mappings.blocks import Block, Blocks

FRAMES_PER_CENTRE = 256
"""The sample that is worth visiting."""
MEMORY, OVERSHOOT = 0.85, 2.2
"""The weight that earlier batches keep at each step, and the factor on each move. Centres creep in one
direction for many steps, so going further than a batch asks for nearly halves the work."""
WINDOW, TOLERANCE, MAX_STEPS = 3, 0.005, 60
"""Stop once the distortion of the last WINDOW steps is within TOLERANCE of that of those before them."""


def fit_kmeans(blocks: Blocks, count: int, seed: int) -> np.ndarray:
    """Return (count, width) float32 centres."""
    centres = blocks.call(seed_centres, blocks.draw(max(8 * count, 2048)), count, seed)
    batches = max(1, round(blocks.size / max(16 * count, 8192)))
    memory = MEMORY if batches > 1 else 0.0  # one batch is the whole sample: Lloyd's algorithm
    weights, history = np.zeros(count), []
    for step in range(MAX_STEPS):
        parts = blocks.map(_batch_statistics, centres, step % batches, batches)
        counts, sums, errors, outliers = zip(*parts, strict=True)
        seen = np.sum(counts, axis=0)
        kept = memory * weights
        weights = kept + seen
        # Without a past to damp it, a centre goes to the mean of its frames and no further.
        rate = np.where(3 * kept > seen, OVERSHOOT, 1.0) / np.maximum(weights, 1)
        centres = (centres + rate[:, None] * (sum(sums) - seen[:, None] * centres)).astype(np.float32)

        # A centre that attracts nothing moves to one of the frames that are served worst.
        empty = np.flatnonzero(weights < 0.5)
        spare = np.concatenate(outliers)[: len(empty)]
        centres[empty[: len(spare)]] = spare

        history.append(sum(errors) / seen.sum())
        recent, earlier = history[-WINDOW:], history[-2 * WINDOW : -WINDOW]
        if len(earlier) == WINDOW and sum(recent) >= (1 - TOLERANCE) * sum(earlier):
            break
    return centres


def seed_centres(frames: np.ndarray, count: int, seed: int) -> np.ndarray:
    """k-means++, drawing an eighth as many centres at a time as there are already."""
    rng = np.random.default_rng(seed)
    chosen = rng.integers(len(frames), size=1)
    distances = nearest(frames, frames[chosen])[1]
    while len(chosen) < count:
        more = min(max(1, len(chosen) // 8), count - len(chosen))
        # The largest of weight / exponential are a weighted draw without replacement.
        new = np.argpartition(-distances / rng.exponential(size=len(frames)), more - 1)[:more]
        distances = np.minimum(distances, nearest(frames, frames[new])[1])
        chosen = np.concatenate([chosen, new])
    return frames[chosen]


def nearest(frames: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's nearest centre, and its squared distance."""
    frames = as_rows(frames, centres.shape[1])
    panels = pack(centres, -0.5 * np.einsum("ij,ij->i", centres, centres), NEVER)
    labels, closeness = np.empty(len(frames), np.int32), np.empty(len(frames), np.float32)
    _best(frames, panels, aligned((2 * ROWS, LANES)), np.arange(LANES, dtype=np.float32), labels, closeness)
    np.clip(labels, 0, len(centres) - 1, out=labels)  # against values that overflow, the padding can win
    return labels, np.maximum(np.einsum("ij,ij->i", frames, frames) - 2 * closeness, 0)


def _batch_statistics(
    block: Block, centres: np.ndarray, batch: int, batches: int
) -> tuple[np.ndarray, np.ndarray, float, np.ndarray]:
    size = len(block.frames)
    frames = as_rows(block.frames[size * batch // batches : size * (batch + 1) // batches], centres.shape[1])
    labels, distances = nearest(frames, centres)
    counts, sums = np.bincount(labels, minlength=len(centres)), np.zeros(centres.shape)
    add_by_label(frames, labels, sums)
    worst = np.argsort(-distances[:4096])[: min(256, np.count_nonzero(counts == 0))]
    return counts, sums.astype(np.float32), float(distances.sum(dtype=np.float64)), frames[worst]


@jit
def add_by_label(frames: np.ndarray, labels: np.ndarray, sums: np.ndarray) -> None:
    """Add each frame to the row of `sums` that its label names."""
    for t in range(len(frames)):
        for j in range(frames.shape[1]):
            sums[labels[t], j] += frames[t, j]


@jit
def _best(
    frames: np.ndarray,
    panels: np.ndarray,
    state: np.ndarray,
    lanes: np.ndarray,
    labels: np.ndarray,
    values: np.ndarray,
) -> None:
    """`state` holds, for each row and lane, the best value so far and the panel that gave it."""
    count, width = frames.shape
    for first in range(0, count, ROWS):
        for row in range(2 * ROWS):
            store(state, row * LANES, splat(-np.inf if row < ROWS else 0.0))
        for panel in range(len(panels)):
            block = products(frames, first, count - 1, width, panels, panel)
            here = splat(float(panel * LANES))
            for row in range(ROWS):
                best, where = load(state, row * LANES), load(state, (ROWS + row) * LANES)
                store(state, (ROWS + row) * LANES, where_greater(block[row], best, here, where))
                store(state, row * LANES, maximum(block[row], best))
        for row in range(min(ROWS, count - first)):
            best, where = load(state, row * LANES), load(state, (ROWS + row) * LANES) + load(lanes, 0)
            top = lane_max(best)
            labels[first + row] = -lane_max(where_greater(splat(top), best, splat(NEVER), splat(0.0) - where))
            values[first + row] = top
