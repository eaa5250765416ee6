"""A diagonal Gaussian mixture: posteriors, statistics that add up, and EM over `Blocks`."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field, StrictInt

from rkhs_dask.compiled.jit import jit
from rkhs_dask.compiled.panels import NEVER, aligned, as_rows, pack
from rkhs_dask.compiled.simd import (
    LANES,
    ROWS,
    exp2,
    lane_max,
    lane_sum,
    load,
    maximum,
    products,
    splat,
    store,
)
from rkhs_dask.mappings.blocks import Block, Blocks, Learner
from rkhs_dask.mappings.kernels import LOG2_E
from rkhs_dask.mappings.kmeans import add_by_label, fit_kmeans, nearest
from rkhs_dask.settings import Arrays, Count, Rank, Settings

TILE, STRIP = 1200, 60
"""The frames whose statistics are summed in float32, and those whose densities stay in the cache."""
VARIANCE_FLOOR = 1e-3
"""As a share of each dimension's variance over all frames."""


class Mixture(Settings):
    """The size of a Gaussian mixture, and how long it is trained."""

    components: Annotated[StrictInt, Field(ge=1, le=8192)] = 512
    em_iterations: Annotated[StrictInt, Field(ge=0, le=1000)] = 10
    frames_per_component: Count = 1000
    seed: Rank = 0


class Gmm:
    """A diagonal Gaussian mixture, from the arrays `weights` (C), `means` and `variances` (C, d)."""

    def __init__(self, state: Arrays, sharpness: float = 1.0) -> None:
        """`sharpness` multiplies the log-likelihoods; below 1 it softens the posteriors."""
        self.weights, self.means, self.variances = state["weights"], state["means"], state["variances"]
        self.count, self.width = self.means.shape
        constant = np.log(2 * np.pi * self.variances) + self.means**2 / self.variances
        weights, scale = np.hstack([self.means, np.full_like(self.means, -0.5)]), sharpness * LOG2_E
        bias = np.log(self.weights) - constant.sum(1) / 2
        self._terms = pack(scale * weights / np.tile(self.variances, 2), scale * bias, NEVER)

    def tiles(self, frames: np.ndarray) -> Iterator[np.ndarray]:
        """Yield, for a few frames at a time, (frames, components): log2 of weight times density."""
        frames = as_rows(frames, self.width)
        for start in range(0, len(frames), 4 * STRIP):
            powers = _powers(frames[start : start + 4 * STRIP])
            _log_densities(powers, self._terms, logs := aligned((len(self._terms), len(powers) + 1, LANES)))
            yield logs[:, :-1].transpose(1, 0, 2).reshape(len(powers), -1)[:, : self.count]

    def posteriors(self, frames: np.ndarray) -> np.ndarray:
        """Return (frames, components): each component's share of each frame."""
        shares = (np.exp2((logs - logs.max(1, keepdims=True)).clip(-100)) for logs in self.tiles(frames))
        return np.concatenate([own / own.sum(1, keepdims=True) for own in shares])

    def statistics(self, frames: np.ndarray, order: int) -> tuple[np.ndarray, float]:
        """Posterior-weighted sums of (1, x) or (1, x, x²), one row a component; and the log-likelihood."""
        frames, panels = as_rows(frames, self.width), len(self._terms)
        sums, likelihood = np.zeros((1 + order * self.width, panels * LANES)), 0.0
        scratch = aligned((panels * (STRIP + 1) * LANES,))
        for start in range(0, len(frames), TILE):
            likelihood += _add_statistics(
                frames[start : start + TILE], self._terms, scratch, own := aligned(sums.shape)
            )
            sums += own
        return sums.T[: self.count], likelihood / LOG2_E


def mixture_learner(settings: Mixture) -> Learner:
    """Return the learner of a mixture's weights, means and variances."""
    count = settings.components
    return Learner("gmm", fit_gmm, (settings.only(Mixture),), count * settings.frames_per_component, count)


def fit_gmm(blocks: Blocks, settings: Mixture) -> Arrays:
    """Train a mixture by EM, starting from the clusters of k-means."""
    (sums,) = blocks.sum(_cluster_statistics, fit_kmeans(blocks, settings.components, settings.seed))
    return run_em(blocks, _maximise(sums), settings.em_iterations)


def run_em(blocks: Blocks, state: Arrays, iterations: int) -> Arrays:
    """Return the mixture after so many iterations of expectation-maximisation."""
    for _ in range(iterations):
        state = _maximise(blocks.sum(_expect, state)[0])
    return state


def _expect(block: Block, state: Arrays) -> tuple[np.ndarray, float]:
    return Gmm(state).statistics(block.frames, 2)


def _cluster_statistics(block: Block, centres: np.ndarray) -> tuple[np.ndarray]:
    labels = nearest(block.frames, centres)[0]
    sums = np.zeros((len(centres), 2 * centres.shape[1]))
    for start in range(0, len(labels), 4096):
        add_by_label(_powers(block.frames[start : start + 4096]), labels[start : start + 4096], sums)
    return (np.c_[np.bincount(labels, minlength=len(centres)), sums],)


def _maximise(sums: np.ndarray) -> Arrays:
    """A component that holds next to nothing falls back on the mean and variance of all frames."""
    overall = sums.sum(0) / sums[:, 0].sum()
    sums = sums + 1e-8 * overall
    means, squares = np.split(sums[:, 1:] / sums[:, :1], 2, axis=1)
    overall_mean, overall_square = np.split(overall[1:], 2)
    floor = np.maximum(VARIANCE_FLOOR * (overall_square - overall_mean**2), 1e-10)
    variances = np.maximum(squares - means**2, floor)
    return {"weights": sums[:, 0] / sums[:, 0].sum(), "means": means, "variances": variances}


@jit
def _powers(frames: np.ndarray) -> np.ndarray:
    """The rows (x, x²)."""
    count, width = frames.shape
    powers = np.empty((count, 2, width), np.float32)
    for t in range(count):
        for j in range(width):
            powers[t, 0, j], powers[t, 1, j] = frames[t, j], frames[t, j] * frames[t, j]
    return powers.reshape(count, 2 * width)


@jit
def _log_densities(powers: np.ndarray, terms: np.ndarray, logs: np.ndarray) -> None:
    """Fill `logs`, which is (panels, frames + 1, LANES). Its last rows are the zero bias of `products`."""
    count, width = powers.shape
    for panel in range(len(terms)):
        for first in range(0, count, ROWS):
            block = products(powers, first, count - 1, width, terms, panel)
            for row in range(ROWS):
                store(logs, (panel * (count + 1) + min(first + row, count)) * LANES, block[row])
        store(logs, (panel * (count + 1) + count) * LANES, splat(0.0))


@jit
def _add_statistics(frames: np.ndarray, terms: np.ndarray, scratch: np.ndarray, sums: np.ndarray) -> float:
    """Add to (columns, components) `sums`, and return the sum of the frames' log2 likelihoods."""
    panels, columns, likelihood = len(terms), len(sums), 0.0
    for start in range(0, len(frames), STRIP):
        powers = _powers(frames[start : start + STRIP])
        count, step = len(powers), (len(powers) + 1) * LANES
        shares = scratch[: panels * step].reshape(panels, count + 1, LANES)
        _log_densities(powers, terms, shares)
        peaks, weighted = np.empty(count, np.float32), np.empty((columns, count), np.float32)
        for t in range(count):
            top = splat(-np.inf)
            for panel in range(panels):
                top = maximum(top, load(shares, panel * step + t * LANES))
            peaks[t] = lane_max(top)
        for t in range(count):
            total = splat(0.0)
            for panel in range(panels):
                share = exp2(load(shares, panel * step + t * LANES) - splat(peaks[t]))
                store(shares, panel * step + t * LANES, share)
                total = total + share
            weighted[0, t] = lane_sum(total)
        for t in range(count):  # dividing the powers by the total is less work than dividing the shares
            likelihood += peaks[t] + np.log2(weighted[0, t])
            weighted[0, t] = scale = np.float32(1) / weighted[0, t]
            for j in range(columns - 1):
                weighted[j + 1, t] = powers[t, j] * scale
        for panel in range(panels):
            for first in range(0, columns, ROWS):
                block = products(weighted, first, columns - 1, count, shares, panel)
                for row in range(ROWS):
                    if first + row < columns:
                        at = ((first + row) * panels + panel) * LANES
                        store(sums, at, load(sums, at) + block[row])
    return likelihood
