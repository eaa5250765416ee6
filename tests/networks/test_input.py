"""Features against kaldi-native-fbank, and embeddings against ONNX Runtime on those."""

import tracemalloc
from functools import partial
from pathlib import Path

import kaldi_native_fbank as knf
import numpy as np
import onnxruntime
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from rkhs_dask import UserError
from rkhs_dask.corpus.synthetic import utterances
from rkhs_dask.errors import BadRecording
from rkhs_dask.extractors.network import Network
from rkhs_dask.extractors.windows import Window, select_evenly, split_into_chunks
from rkhs_dask.inference.network_loader import NetworkLoader
from rkhs_dask.networks.faster import in_integers
from rkhs_dask.networks.gates import with_pooled_gates
from rkhs_dask.networks.runtime import Runtime
from rkhs_dask.pipeline.stages.network import create_graph_entry
from rkhs_dask.quality import SECONDS
from tests.networks.tiny import METADATA, write_network

(VOICE,) = utterances(1, 2.77, 16_000)


def opened(path, **own):
    networks = NetworkLoader(Path.cwd())
    network = networks.resolve_network(Network(network=str(path), **{"precision": "float32"} | own))
    return network, network.prepare(create_graph_entry(network, networks.contents[network.network]).arrays)


def extracted(path, blocks, **own):
    network, runtime = opened(path, **own)
    return network.extract([network], blocks, prepared=[runtime])[0]


def reference_features(samples, kind):
    options = knf.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 80
    options.frame_opts.window_type = {"wespeaker": "hamming", "nemo": "hanning"}.get(kind, "povey")
    if kind == "nemo":
        options.mel_opts.is_librosa, options.mel_opts.low_freq = True, 0
        options.frame_opts.remove_dc_offset = False
    bank = knf.OnlineFbank(options)
    bank.accept_waveform(16_000, samples * (32768 if kind == "wespeaker" else 1))
    bank.input_finished()
    return np.array([bank.get_frame(n) for n in range(bank.num_frames_ready)])


def reference_embedding(path, samples, kind):
    values = samples if kind == "waveform" else reference_features(samples, kind)
    values = values if kind == "waveform" else values - values.mean(0)
    values = (values / values.std(0)).T if kind == "nemo" else values
    session = onnxruntime.InferenceSession(path)
    names = [one.name for one in session.get_inputs()]
    return session.run(None, dict(zip(names, [values[None], np.array(values.shape[-1:])], strict=False)))[0][
        0
    ]


def cosine(a, b):
    return np.vecdot(a, b) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


@pytest.mark.parametrize("kind", ["3d-speaker", "wespeaker"])
def test_features_equal_kaldis_across_blocks_and_with_an_offset(tmp_path, kind):
    network, _ = opened(write_network(tmp_path / "n.onnx", kind))
    samples = np.tile(VOICE, 32) + np.linspace(0, 0.1, 32 * len(VOICE), dtype="f4")
    actual = network.logs(network.spectrum().analyse(samples))
    np.testing.assert_allclose(actual, reference_features(samples, kind), atol=0.02)
    assert np.abs(actual - reference_features(samples, kind)).mean() < 1e-4


@pytest.mark.parametrize("kind", ["3d-speaker", "wespeaker", "nemo", "waveform"])
def test_one_windows_embedding_equals_onnx_runtimes(tmp_path, kind):
    path = write_network(tmp_path / "n.onnx", kind)
    # NeMo's floor is not Kaldi's, and the reference keeps an offset for it.
    samples = 1000 * (VOICE - VOICE.mean()) if kind == "nemo" else VOICE
    (found,) = extracted(path, [samples], voice_only=False).frames
    assert cosine(found, reference_embedding(path, samples, kind)) > 0.9999


def test_campplus_on_real_speech_in_both_precisions(shared):
    path, clips = shared / "network/campplus.onnx", sorted(shared.glob("an4/speakers/*/*"))[::200]
    clips = [soundfile.read(clip, dtype="float32")[0][:60_000] for clip in clips]
    expected = [reference_embedding(path, samples, "3d-speaker") for samples in clips]
    for precision, least, most in (("float32", 0.9999, 1.1), ("int8", 0.98, 0.9999)):
        network, runtime = opened(path, precision=precision, voice_only=False)
        found = [network.extract([network], [samples], prepared=[runtime])[0].frames[0] for samples in clips]
        assert least < cosine(np.array(found), np.array(expected)).min() < most


def test_a_convention_is_said_and_an_unknown_front_end_refused(tmp_path, caplog):
    assert opened(write_network(tmp_path / "w.onnx", "wespeaker"))[0].fbank_window == "hamming"
    assert opened(write_network(tmp_path / "r.onnx", "waveform"))[0].sample_rate == 16_000
    assert "WeSpeaker" in caplog.text and "taking 16 kHz" in caplog.text
    caplog.clear()
    mute = write_network(tmp_path / "mute.onnx", metadata={})
    with pytest.raises(UserError, match=r"mute.onnx does not say what features it takes.*front_end"):
        opened(mute)
    network, _ = opened(mute, front_end="wespeaker", fbank_window="povey", sample_rate=8000)
    assert (network.fbank_window, network.sample_scale, network.sample_rate) == ("povey", 32768, 8000)
    opened(tmp_path / "r.onnx", sample_rate=16_000)
    assert caplog.text == ""


@pytest.mark.parametrize(
    ("metadata", "own", "message"),
    [
        ({}, {"sample_rate": 8000}, "takes sample_rate = 16000, and the settings say 8000"),
        ({}, {"front_end": "waveform"}, "does not fit `waveform`"),
        ({"feature_normalize_type": "sliding"}, {}, "cannot use feature_normalize_type = 'sliding'"),
        ({"window_type": "sine"}, {}, "fbank_window"),
        ({}, {"fbank_high_hz": 9000.0}, "end by 8000 Hz"),
    ],
)
def test_input_that_cannot_be_right_is_refused(tmp_path, metadata, own, message):
    path = write_network(tmp_path / "n.onnx", metadata=METADATA["3d-speaker"] | metadata)
    with pytest.raises(UserError, match=message):
        opened(path, **own)


@pytest.mark.parametrize(
    "content", [b"", b"version https://git-lfs.github.com/spec/v1\n", b"\x08\x08:\xff\x7f"]
)
def test_a_file_that_is_no_network_is_named(tmp_path, content):
    (tmp_path / "n.onnx").write_bytes(content)
    with pytest.raises(UserError, match=r"n\.onnx"):
        opened(tmp_path / "n.onnx")


@pytest.mark.parametrize(("kind", "length"), [("3d-speaker", 150), ("waveform", 24_000)])
def test_a_network_of_fixed_length_hears_all_of_a_clip(tmp_path, kind, length):
    path = write_network(tmp_path / "n.onnx", kind, length=length)
    assert extracted(path, [VOICE]).frames.shape == (2, 24)


def test_an_hour_takes_the_memory_of_minutes_and_silence_within_it_does_no_harm(tmp_path):
    path, minute = write_network(tmp_path / "n.onnx"), np.resize(VOICE, 60 * 16_000)
    network, runtime = opened(path)
    tracemalloc.start()
    (found,) = network.extract([network], (minute * (not 4 < n < 12) for n in range(60)), prepared=[runtime])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (
        found.frames.shape == (6, 24) and found.quality[SECONDS] == 24 and peak < 160e6
    )  # the samples take 230e6
    assert 30 < len(extracted(path, [minute] * 3, max_speech=0.0).frames) <= 45


@pytest.mark.parametrize("samples", [np.zeros(32_000), np.sin(np.arange(48_000) / 3), VOICE[:300]])
def test_audio_without_speech_is_bad(tmp_path, samples):
    assert isinstance(extracted(write_network(tmp_path / "n.onnx"), [samples.astype("f4")]), BadRecording)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(1, 900), st.integers(1, 60), st.integers(1, 9))
def test_chunks_do_not_depend_on_the_blocks_and_selected_windows_span_them(total, block, count):
    samples = np.arange(total, dtype="f4")
    cut = [list(run) for run in split_into_chunks(np.split(samples, range(block, total, block)), 7)]
    assert cut == [list(run) for run in split_into_chunks([samples], 7)] and sum(cut, []) == list(samples)  # noqa: RUF017
    chosen = np.ravel(
        [window.values for window in select_evenly((Window(row, 0, 0) for row in samples[:, None]), count)[0]]
    )
    assert len(set(chosen)) == min(count, total)
    assert (
        np.abs(chosen - (np.arange(len(chosen)) + 0.5) * total / len(chosen)).max() <= 1 + total / count / 3
    )


@pytest.mark.parametrize("count_include_pad", [0, 1])
def test_pooled_gates_change_nothing_at_any_length(tmp_path, count_include_pad):
    content = write_network(tmp_path / "n.onnx", count_include_pad=count_include_pad).read_bytes()
    rewritten = with_pooled_gates(content)
    assert b"Expand" in content and b"Expand" not in rewritten
    for frames in (23, 50, 51, 149, 400):
        window = np.random.default_rng(frames).normal(size=(frames, 80))
        np.testing.assert_allclose(
            Runtime(rewritten).embed_window(window), Runtime(content).embed_window(window), atol=1e-5
        )


def test_integers_are_used_only_where_they_keep_the_embeddings(tmp_path):
    write = partial(write_network, tmp_path / "n.onnx")
    network, loaded = opened(write())
    probes = [network.whole_input(samples) for samples in utterances(15, 2, 16_000)]
    integer = in_integers(write().read_bytes(), probes[:-1])
    assert integer.count(b"QLinearConv/") >= 2
    assert cosine(Runtime(integer).embed_window(probes[-1]), loaded.runtime.embed_window(probes[-1])) > 0.995
    spiked = write(spike=1e4).read_bytes()
    entry = create_graph_entry(network.replace(precision="int8", network="sha256:spiked"), spiked)
    assert entry.arrays["graph"].tobytes() == spiked and "float32" in entry.attributes["note"]
