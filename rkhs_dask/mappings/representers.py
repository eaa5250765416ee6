"""The six ways to choose representers from the background."""

from collections.abc import Callable, Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, StrictInt

from rkhs_dask.errors import UserError
from rkhs_dask.mappings.blocks import Block, Blocks, Learner, grouped
from rkhs_dask.mappings.gmm import Mixture, fit_gmm
from rkhs_dask.mappings.kernels import Kernel, gram
from rkhs_dask.mappings.kmeans import FRAMES_PER_CENTRE, fit_kmeans
from rkhs_dask.mappings.svm_solver import solve
from rkhs_dask.settings import Arrays, Positive, Rank, Settings

SVM_FRAMES = 256
"""The frames on each side of the SVMs that the support-vector strategy trains."""


class Representers(Settings):
    """How many representers there are, and how they are chosen."""

    strategy: Literal["vq", "gmm", "support-vectors", "normal", "uniform", "bisector"] = "vq"
    representers: Annotated[StrictInt, Field(ge=1, le=16_384)] = 2048
    spread: Positive = 0.5
    seed: Rank = 0

    def unread(self) -> set[str]:
        return {"normal": set(), "bisector": {"spread", "seed"}}.get(self.strategy, {"spread"})


def representer_learner(settings: Representers, kernel: Kernel) -> Learner:
    """Return the learner of the representers. Only support vectors depend on the kernel."""
    count, settings, kernel = settings.representers, settings.only(Representers), kernel.only(Kernel)
    args = (settings, kernel) if settings.strategy == "support-vectors" else (settings,)
    from_frames = settings.strategy in ("vq", "gmm", "support-vectors")
    wanted = max(FRAMES_PER_CENTRE * count, 65_536) if from_frames else 65_536
    return Learner("representers", _fit, args, wanted, count if from_frames else 1)


def _fit(blocks: Blocks, settings: Representers, *kernel: Kernel) -> Arrays:
    return {"representers": STRATEGIES[settings.strategy](blocks, settings, *kernel).astype(np.float32)}


def _vq(blocks: Blocks, settings: Representers) -> np.ndarray:
    return fit_kmeans(blocks, settings.representers, settings.seed)


def _gmm_means(blocks: Blocks, settings: Representers) -> np.ndarray:
    mixture = Mixture(components=settings.representers, em_iterations=5, seed=settings.seed)
    return fit_gmm(blocks, mixture)["means"]


def _support_vectors(blocks: Blocks, settings: Representers, kernel: Kernel) -> np.ndarray:
    count = settings.representers
    universal = fit_kmeans(blocks, min(SVM_FRAMES, count), settings.seed)
    frames, multipliers = zip(*blocks.map(_strongest_frames, universal, kernel, count), strict=True)
    if sum(map(len, frames)) < count:
        raise UserError(
            f"the support-vector strategy found {sum(map(len, frames))} candidates for {count} representers; "
            f"it takes up to {SVM_FRAMES} frames from each background recording"
        )
    return _strongest(frames, multipliers, count)[0]


def _strongest_frames(
    block: Block, universal: np.ndarray, kernel: Kernel, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Train one SVM per sequence against the universal frames, and keep the largest multipliers."""
    frames = [block.frames[rows[:SVM_FRAMES]] for rows in grouped(block.owners)]
    multipliers = []
    for own in frames:
        both = np.concatenate([own, universal])
        kernels = gram(both, both, kernel)
        multipliers.append(solve(kernels / kernels.diagonal().mean(), len(own), 1e3, 1e-3)[0][: len(own)])
    return _strongest(frames, multipliers, count)


def _strongest(
    frames: Sequence[np.ndarray], multipliers: Sequence[np.ndarray], count: int
) -> tuple[np.ndarray, np.ndarray]:
    values = np.concatenate(multipliers)
    best = np.argsort(-values, kind="stable")[:count]
    return np.concatenate(frames)[best], values[best]


def _normal(blocks: Blocks, settings: Representers) -> np.ndarray:
    return np.random.default_rng(settings.seed).normal(0, settings.spread, _shape(blocks, settings))


def _uniform(blocks: Blocks, settings: Representers) -> np.ndarray:
    return np.random.default_rng(settings.seed).uniform(-0.5, 0.5, _shape(blocks, settings))


def _bisector(blocks: Blocks, settings: Representers) -> np.ndarray:
    return np.linspace(-0.5, 0.5, settings.representers)[:, None] * np.ones(_shape(blocks, settings))


def _shape(blocks: Blocks, settings: Representers) -> tuple[int, int]:
    return settings.representers, blocks.draw(1).shape[1]


STRATEGIES: dict[str, Callable[..., np.ndarray]] = {
    "vq": _vq,
    "gmm": _gmm_means,
    "support-vectors": _support_vectors,
    "normal": _normal,
    "uniform": _uniform,
    "bisector": _bisector,
}
