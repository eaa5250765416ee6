"""Fit the logistic regression by which the speaker screen notices overlapped speech.

    python -m benchmarks.archive.fit_overlap SHARED

It reads none of the held-out speakers of `benchmarks/calibration/corpora.py`.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.calibration.corpora import RATE, load_corpora
from rkhs_dask.diarization import screen
from rkhs_dask.errors import BadRecording
from rkhs_dask.inference.network_recognizer import load_network_recognizer

EXAMPLES_PER_CORPUS, CLIP_SECONDS, MAX_LEVEL_DIFFERENCE_DB = 500, 3, 9
FRAME_SAMPLES, ACTIVE_RANGE_DB = RATE // 10, 25


def drop_pauses(samples: np.ndarray) -> np.ndarray:
    frames = samples[: len(samples) // FRAME_SAMPLES * FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES)
    energies = np.square(frames, dtype=np.float32).sum(1)
    return frames[energies > np.quantile(energies, 0.97) * 10 ** (-ACTIVE_RANGE_DB / 10)].ravel()


def draw_clip(rng: np.random.Generator, speaker, has_pauses: bool) -> np.ndarray:
    recordings = [samples for session in speaker.recordings.values() for samples in session]
    samples = recordings[rng.integers(len(recordings))].astype(np.float32)
    samples = samples if has_pauses else drop_pauses(samples)
    start = rng.integers(max(len(samples) - CLIP_SECONDS * RATE, 0) + 1)
    return samples[start : start + CLIP_SECONDS * RATE]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    shared, rng = parser.parse_args().shared, np.random.default_rng(0)
    (system,) = load_network_recognizer(shared / "network/campplus.onnx", segmentation="none").systems
    network, runtime = system.design.lead_extractor, system.prepared[0].runtime
    features, labels = [], []
    for speakers in load_corpora(shared, held_out=False).values():
        for index in range(EXAMPLES_PER_CORPUS):
            first, second = (speakers[choice] for choice in rng.choice(len(speakers), 2, replace=False))
            is_overlap = index % 2
            samples = draw_clip(rng, first, has_pauses=index % 4 == 0)
            if is_overlap:
                other = np.resize(draw_clip(rng, second, has_pauses=False), len(samples))
                gain = 10 ** (-rng.uniform(0, MAX_LEVEL_DIFFERENCE_DB) / 20)
                samples = samples + other * gain * samples.std() / other.std()
            try:
                activity = network.detect_speech(samples)
            except BadRecording:
                continue
            channel = int(rng.integers(1, 1 << 30)) * (index % 3 == 0)
            for window in network.cut_windows(samples, activity, channel=channel):
                activations = screen.run_window(runtime, network.window(window.values))[1]
                features.append(screen.compute_overlap_features(activations.early_frames))
                labels += [is_overlap] * len(features[-1])
    features = np.concatenate(features)
    mean, deviation = features.mean(0), features.std(0) + 1e-6
    model = LogisticRegression(alpha=100, max_iter=500).fit((features - mean) / deviation, labels)
    weights = model.coef_[0] / deviation
    bias = model.intercept_[0] - mean @ weights
    np.savez(screen.PARAMETERS_PATH, overlap_weights=np.r_[weights, bias].astype(np.float32))


if __name__ == "__main__":
    main()
