"""A small neural network that distinguishes speech from other sounds, by statistics of its partials.

`benchmarks/calibration/fit.py` writes its weights.
"""

from functools import cache
from pathlib import Path

import numpy as np

from rkhs_dask.vad.partials import Partials

WEIGHTS_PATH = Path(__file__).with_suffix(".npz")
AUDIBLE_ENERGY = 0.01
"""A frame is audible from this share of the 90th percentile of a segment's frame energies."""
NON_SPEECH_LOG_ODDS = (-4.5, 3.5)
"""The log odds of speech at which `quality.NON_SPEECH` is 1 and 0. Their mean lies between the median of
other sounds that pass the voice detector (−4.5) and that of speech under loud hiss (2.5)."""
MAX_RATED_FRAMES = 250
"""8 s. More frames change the log odds little."""


def rate_non_speech(partials: Partials, voice_mask: np.ndarray) -> float:
    """Return `quality.NON_SPEECH` for the frames of `partials` that `voice_mask` (frames,) selects."""
    indices = np.flatnonzero(voice_mask)
    if len(indices) < 2:
        return 0.0
    indices = indices[max(0, len(indices) - MAX_RATED_FRAMES) // 2 :][:MAX_RATED_FRAMES]
    features = compute_features(Partials(*(values[..., indices] for values in partials)))
    return float(np.interp(compute_speech_log_odds(features), NON_SPEECH_LOG_ODDS, (1, 0)))


def compute_features(partials: Partials) -> np.ndarray:
    """Return the (features,) statistics of a segment of at least two frames. They ignore its level."""
    energy = partials.bands.sum(0, dtype=np.float64) + 1e-30
    peak = np.sort(energy)[int(0.9 * len(energy))]
    audible, levels = energy > AUDIBLE_ENERGY * peak, np.log10(energy / peak + 1e-4)
    voiced = audible & (partials.voicing > 0.15)
    steadiness, log_pitch = partials.steadiness, np.log(partials.pitch.clip(50))
    shapes = np.log10(partials.bands / energy + 1e-5)
    frame_features = [
        *(steadiness > threshold for threshold in (0.3, 0.9)),
        *(partials.formant > decibels for decibels in (2, 15)),
        partials.purity,
        partials.purity > 0.95,
        partials.voicing,
        voiced,
        np.log1p(partials.harmonics),
        partials.in_tune,
        *shapes,
    ]
    steps, level_steps = np.abs(np.diff(log_pitch)), np.diff(levels)
    audible_pairs, voiced_pairs = audible[1:] & audible[:-1], voiced[1:] & voiced[:-1]
    pair_features = [
        *(
            voiced_pairs & (low <= steps) & (steps < high)
            for low, high in ((0, 0.005), (0.005, 0.07), (0.2, 9))
        ),
        voiced_pairs & (steps < 0.07) & (steadiness[1:] < 0.3),
        np.abs(np.diff(steadiness)),
        np.abs(level_steps),
        level_steps > 0,
        *np.abs(np.diff(shapes)),
    ]
    return np.concatenate(
        [
            _compute_means(frame_features, audible),
            _compute_means(pair_features, audible_pairs),
            _compute_means([log_pitch - 5, partials.pitch > 420, partials.in_tune], voiced),
            shapes[:, audible].std(1),
            [log_pitch[voiced].std() if voiced.any() else 0, levels.std(), levels[audible].std()],
            [audible.mean(), np.log(audible.sum())],
        ]
    )


def _compute_means(rows: list[np.ndarray], mask: np.ndarray) -> np.ndarray:
    return np.array(rows, np.float64) @ mask / max(mask.sum(), 1)


def compute_speech_log_odds(features: np.ndarray) -> np.ndarray:
    """Return the (segments,) log odds of speech, for (segments, features) rows of `compute_features`."""
    return compute_log_odds(features, WEIGHTS_PATH)


def compute_log_odds(features: np.ndarray, weights_path: Path) -> np.ndarray:
    """Apply the network with one hidden layer that `weights_path` holds to the rows of `features`."""
    hidden_weights, hidden_biases, output_weights, output_bias = _load_weights(weights_path)
    return np.maximum(features @ hidden_weights + hidden_biases, 0) @ output_weights + output_bias


@cache
def _load_weights(path: Path) -> list[np.ndarray]:
    with np.load(path) as file:
        return list(file.values())
