"""Fit the parameters that come with the package, and overwrite their files.

    python -m benchmarks.calibration.fit SHARED PACKAGES [--steps speech,non-speech,calibration]

SHARED holds `speech/`, `an4/`, `conversations/` and `network/campplus.onnx`. For PACKAGES, see
`sound_packages.py`. Each step builds on those before it. None reads the held-out speakers of `corpora.py`.
"""

import argparse
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import soxr
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from benchmarks.calibration import channels
from benchmarks.calibration.conditions import (
    embed_clip,
    embed_conditions,
    load_word_speakers,
    plan_training_conditions,
)
from benchmarks.calibration.corpora import RATE, load_corpora
from benchmarks.calibration.examples import generate_non_speech, generate_speech
from benchmarks.calibration.fit_parameters import fit_parameters
from benchmarks.calibration.sound_packages import load_effects, load_music
from rkhs_dask.calibration import builtin
from rkhs_dask.corpus.synthetic import utterances
from rkhs_dask.extractors import campplus
from rkhs_dask.inference.network_recognizer import load_network_recognizer
from rkhs_dask.networks.runtime import Runtime
from rkhs_dask.vad import speech_classifier
from rkhs_dask.vad.partials import Partials, get_partials_spectrum
from rkhs_dask.vector_math import unit_length

CLASSIFIER_EXAMPLES, CROPS_PER_EXAMPLE, HIDDEN_UNITS = 6000, 2, 32
DIRECTION_EXAMPLES, SYNTHETIC_EXAMPLES = 2000, 300


def crop_segment(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a random 0.5 to 2.2 s of a clip's partials that is not all pause."""
    energy = Partials.from_rows(rows).bands.sum(0)
    for _ in range(10):
        length = rng.integers(15, 70)
        segment = slice(start := rng.integers(max(1, len(energy) - length)), start + length)
        if np.quantile(energy[segment], 0.9) > 0.03 * np.quantile(energy, 0.95):
            return rows[:, segment]
    return rows


def fit_speech_classifier(shared: Path, packages: Path) -> None:
    rng, features = np.random.default_rng(0), []
    for clips in (
        generate_non_speech(packages, False, CLASSIFIER_EXAMPLES),
        generate_speech(shared, packages, False, CLASSIFIER_EXAMPLES),
    ):
        for rows in map(get_partials_spectrum(RATE).analyse, clips):
            segments = [rows, *(crop_segment(rows, rng) for _ in range(CROPS_PER_EXAMPLE))]
            features += [
                speech_classifier.compute_features(Partials.from_rows(segment)) for segment in segments
            ]
    mean, deviation = np.mean(features, 0), np.std(features, 0)
    model = MLPClassifier(hidden_layer_sizes=(HIDDEN_UNITS,), alpha=0.1, max_iter=60, random_state=0)
    model.fit((features - mean) / deviation, np.repeat([0, 1], len(features) // 2))
    save_classifier(model, mean, deviation, speech_classifier.WEIGHTS_PATH)


def save_classifier(model: MLPClassifier, mean: np.ndarray, deviation: np.ndarray, path: Path) -> None:
    """Write the weights for `compute_log_odds`. `model` was fitted to `(features - mean) / deviation`."""
    (hidden, output), (hidden_biases, output_bias) = model.coefs_, model.intercepts_
    weights = (
        hidden / deviation[:, None],
        hidden_biases - (mean / deviation) @ hidden,
        output[:, 0],
        output_bias[0],
    )
    np.savez(path, *map(np.float32, weights))


def fit_non_speech_directions(shared: Path, packages: Path) -> None:
    """Learn from the sounds that pass the voice activity detector, with this check itself turned off."""
    network = shared / "network/campplus.onnx"
    signature = campplus.compute_signature(Runtime(network.read_bytes()))

    def save_parameters(directions: np.ndarray) -> None:
        np.savez(
            campplus.PARAMETERS_PATH, signature=signature, non_speech_directions=directions.astype(np.float32)
        )
        campplus.load_parameters.cache_clear()

    def embed_clips(clips: Iterable[np.ndarray]) -> np.ndarray:
        embeddings = np.array([embed_clip(recognizer, clip)[0] for clip in clips])
        return unit_length(embeddings[embeddings.any(1)])

    def fit_direction(voices: np.ndarray, sounds: np.ndarray, has_offset: bool) -> np.ndarray:
        model = LogisticRegression(alpha=0.01, class_weight="balanced", fit_intercept=has_offset)
        return model.fit(np.vstack([voices, sounds]), np.repeat([0, 1], [len(voices), len(sounds)])).coef_[0]

    save_parameters(np.zeros((len(campplus.NON_SPEECH_COSINES), len(signature))))
    recognizer = load_network_recognizer(network)
    speech = embed_clips(generate_speech(shared, packages, False, DIRECTION_EXAMPLES))
    sounds = embed_clips(generate_non_speech(packages, False, 2 * DIRECTION_EXAMPLES))
    narrowband = (soxr.resample(clip, 8000, RATE) for clip in utterances(SYNTHETIC_EXAMPLES, 4, 8000))
    synthetic = embed_clips([*narrowband, *utterances(SYNTHETIC_EXAMPLES, 4, RATE)])
    directions = [
        sounds.mean(0),
        fit_direction(speech, sounds, True),
        fit_direction(synthetic, sounds, False),
    ]
    save_parameters(unit_length(np.array(directions)))


def fit_calibration(shared: Path, packages: Path) -> None:
    corpora = load_corpora(shared, held_out=False) | {"words": load_word_speakers(packages)}
    channel_table = channels.CHANNELS | {
        "recorded music": partial(channels.add_recording, load_music(packages, held_out=False)),
        "sound effects": partial(channels.add_recording, load_effects(packages, held_out=False)),
    }
    conditions = plan_training_conditions(list(channel_table))
    recognizer = load_network_recognizer(shared / "network/campplus.onnx")
    clips = embed_conditions(conditions, corpora, channel_table | channels.COMMON_SETTINGS, recognizer)
    np.savez_compressed(builtin.PARAMETERS_PATH, **fit_parameters(clips, conditions))


def main() -> None:
    steps = {
        "speech": fit_speech_classifier,
        "non-speech": fit_non_speech_directions,
        "calibration": fit_calibration,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("shared", type=Path)
    parser.add_argument("packages", type=Path)
    parser.add_argument("--steps", default=",".join(steps))
    arguments = parser.parse_args()
    for name in arguments.steps.split(","):
        steps[name](arguments.shared, arguments.packages)
        print(f"fitted {name}", flush=True)


if __name__ == "__main__":
    main()
