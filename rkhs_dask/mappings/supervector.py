"""A first-order kernel mean map, whose soft local kernels are the components of a mixture."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from rkhs_dask.mappings.base import Mapping
from rkhs_dask.mappings.blocks import Block, Blocks, Learner
from rkhs_dask.mappings.gmm import Gmm, Mixture, fit_gmm, mixture_learner
from rkhs_dask.settings import Arrays, Positive, Share

Prepared = tuple[Gmm, np.ndarray, np.ndarray, np.ndarray]
"""The softened mixture, and for each component its centre, 1 / deviation and √share."""


class Supervector(Mixture, Mapping):
    """Per component: √share · Σ posterior · (frame − centre) / ((Σ posterior + relevance) · deviation).

    Before the factor √share, the length of each component's offset is raised to `offset_power`.
    The posteriors are softened, so shares and centres are the background's under those, not the mixture's.
    """

    vector_type: ClassVar[type[np.floating[Any]]] = np.float16
    relevance: Positive = 16.0
    posterior_scale: Positive = 0.4
    offset_power: Share = 1.0

    def size(self, width: int) -> int:
        return self.components * width

    def learner(self) -> Learner:
        return replace(mixture_learner(self), fit=_fit, args=(self.only(Mixture), self.posterior_scale))

    def prepare(self, state: Arrays) -> Prepared:
        counts, sums = np.split(state["soft_sums"], [1], axis=1)
        centres, weights = sums / np.maximum(counts, 1e-10), np.sqrt(counts / counts.sum())
        return Gmm(state, self.posterior_scale), centres, state["variances"] ** -0.5, weights

    def vectors(self, recordings: Iterable[Iterable[np.ndarray]], prepared: Prepared) -> np.ndarray:
        return np.array([self._summed(runs, prepared) for runs in recordings], self.vector_type)

    def _summed(self, runs: Iterable[np.ndarray], prepared: Prepared) -> np.ndarray:
        gmm, centres, gains, weights = prepared
        statistics: Any = sum(gmm.statistics(frames, 1)[0] for frames in runs)
        counts, sums = statistics[:, :1], statistics[:, 1:]
        offsets = (sums - counts * centres) / (counts + self.relevance) * gains
        # The constant keeps components that hold next to nothing from being blown up.
        lengths = np.sqrt(np.vecdot(offsets, offsets) + 1e-4)[:, None]
        return (offsets * (weights * lengths ** (self.offset_power - 1))).ravel().astype(np.float32)


def _fit(blocks: Blocks, mixture: Mixture, posterior_scale: float) -> Arrays:
    state = fit_gmm(blocks, mixture)
    return state | {"soft_sums": blocks.sum(_soft_statistics, state, posterior_scale)[0]}


def _soft_statistics(block: Block, state: Arrays, posterior_scale: float) -> tuple[np.ndarray, float]:
    return Gmm(state, posterior_scale).statistics(block.frames, 1)
