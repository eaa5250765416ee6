"""The fingerprint's words, against their definition in float64."""

import numpy as np
import pytest
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.archive.excerpt_audio import compute_fingerprint
from rkhs_dask.corpus.synthetic import utterances
from rkhs_dask.extractors.fingerprint import Fingerprint, _create_projections

(SAMPLES,) = utterances(1, 5, 8000)


def split_words(frames):
    """Return the hashes, the levels and the sound bits."""
    words = frames.view("<u4").ravel()
    return words & 0xFFFFFF, (words >> 24 & 127).astype(int), words >> 31


def test_words_follow_their_definition_in_any_blocks():
    """140 s are more than one block of the analyser."""
    samples = np.tile(soxr.resample(SAMPLES, 8000, 4000), 28)
    blocks = np.split(samples, np.sort(np.random.default_rng(0).integers(len(samples), size=9)))
    (speech,) = Fingerprint.extract([Fingerprint(sample_rate=4000)], blocks)
    hashes, levels, _ = split_words(speech.frames)
    windows = sliding_window_view(samples.astype(float), 512)[::64] * np.hanning(512)
    powers, centres = abs(np.fft.rfft(windows)) ** 2 / 512, np.arange(36, 218, 2)
    bands = np.sqrt(
        (powers[:, centres] + (powers[:, centres - 1] + powers[:, centres + 1]) / 2) * centres / 36
    )
    changes = bands[2:] - bands[:-2]
    expected = ((changes @ _create_projections().T > 0) @ (1 << np.arange(24))).astype(np.uint32)
    assert np.bitwise_count(hashes ^ expected).mean() < 0.01
    norms = np.linalg.norm(changes, axis=1)
    is_steady = norms < 0.03 * np.linalg.norm(bands[2:], axis=1)
    assert (abs(levels - np.where(is_steady, 0, 20 * np.log10(norms) + 100)) < 0.51).mean() > 0.999


@pytest.mark.parametrize("sample_rate", [11_025, 16_000, 48_000])
def test_the_sample_rate_and_the_gain_change_only_the_levels(sample_rate):
    hashes, levels, is_sound = split_words(compute_fingerprint(SAMPLES, 8000))
    other = split_words(compute_fingerprint(soxr.resample(10 * SAMPLES, 8000, sample_rate), sample_rate))
    assert np.bitwise_count(hashes ^ other[0]).mean() < 0.1
    np.testing.assert_allclose(other[1], levels + 20 * (levels > 0), atol=1)
    assert 0.3 < is_sound.mean() < 1 and (is_sound == other[2]).mean() > 0.95


@pytest.mark.parametrize(
    "samples", [SAMPLES[:0], SAMPLES[:1], SAMPLES[:1100], SAMPLES[:1300], 1e30 * SAMPLES]
)
def test_short_or_overflowing_audio_gives_frames_without_sound(samples):
    frames = compute_fingerprint(samples, 8000)
    assert frames.dtype == np.int8 and len(frames) and not split_words(frames)[2].any()
