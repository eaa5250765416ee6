"""Which front end a file gets, and ReDimNet2's and SpeechBrain's features against float64 formulas."""

from itertools import pairwise

import numpy as np
import onnx
import onnxruntime
import pytest
import scipy.signal
from onnx import parser

from rkhs_dask import UserError
from rkhs_dask.errors import BadRecording
from rkhs_dask.networks.runtime import Runtime
from tests.networks.test_input import VOICE, cosine, extracted, opened
from tests.networks.tiny import write_network


def to_mel(hertz):
    return 2595 * np.log10(1 + hertz / 700)


def compute_power(signal, window, fft_size, bin_count):
    """Return (frames, bins) by a direct DFT of the frames that start every 160 samples."""
    frames = np.array([signal[start : start + 400] for start in range(0, len(signal) - 399, 160)])
    return (
        np.abs((frames * window) @ np.exp(-2j * np.pi * np.outer(range(400), range(bin_count)) / fft_size))
        ** 2
    )


def compute_redimnet2_features(samples):
    signal = (samples - samples.mean()) / (samples.std() + 1e-8)
    signal = signal - 0.97 * np.append(signal[1], signal[:-1])
    window = scipy.signal.get_window("hamming", 400, fftbins=False)
    power = compute_power(np.pad(signal, 80), window, 512, 256).clip(1e-8, 1e8)
    mels, corners = to_mel(np.arange(256) * 8000 / 255)[:, None], np.linspace(to_mel(20), to_mel(7600), 74)
    bank = np.maximum(1 - np.abs(mels - corners[1:-1]) / (corners[1] - corners[0]), 0)
    logs = np.log((power @ bank).clip(1e-8, 1e8) + 1e-8)
    return (logs - logs.mean(0))[: len(logs) // 4 * 4].T


def compute_speechbrain_features(samples):
    power = compute_power(np.pad(samples, 200), scipy.signal.get_window("hamming", 400), 400, 201)
    corners = 700 * (10 ** (np.linspace(0, to_mel(8000), 82) / 2595) - 1)
    bank = [
        np.interp(np.arange(201) * 40, [below, centre, 2 * centre - below], [0, 1, 0])
        for below, centre in pairwise(corners[:-1])
    ]
    decibels = 10 * np.log10((power @ np.transpose(bank)).clip(1e-10))
    decibels = decibels.clip(decibels.max() - 80)
    return decibels - decibels.mean(0)


REFERENCES = {"redimnet2": compute_redimnet2_features, "speechbrain": compute_speechbrain_features}


def write_mean_network(path, inputs, body="y = ReduceMean<keepdims=0>(x)"):
    onnx.save(
        parser.parse_model(f'<ir_version: 8, opset_import: ["" : 13]> g ({inputs}) => (y) {{{body}}}'), path
    )
    return path


@pytest.mark.parametrize("kind", REFERENCES)
def test_features_equal_the_formula_across_blocks_and_in_silence(tmp_path, kind):
    network, _ = opened(write_network(tmp_path / "n.onnx", kind))
    voice = VOICE - VOICE.mean()
    samples = np.concatenate([voice, np.zeros(4321, "f4"), voice, voice])
    actual, expected = network.whole_input(samples), REFERENCES[kind](samples.astype("f8"))
    assert network.front_end == kind and actual.dtype == np.float32
    np.testing.assert_allclose(actual, expected, atol=5e-3)


@pytest.mark.parametrize("kind", REFERENCES)
def test_the_embedding_equals_onnx_runtimes_on_the_formulas_features(tmp_path, kind):
    path = write_network(tmp_path / "n.onnx", kind)
    feed = {"feats": REFERENCES[kind](VOICE.astype("f8"))[None].astype("f4")}
    feed |= {"wav_lens": np.ones(1, "f4")} if kind == "speechbrain" else {}
    ((expected,),) = onnxruntime.InferenceSession(path).run(None, feed)
    np.testing.assert_allclose(extracted(path, [VOICE], voice_only=False).frames, [expected], atol=1e-3)
    assert cosine(extracted(path, [VOICE], voice_only=False, precision="int8").frames[0], expected) > 0.99
    for samples in (np.zeros(32_000, "f4"), VOICE[:1], VOICE[:300]):
        assert isinstance(extracted(path, [samples]), BadRecording)


@pytest.mark.parametrize(
    ("kind", "names", "metadata", "length"),
    [
        ("3d-speaker", {"x": "feature"}, {}, "T"),
        ("nemo", {"x": "audio_signal"}, {}, "T"),
        ("redimnet2", {}, {}, "T"),
        ("redimnet2", {}, {}, 200),
        ("redimnet2", {"feats": "features", "embs": "embedding"}, {}, "T"),
        ("redimnet2", {}, {"framework": "wespeaker"}, "T"),
        ("speechbrain", {}, {}, "T"),
    ],
)
def test_a_toolkits_own_export_is_recognised(tmp_path, caplog, kind, names, metadata, length):
    path = write_network(tmp_path / "n.onnx", kind, names=names, metadata=metadata, length=length)
    network, _ = opened(path)
    assert network == opened(path, front_end=kind)[0] and f'front_end = "{kind}"' in caplog.text
    assert (network.fbank_bins, network.input_length) == (
        72 if kind == "redimnet2" else 80,
        length != "T" and length,
    )


@pytest.mark.parametrize(
    ("shape", "front_ends"),
    [
        *(
            (shape, ["wespeaker", "3d-speaker", "speechbrain"])
            for shape in ("N,72,T", "N,1,72,T", "N,80,T", "N,80,100", "N,80,64")
        ),
        *((shape, ["nemo", "redimnet2"]) for shape in ("N,T,80", "N,T,72", "N,100,80")),
    ],
)
def test_swapped_axes_are_refused(tmp_path, shape, front_ends):
    path = write_mean_network(tmp_path / "n.onnx", f"float[{shape}] x")
    for front_end in front_ends:
        with pytest.raises(UserError, match=rf"n\.onnx: its input of shape .* and `{front_end}` gives"):
            opened(path, front_end=front_end)


def test_fbank_bins_settles_a_shape_of_fewer_frames_than_bins(tmp_path):
    path = write_mean_network(tmp_path / "n.onnx", "float[N,50,80] x")
    assert opened(path, front_end="wespeaker", fbank_bins=80)[0].whole_input(VOICE).shape == (50, 80)


@pytest.mark.parametrize(
    ("shape", "window_shape", "expected"),
    [("N,T,80", (37, 80), 37), ("N,80,T", (80, 37), 37), ("N,200,80", (200, 80), 200), ("N,T", (900,), 900)],
)
def test_the_length_input_counts_the_time_axis(tmp_path, shape, window_shape, expected):
    path = write_mean_network(
        tmp_path / "n.onnx", f"float[{shape}] x, int64[N] length", "y = Identity(length)"
    )
    assert Runtime(path.read_bytes()).embed_window(np.zeros(window_shape)).tolist() == [expected]


def test_int8_takes_a_sole_output_of_any_name(tmp_path):
    path = write_network(tmp_path / "n.onnx", names={"embedding": "output_0"})
    network, loaded = opened(path, precision="int8")
    window = network.whole_input(VOICE)
    assert (
        0.99
        < cosine(loaded.runtime.embed_window(window), opened(path)[1].runtime.embed_window(window))
        < 1 - 1e-6
    )
