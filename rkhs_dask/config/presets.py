"""Presets: named changes to the default settings, which are the paper's system.

A preset is a function of the corpus's traits, so that it can fit itself to wideband audio or to a
small background. Settings in the config override what it returns.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

FEWEST_FOR_PLDA = 10
"""Background recordings. With fewer, a plain cosine does as well."""
LARGEST_EMBEDDING = 1024
"""Longer vectors are taken for supervectors, which `whitened` suits better than PLDA."""


@dataclass(frozen=True)
class Traits:
    """What a preset knows of the corpus."""

    sample_rate: int = 8000
    """The rate that nearly all of the audio reaches."""
    background_recordings: int = 1000
    background_speakers: int = 200
    """A recording without a speaker counts as one."""
    labelled: bool = True
    """Whether the background names its speakers."""
    median_seconds: float = 20.0
    """Of the background's recordings."""
    audio: bool = True
    """Whether the recordings are audio, and not only precomputed frames."""
    width: int | None = None
    """The size of precomputed frames, if there are any."""
    embeddings: bool = False
    """Whether each recording is one precomputed vector."""

    @property
    def short_embeddings(self) -> bool:
        """Whether the corpus is nothing but embeddings, of a network's usual size."""
        return self.embeddings and not self.audio and (self.width or 0) <= LARGEST_EMBEDDING


def _strong(traits: Traits, settings: dict[str, Any], parts: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The front end and back end that `default` and `rkhs-plus` share, fitted to the corpus."""
    shared: dict[str, Any] = {
        "window_ms": 20,
        "filters": 40,
        "low_hz": 50,
        "high_hz": 3950,
        "exact_filters": True,
        "energy": True,
        "deltas": 0,
        "speech_threshold": 0.15,
        "normalise": "mean",
        "frame_bits": 8,
        "context": 3 if traits.audio or (traits.width or 0) <= 100 else 0,
        "discriminants": 40,
        "balance_speakers": True,
        "length_norm": True,
        "scorer": "whitened",
        "match_gender": False,
        "norm": "as",
        "cohort_top": 300,
        "leave_out": 1,
        "degraded": 480 if traits.audio else 0,
    } | settings
    if traits.background_recordings - traits.background_speakers < 50:  # too few show how one voice varies
        copies = min(4, 1000 // max(1, traits.background_recordings)) if traits.audio else 0
        shared |= {
            "total_ridge": 1,
            "augment": copies,
            "leave_out": 1 if traits.labelled else 12 * (1 + copies),
        }
    if not traits.audio:
        return shared
    if traits.sample_rate >= 16_000:
        shared |= {"sample_rate": 16_000, "filters": 52, "high_hz": 7600}
        for part in parts.values():
            part |= {key: round(1.3 * part[key]) for key in ("cepstra", "discriminants")}
    if traits.median_seconds < 6:  # the mean of so little speech is more its content than its channel
        for part in parts.values():
            part["mean_share"] = 0
    return shared | {"parts": parts}


def _neural(traits: Traits) -> dict[str, Any]:
    """Embeddings as they are, from a network or from outside, under PLDA where there is a background."""
    return {
        "extractor": "network",
        "mapping": "mean",
        "centre": False,
        "standardise": False,
        "scorer": "plda" if traits.background_recordings >= FEWEST_FOR_PLDA else "cosine",
        "match_gender": False,
    }


def _default(traits: Traits) -> dict[str, Any]:
    if traits.short_embeddings:
        return _neural(traits)
    settings: dict[str, Any] = {
        "mapping": "mean" if traits.embeddings and not traits.audio else "supervector",
        "components": 256,
        "frames_per_component": 250,
        "posterior_scale": 0.35,
        "relevance": 2,
        "offset_power": 0.3,
        "standardise": False,
    }
    if traits.background_recordings * traits.median_seconds < 120:
        settings["components"] = 32
    half = {"components": settings["components"] // 2, "frames_per_component": 500}
    parts: dict[str, dict[str, Any]] = {
        "spectrum": {"cepstra": 16, "discriminants": 40, "mean_share": 0.5},
        "envelope": {"cepstra": 12, "discriminants": 36} | half,
        "pitch": {
            "cepstra": 4,
            "discriminants": 20,
            "mean_share": 0.5,
            "pitch": True,
            "posterior_scale": 0.5,
        }
        | half,
    }
    return _strong(traits, settings, parts)


def _rkhs_plus(traits: Traits) -> dict[str, Any]:
    parts: dict[str, dict[str, Any]] = {
        "spectrum": {"cepstra": 16, "discriminants": 40},
        "pitch": {"cepstra": 12, "discriminants": 32, "pitch": True},
    }
    return _strong(traits, {"unit_frames": True}, parts)


PRESETS: dict[str, Callable[[Traits], dict[str, Any]]] = {
    "default": _default,
    "neural": _neural,
    "rkhs": lambda _: {},
    "rkhs-plus": _rkhs_plus,
    "glds": lambda _: {"mapping": "glds", "standardise": False},
    "gmm-ubm": lambda _: {"scorer": "gmm-ubm", "cohort": 200},
    "frame-svm": lambda _: {
        "scorer": "frame-svm",
        "representers": 1024,
        "degree": 3,
        "svm_c": 1,
        "cohort": 100,
    },
}
