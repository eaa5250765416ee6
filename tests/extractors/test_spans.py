"""The times of frames, on audio with speech at known times."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rkhs_dask.corpus.synthetic import utterances
from rkhs_dask.extractors.mfcc import Mfcc
from rkhs_dask.extractors.spans import compute_spans, expand_spans
from tests.networks.test_input import opened
from tests.networks.tiny import write_network

RATE, UTTERANCE_SECONDS = 16_000, 4
(UTTERANCE,) = utterances(1, UTTERANCE_SECONDS, RATE)


def create_recording(starts, seconds):
    samples = np.random.default_rng(0).normal(0, 1e-5, seconds * RATE).astype(np.float32)
    for start in starts:
        samples[start * RATE :][: len(UTTERANCE)] += UTTERANCE
    return samples


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.sets(st.integers(0, 30)))
def test_expanded_spans_are_the_times_of_the_frames(indices):
    indices = np.array(sorted(indices), int)
    spans = compute_spans(indices, 0.01, 0.003)
    assert spans.dtype == np.float32 and len(spans) == len(set(indices - np.arange(len(indices))))
    np.testing.assert_allclose(expand_spans(spans), 0.003 + 0.01 * (indices[:, None] + [0, 1]), atol=1e-6)


@pytest.mark.parametrize("changes", [{}, {"hop_ms": 15.0, "window_ms": 32.0, "frame_bits": 8}])
def test_mfcc_frames_lie_where_the_speech_is(changes):
    starts, extractor = np.array([3, 95]), Mfcc(sample_rate=RATE, **changes)
    samples = create_recording(starts, 104)
    (speech,) = Mfcc.extract([extractor], np.array_split(samples, 7))
    times = expand_spans(speech.spans)
    assert len(times) == len(speech.frames)
    offsets = times.mean(1)[:, None] - starts
    is_inside = (offsets > -0.03) & (offsets < UTTERANCE_SECONDS + 0.03)
    assert (
        is_inside.any(1).all() and (is_inside.sum(0) > 0.6 * UTTERANCE_SECONDS * extractor.frame_rate).all()
    )


@pytest.mark.parametrize("kind", ["3d-speaker", "waveform", "speechbrain", "redimnet2"])
def test_network_windows_lie_where_the_speech_is_in_every_chunk(tmp_path, kind):
    network, loaded = opened(write_network(tmp_path / "n.onnx", kind))
    starts = np.array([0, 130, 246])
    (speech,) = network.extract([network], np.array_split(create_recording(starts, 370), 9), 0, [loaded])
    assert speech.spans.dtype == np.float32 and speech.spans[:, 2].tolist() == [1] * len(speech.frames)
    assert speech.spans.min() >= 0
    np.testing.assert_allclose(speech.spans[:, :2], starts[:, None] + [0, UTTERANCE_SECONDS], atol=0.75)


def test_the_separate_steps_give_the_result_of_extract(tmp_path):
    network, loaded = opened(write_network(tmp_path / "n.onnx"), window_seconds=1.5)
    samples = create_recording([2, 9], 15)
    (expected,) = network.extract([network], [samples], 0, [loaded])
    windows = network.cut_windows(samples, network.detect_speech(samples), offset=100)
    loaded.runtime.batch_size = 3
    embeddings, spans = network.embed_windows(windows, loaded.runtime)
    assert len(windows) > 3
    np.testing.assert_array_equal(embeddings, expected.frames)
    np.testing.assert_allclose(spans, expected.spans + np.array([100, 100, 0]), atol=1e-4)
