"""The learned change that frames undergo before any mapping: context, discriminants and scale."""

from collections.abc import Iterable, Iterator
from typing import Annotated

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field, StrictInt

from rkhs_dask.compiled.jit import jit
from rkhs_dask.compiled.panels import as_rows, pack
from rkhs_dask.compiled.simd import LANES, ROWS, products, store
from rkhs_dask.component import Component
from rkhs_dask.mappings.blocks import Block, Blocks, Learner, sample_block
from rkhs_dask.mappings.gmm import Gmm, Mixture, fit_gmm
from rkhs_dask.mappings.projection import fit_standardisation
from rkhs_dask.precision import StoredFrames
from rkhs_dask.settings import Arrays, Rank
from rkhs_dask.vector_math import unit_length

PAPER_VARIANCE = 25 / 12
"""The total variance of 25 values uniform on [-½, ½]: the scale at which the kernels are well behaved."""
SAMPLE = 60_000
CLASSES, FRAMES_PER_CLASS = 128, 50
_ROWS_AT_ONCE = 4096


class Transform(Component):
    """Stacks each frame with its neighbours, projects it by LDA and MLLT, and scales it for the kernels."""

    context: Annotated[StrictInt, Field(ge=0, le=10)] = 0
    discriminants: Annotated[StrictInt, Field(ge=0, le=256)] = 0
    unit_frames: bool = False
    balance_speakers: bool = False
    seed: Rank = 0

    @property
    def reshapes(self) -> bool:
        """Whether it does more than scale the frames."""
        return bool(self.context or self.discriminants or self.unit_frames)

    def unread(self) -> set[str]:
        return set() if self.discriminants else {"seed"}

    def learner(self) -> Learner:
        """Return the learner of the arrays that `transformed` takes."""
        return Learner("transform", _fit, (self,), SAMPLE, 1, self.context)

    def width(self, width: int) -> int:
        """Return the width of a transformed frame, for frames of this width."""
        whole = width * (2 * self.context + 1)
        return min(whole, self.discriminants or whole)


def transformed_sample(
    sequences: Iterable[StoredFrames], shares: np.ndarray | float, seed: int, context: int, state: Arrays
) -> Block:
    """Draw training frames: transformed as `state` says, or else with `context` neighbours on either side."""
    block = sample_block(sequences, shares, seed, context or _context(state))
    return block._replace(frames=whole(_runs(block.frames, 0, state)))


def _context(state: Arrays) -> int:
    return int(state["context"][0]) if "context" in state else 0


def transformed(frames: np.ndarray, state: Arrays) -> np.ndarray:
    """A recording's frames, changed as `state` says. Without a transform in it, they stay as they are."""
    return whole(transformed_runs(frames, state))


def transformed_runs(frames: StoredFrames, state: Arrays) -> Iterator[np.ndarray]:
    """Yield the same in runs, so that a long recording is never held twice."""
    return _runs(frames, _context(state), state)


def whole(runs: Iterable[np.ndarray]) -> np.ndarray:
    """Join runs of frames. A single one is not copied."""
    first, *rest = runs
    return np.concatenate([first, *rest]) if rest else first


def _runs(frames: StoredFrames, context: int, state: Arrays) -> Iterator[np.ndarray]:
    """Each frame first gets so many neighbours on either side: none, if it holds its context already."""
    if "context" not in state:
        yield np.asarray(frames, np.float32)
        return
    centre, matrix = state["centre"], state.get("matrix")
    width = len(centre) // (2 * context + 1)
    # Most of the centre comes off before the product, in which it would cancel.
    middle = centre[context * width :][:width]
    rest = centre - np.tile(middle, 2 * context + 1)
    panels = None if matrix is None else pack(matrix.T, -rest @ matrix)
    for start in range(0, len(frames), _ROWS_AT_ONCE):
        count = min(_ROWS_AT_ONCE, len(frames) - start)
        places = np.arange(start - context, start + count + context)
        padded = as_rows(frames.take(places, axis=0, mode="clip"), width)
        padded -= middle
        if matrix is None:
            rows = (sliding_window_view(padded.ravel(), len(centre))[::width] - rest) * state["scale"]
        else:
            rows = _projected(padded, count, panels, matrix.shape[1])
        yield unit_length(rows) if state["unit"][0] else rows


@jit
def _projected(frames: np.ndarray, count: int, panels: np.ndarray, size: int) -> np.ndarray:
    """Return `size` values for each of `count` overlapping stacks of frames, without copying the stacks.

    The last panel goes first, since it spills into the next row.
    """
    out = np.empty(count * size + LANES, np.float32)
    for first in range(0, count, ROWS):
        for panel in range(len(panels) - 1, -1, -1):
            block = products(frames, first, count - 1, panels.shape[1] - 1, panels, panel, frames.shape[1])
            for row in range(ROWS):
                if first + row < count:
                    store(out, (first + row) * size + panel * LANES, block[row])
    return out[: count * size].reshape(count, size)


def _fit(blocks: Blocks, settings: Transform) -> Arrays:
    """Whatever else it does, each dimension comes out centred and with the same variance."""
    rows = blocks.draw(SAMPLE)
    standard = fit_standardisation(np.array_split(rows, -(-len(rows) // _ROWS_AT_ONCE)))
    state = {
        "context": np.array([settings.context]),
        "unit": np.array([settings.unit_frames]),
        "centre": standard["mean"],
    }
    if not settings.discriminants:
        return state | {"scale": standard["gain"] * np.float32(np.sqrt(PAPER_VARIANCE / rows.shape[1]))}
    rows = (rows - standard["mean"]) * standard["gain"]
    matrix = _discriminants(rows, settings)
    matrix *= np.sqrt(PAPER_VARIANCE / matrix.shape[1]) / np.maximum((rows @ matrix).std(0), 1e-6)
    return state | {"matrix": standard["gain"][:, None] * matrix}


def _discriminants(rows: np.ndarray, settings: Transform) -> np.ndarray:
    """LDA whose classes are the sounds that a mixture finds, so it needs no labels. Then MLLT."""
    from scipy.linalg import eigh

    steps, middle = rows.reshape(len(rows), 2 * settings.context + 1, -1), settings.context
    simple = np.hstack([steps[:, middle], steps[:, middle + 1] - steps[:, middle - 1]]) if middle else rows
    classes = min(CLASSES, -(-len(rows) // FRAMES_PER_CLASS))
    mixture = Mixture(components=classes, em_iterations=3, seed=settings.seed)
    posteriors = Gmm(fit_gmm(Blocks.of(Block(simple, np.zeros(0))), mixture)).posteriors(simple)
    counts = posteriors.sum(0, dtype=np.float64) + 1e-3
    means, weights = posteriors.T @ rows / counts[:, None], counts / counts.sum()
    total = (rows.T @ rows).astype(np.float64) / len(rows) + 1e-4 * np.eye(rows.shape[1])
    lda = eigh((means.T * weights) @ means, total)[1][:, ::-1][:, : settings.discriminants].astype(np.float32)

    reduced, covariances = rows @ lda, []
    for shares, mean, count in zip(np.ascontiguousarray(posteriors.T), means @ lda, counts, strict=True):
        members = np.flatnonzero(shares > 0.005)
        offsets = reduced[members] - mean.astype(np.float32)
        covariances.append((offsets.T * shares[members]) @ offsets / count + 0.01 * np.eye(len(mean)))
    return (lda @ _semi_tied(np.array(covariances), weights).T).astype(np.float32)


def _semi_tied(covariances: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The basis in which these covariances are most nearly diagonal (MLLT), improved one row at a time."""
    basis = np.eye(covariances.shape[1])
    for _ in range(8):
        variances = np.vecdot(basis @ covariances, basis)
        for row, pooled in enumerate(np.tensordot((weights[:, None] / variances).T, covariances, 1)):
            cofactors = np.linalg.inv(basis)[:, row]
            direction = np.linalg.solve(pooled, cofactors)
            basis[row] = direction / np.sqrt(direction @ cofactors)
    return basis
