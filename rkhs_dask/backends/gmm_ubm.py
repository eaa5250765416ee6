"""The GMM-UBM baseline: MAP-adapted means, scored on each frame's best components of the UBM."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from rkhs_dask.backends.base import BackEnd, Items
from rkhs_dask.compiled.jit import jit
from rkhs_dask.compiled.panels import aligned, as_rows, pack
from rkhs_dask.compiled.simd import LANES, exp2, load, maximum, splat, store
from rkhs_dask.mappings.blocks import Learner
from rkhs_dask.mappings.gmm import Gmm, Mixture, mixture_learner
from rkhs_dask.mappings.kernels import LOG2_E
from rkhs_dask.mappings.transform import transformed
from rkhs_dask.settings import Arrays, Count, Positive


class GmmUbm(Mixture, BackEnd):
    """A speaker model is the MAP shift of each mean. The score is the mean log-likelihood ratio per frame."""

    takes_frames: ClassVar[bool] = True
    relevance: Positive = 16.0
    top_components: Count = 10

    def learner(self) -> Learner:
        return mixture_learner(self)

    def enrol(
        self, state: Arrays, models: Sequence[Items], speakers: Sequence[int] | None = None
    ) -> np.ndarray:
        ubm, shifts = Gmm(state), []
        for recordings in models:
            statistics = [ubm.statistics(transformed(frames, state), 1)[0] for frames in recordings]
            counts, sums = np.split(np.sum(statistics, axis=0), [1], axis=1)
            shifts.append(((sums - counts * ubm.means) / (counts + self.relevance)).ravel())
        return np.array(shifts)

    def score(self, state: Arrays, models: np.ndarray, tests: Items) -> np.ndarray:
        ubm = Gmm(state)
        # Shifting a mean adds an affine function of the frame to its component's log-likelihood.
        shifts, top = models.reshape(len(models), *ubm.means.shape), min(self.top_components, ubm.count)
        slopes = LOG2_E * shifts / ubm.variances
        panels = pack(slopes, -np.vecdot(slopes, ubm.means + shifts / 2))
        scores, scratch = np.zeros((len(tests), len(panels) * LANES)), aligned((top + 1, LANES))
        for test, total in zip(tests, scores, strict=True):
            frames = as_rows(transformed(test, state), ubm.width)
            best = [_best_components(np.ascontiguousarray(values), top) for values in ubm.tiles(frames)]
            components, shares = map(np.concatenate, zip(*best, strict=True))
            _add_ratios(frames, components, shares, panels, scratch, total)
            total /= LOG2_E * len(frames)
        return scores.T[: len(models)]


@jit
def _best_components(values: np.ndarray, top: int) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's `top` components, and log2 of their shares among themselves."""
    components = np.zeros((len(values), top), np.int32)
    shares = np.empty((len(values), top), np.float32)
    for t in range(len(values)):
        best = shares[t]
        for place in range(top):
            best[place] = -np.inf
        for component in range(values.shape[1]):
            value, place = values[t, component], top - 1
            if value > best[place]:
                while place > 0 and best[place - 1] < value:
                    best[place], components[t, place] = best[place - 1], components[t, place - 1]
                    place -= 1
                best[place], components[t, place] = value, component
        peak, total = best[0], np.float32(0)
        for place in range(top):
            total += np.exp2(best[place] - peak)
        for place in range(top):
            best[place] = best[place] - peak - np.log2(total)
    return components, shares


@jit
def _add_ratios(
    frames: np.ndarray,
    components: np.ndarray,
    shares: np.ndarray,
    panels: np.ndarray,
    scratch: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add each frame's log2 likelihood ratio to `totals`, with one model in each lane."""
    (count, width), top = frames.shape, components.shape[1]
    run = max(1, int(120 / np.log2(top + 1)))  # so many sums of `top` shares multiply without overflow
    for panel in range(len(panels)):
        for start in range(0, count, run):
            peaks, product = splat(0.0), splat(1.0)
            for t in range(start, min(start + run, count)):
                peak, mass = splat(-np.inf), splat(0.0)
                for k in range(top):
                    at = (panel * panels.shape[1] + components[t, k]) * (width + 1) * LANES
                    value = load(panels, at + width * LANES) + splat(shares[t, k])
                    for j in range(width):
                        value = value + splat(frames[t, j]) * load(panels, at + j * LANES)
                    store(scratch, k * LANES, value)
                    peak = maximum(peak, value)
                for k in range(top):
                    mass = mass + exp2(load(scratch, k * LANES) - peak)
                peaks, product = peaks + peak, product * mass
            store(scratch, 0, peaks)
            store(scratch, LANES, product)
            for lane in range(LANES):
                totals[panel * LANES + lane] += scratch[0, lane] + np.log2(np.float64(scratch[1, lane]))
