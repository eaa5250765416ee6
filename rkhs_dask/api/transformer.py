"""The sequence kernel as a scikit-learn transformer, for sequences of any kind."""

import warnings
from collections.abc import Iterable
from functools import cached_property
from operator import index
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from rkhs_dask.config.system_spec import SystemSpec
from rkhs_dask.inference.system import System, learn_mapping
from rkhs_dask.mappings.projection import fit_standardisation


class SequenceKernelMap(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Maps each sequence A to Φ(A) = K_C⁻¹ φ̄_C(A), so that linear models work on sequences of any length.

    φ̄_C(A) is the mean over A's frames of the kernel between the frame and each representer in C, and
    K_C is the kernel among the representers (Louradour and Daoudi, 2005). The order of frames is
    ignored: append differences between frames where it matters.

    `X` is a list of arrays of shape (frames, dimensions), or one array (sequences, frames, dimensions).

    Parameters
    ----------
    n_representers : int
        M, the length of the output. It is lowered, with a warning, if there are fewer frames.
    kernel : {"rbf", "polynomial"}
        exp(-gamma |x - y|²), or the paper's (1 + <x, y>)^degree. The polynomial suits bounded frames
        only: a high degree lets a few extreme frames outweigh all others.
    degree : int
    gamma : float
    strategy : {"vq", "gmm", "support-vectors", "normal", "uniform", "bisector"}
        How representers are chosen; "vq" is k-means.
    scale : bool
        Centre each dimension and bring it to the scale at which K_C is well conditioned. Turn it off
        only for frames that lie within about ±½.
    standardize : bool
        Give each output zero mean and unit variance over the training sequences.
    random_state : int, RandomState or None

    Attributes
    ----------
    representers_ : ndarray of shape (M, dimensions), on the scale of the scaled frames
    n_features_in_ : int, the dimensions of a frame
    """

    def __init__(
        self,
        n_representers: int = 256,
        *,
        kernel: str = "rbf",
        degree: int = 7,
        gamma: float = 1.0,
        strategy: str = "vq",
        scale: bool = True,
        standardize: bool = True,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_representers = n_representers
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.strategy = strategy
        self.scale = scale
        self.standardize = standardize
        self.random_state = random_state

    def fit(self, X: Iterable[ArrayLike], y: object = None) -> Self:
        """Choose the representers, and learn the scales."""
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Iterable[ArrayLike], y: object = None) -> np.ndarray:
        """Fit, and return (sequences, M) for the same sequences."""
        sequences = _checked(X)
        self.n_features_in_, total = sequences[0].shape[1], sum(map(len, sequences))
        settings = {
            "extractor": "precomputed",
            "input_width": self.n_features_in_,
            "input_bounded": not self.scale,
            "kernel": self.kernel,
            "degree": index(self.degree),
            "gamma": float(self.gamma),
            "strategy": self.strategy,
            "representers": index(self.n_representers),
            "seed": int(check_random_state(self.random_state).randint(2**31)),
        }
        if (learner := SystemSpec.of({"": settings}).parts[""].learner) and total < learner.needed:
            message = f"n_representers={self.n_representers} exceeds the {total} frames; using {total}"
            warnings.warn(message, stacklevel=2)
            settings["representers"] = total
        self._design, self._n_features_out = SystemSpec.of({"": settings}), settings["representers"]
        self._origin = sequences[0][0].astype(np.float64) if self.scale else np.zeros(self.n_features_in_)
        sequences = self._single_precision(sequences)

        scales = {"mean": np.zeros(1, np.float32), "gain": np.ones(1, np.float32)}
        self._groups = {"0/mapping": learn_mapping(self._design.parts[""], sequences), "0/projection": scales}
        self.representers_ = self._groups["0/mapping"]["representers"]
        self.__dict__.pop("_system", None)
        vectors = self._embed(sequences)
        if self.standardize:
            scales |= fit_standardisation([vectors])
        return self._design.parts[""].projection.apply(vectors, scales).astype(np.float64)

    def transform(self, X: Iterable[ArrayLike]) -> np.ndarray:
        """Return (sequences, M)."""
        check_is_fitted(self, "representers_")
        return self._embed(self._single_precision(_checked(X, self.n_features_in_))).astype(np.float64)

    def _single_precision(self, sequences: list[np.ndarray]) -> list[np.ndarray]:
        """A large offset comes off first, or float32 would round the signal away."""
        return [
            np.subtract(frames, self._origin, out=np.empty(frames.shape, np.float32)) for frames in sequences
        ]

    @cached_property
    def _system(self) -> System:
        return System(self._design, self._groups.__getitem__, {})

    def _embed(self, sequences: list[np.ndarray]) -> np.ndarray:
        vectors = np.array(self._system.embed([[frames] for frames in sequences]))
        if not np.isfinite(vectors).all():
            raise ValueError(
                "the kernel overflowed: use scale=True or a lower degree, or remove extreme values"
            )
        return vectors

    def __getstate__(self) -> dict[str, Any]:
        """The system is laid out for this processor, and is quick to build again."""
        return {name: value for name, value in super().__getstate__().items() if name != "_system"}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags


def _checked(X: Iterable[ArrayLike], width: int | None = None) -> list[np.ndarray]:
    sequences = [np.asarray(frames) for frames in X]
    if not sequences:
        raise ValueError("X holds no sequences")
    for number, frames in enumerate(sequences):
        if frames.ndim != 2 or frames.size == 0 or frames.dtype.kind not in "biuf":
            raise ValueError(
                f"sequence {number} is {frames.dtype} of shape {frames.shape}; expected numbers of shape "
                "(frames, dimensions), so use x[:, None] for a univariate series"
            )
        if frames.shape[1] != (width := width or frames.shape[1]):
            raise ValueError(f"sequence {number} has {frames.shape[1]} dimensions, and {width} are expected")
        if not np.isfinite(frames).all():
            raise ValueError(f"sequence {number} holds NaN or infinity")
    return sequences
