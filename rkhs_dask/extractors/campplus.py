"""Recognising the default network, CAM++, and telling its embeddings of speech from those of other sounds.

`benchmarks/calibration/fit.py` writes the parameters.
"""

from functools import cache
from pathlib import Path

import numpy as np

from rkhs_dask.extractors.fbank import NetworkInput
from rkhs_dask.networks.runtime import Runtime
from rkhs_dask.settings import Arrays
from rkhs_dask.vector_math import unit_length

PARAMETERS_PATH = Path(__file__).with_suffix(".npz")
FRONT_END = NetworkInput(front_end="3d-speaker")
MIN_SIGNATURE_COSINE = 0.98
"""Quantisation lowers the cosine to about 0.996. That of an unrelated network is near 0."""
NON_SPEECH_COSINES = (0.4, 0.12, 0.03)
"""A window is not speech if its embedding exceeds all three: the cosine with the mean embedding of other
sounds, and those with the weights of two logistic regressions, against real and against synthesised voices.
Noisy speech often exceeds only one of the first two."""


@cache
def load_parameters() -> Arrays:
    """Return the arrays of PARAMETERS_PATH."""
    with np.load(PARAMETERS_PATH) as file:
        return dict(file)


def compute_signature(runtime: Runtime) -> np.ndarray:
    """Return the unit embedding of a fixed sound, which identifies the network in any file and precision."""
    times = np.arange(round(2.02 * FRONT_END.sample_rate)) / FRONT_END.sample_rate
    phase = (2 * np.pi * ((150 * times + 3 * np.sin(7 * times)) % 1)).astype(np.float32)
    modulation, samples = (9 * times).astype(np.float32), np.zeros(len(times), np.float32)
    for order in range(1, 70):
        samples += 0.05 / order * (1.1 + np.sin(order**0.5 * modulation)) * np.sin(order * phase)
    return unit_length(runtime.embed_window(FRONT_END.whole_input(samples))[None])[0]


def is_campplus(front_end: NetworkInput, runtime: Runtime) -> bool:
    """Return whether `runtime` runs CAM++, and `front_end` gives it the features that it was trained on."""
    settings = front_end.only(NetworkInput)
    if settings.replace(fbank_high_hz=None) != FRONT_END or settings.fbank_high_hz not in (None, 8000):
        return False
    signature, expected = compute_signature(runtime), load_parameters()["signature"]
    return signature.shape == expected.shape and bool(signature @ expected > MIN_SIGNATURE_COSINE)


def detect_non_speech(embeddings: np.ndarray) -> np.ndarray:
    """Return a (windows,) mask of those CAM++ `embeddings` (windows, size) that are not of speech."""
    cosines = unit_length(embeddings) @ load_parameters()["non_speech_directions"].T
    return (cosines > NON_SPEECH_COSINES).all(1)
