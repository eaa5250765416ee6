"""The frame-level SVM baseline: a kernel SVM on frames, scored by its mean output."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, StrictInt

from rkhs_dask.backends.base import BackEnd, Items
from rkhs_dask.mappings.blocks import Learner
from rkhs_dask.mappings.kernels import Kernel, KernelMean, gram
from rkhs_dask.mappings.representers import Representers, representer_learner
from rkhs_dask.mappings.svm_solver import solve
from rkhs_dask.mappings.transform import transformed
from rkhs_dask.settings import Arrays, Positive


class FrameSvm(Kernel, Representers, BackEnd):
    """An SVM of up to `model_frames` evenly spaced frames of a speaker against the background's representers.

    A model's row holds those frames, their multipliers, the representers' multipliers and the bias.
    """

    takes_frames: ClassVar[bool] = True
    dense_from: ClassVar[float] = 0.7
    svm_c: Positive = 100.0
    model_frames: Annotated[StrictInt, Field(ge=1, le=8192)] = 1024

    def unread(self) -> set[str]:
        return Kernel.unread(self) | Representers.unread(self)

    def learner(self) -> Learner:
        return representer_learner(self, self)

    def enrol(
        self, state: Arrays, models: Sequence[Items], speakers: Sequence[int] | None = None
    ) -> np.ndarray:
        background = state["representers"]
        rows = np.zeros((len(models), self.model_frames * (background.shape[1] + 1) + len(background) + 1))
        for recordings, row in zip(models, rows, strict=True):
            ordered = sorted(recordings, key=np.ndarray.tobytes)  # their order must not pick the frames
            frames = np.concatenate([transformed(frames, state) for frames in ordered])
            count = min(self.model_frames, len(frames))
            frames = frames[np.arange(count) * len(frames) // count]
            both = np.concatenate([frames, background])
            kernels = gram(both, both, self)
            scale = kernels.diagonal().mean()
            multipliers, row[-1] = solve(kernels / scale, count, self.svm_c, 1e-6)
            slots, own, others = self._split(row, background.shape[1])
            slots[:count], own[:count], others[:] = frames, *np.split(multipliers / scale, [count])
        return rows

    def score(self, state: Arrays, models: np.ndarray, tests: Items) -> np.ndarray:
        tests = [transformed(frames, state) for frames in tests]
        background = np.array(list(map(KernelMean(state["representers"], self), tests)))
        scores = np.empty((len(models), len(tests)))
        for row, out in zip(models, scores, strict=True):
            slots, own, others = self._split(row, state["representers"].shape[1])
            means = np.array(list(map(KernelMean(slots[own != 0], self), tests)))
            out[:] = means @ own[own != 0] + background @ others + row[-1]
        return scores

    def _split(self, row: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        slots, own, others = np.split(row[:-1], [self.model_frames * width, self.model_frames * (width + 1)])
        return slots.reshape(self.model_frames, width), own, others
