"""Recordings as other libraries hold them, and `embed` on a list with bad recordings."""

import io
import pickle
import stat
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from scipy.io import wavfile

import rkhs_dask
from rkhs_dask import Archive, BadRecordings, UserError, Verifier
from rkhs_dask.corpus.audio.reader import stream
from rkhs_dask.corpus.memory import corpus_from_memory
from rkhs_dask.inference.audio_input import buffer_recording, create_reader
from tests.networks.tiny import write_network


class Tensor:
    """Like a PyTorch tensor that requires gradients, it converts only after `detach`."""

    def __init__(self, array):
        self._array, self.ndim = np.asarray(array), np.ndim(array)

    def __array__(self, *_, **__):
        raise RuntimeError("call detach() first")

    def detach(self):
        return SimpleNamespace(cpu=lambda: self._array)


class Decoder:
    def __init__(self, channels):
        self._channels, self.metadata = channels, SimpleNamespace(path="row.flac")

    def get_all_samples(self):
        if self._channels is None:
            raise RuntimeError("invalid data")
        return SimpleNamespace(data=Tensor(self._channels), sample_rate=8000)


@pytest.fixture(scope="module")
def clips(voices):
    return sorted(voices.glob("audio/dev*.wav"))


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    return write_network(tmp_path_factory.mktemp("network") / "net.onnx")


@pytest.fixture
def forms(clips, tmp_path):
    """Each holds the samples of `clips[0]`."""
    path, (samples, rate) = clips[0], soundfile.read(clips[0], dtype="float32")
    stereo = np.stack([np.resize(soundfile.read(clips[-1], dtype="float32")[0], len(samples)), samples])
    soundfile.write(call := tmp_path / "call.wav", stereo.T, rate)
    return [
        {"array": samples.tolist(), "sampling_rate": rate, "path": "missing.wav"},
        {"array": Tensor(samples), "sampling_rate": Tensor(rate), "path": None},
        {"bytes": path.read_bytes(), "path": "missing.wav"},
        {"bytes": None, "path": str(path)},
        {"audio": {"bytes": path.read_bytes(), "path": None}, "text": "a whole row"},
        Decoder(samples[None]),
        {"waveform": Tensor(samples[None]), "sample_rate": rate},
        {"waveform": Tensor(stereo), "sample_rate": rate, "channel": 1},
        {"audio": path, "uri": "clip"},
        {"audio": str(call), "channel": 1},
        {"audio": io.BytesIO(call.read_bytes()), "channel": 1},
        wavfile.read(path),
        (Tensor(samples[None]), float(rate)),
    ]


def decode(recording):
    return np.concatenate(list(create_reader(buffer_recording(recording), None)(8000)))


def test_every_form_gives_the_samples_of_the_file_also_in_a_corpus(forms, clips, tmp_path):
    def save(name, content, *_):
        (tmp_path / name).write_bytes(content)
        return str(tmp_path / name)

    expected = soundfile.read(clips[0], dtype="float32")[0]
    corpus = corpus_from_memory(dict(enumerate(forms)), save)
    for form, entry in zip(forms, corpus.background.iter_entries(), strict=True):
        np.testing.assert_array_equal(decode(form), expected)
        np.testing.assert_array_equal(np.concatenate(list(stream(entry.source, 8000))), expected)


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT"])
@pytest.mark.filterwarnings("ignore::scipy.io.wavfile.WavFileWarning")
def test_scipy_samples_are_scaled_as_libsndfile_scales_them(tmp_path, subtype):
    soundfile.write(
        path := tmp_path / "a.wav", np.random.default_rng(0).uniform(-0.3, 0.3, 999), 8000, subtype
    )
    np.testing.assert_allclose(decode(wavfile.read(path)), soundfile.read(path)[0], atol=1e-7)


def test_16_bit_values_in_a_wider_type_keep_their_scale():
    samples = np.random.default_rng(0).integers(-9000, 9000, 999)
    for dtype in (np.int32, np.int64):
        np.testing.assert_array_equal(decode((samples.astype(dtype), 8000)), samples / 32768)


@pytest.mark.extended
def test_every_call_takes_every_form(forms, clips, network, tmp_path):
    vectors = rkhs_dask.embed([clips[0], *forms], network)
    np.testing.assert_array_equal(vectors, np.broadcast_to(vectors[0], vectors.shape))
    verifier = Verifier(network=network)
    verifier.enroll("a", forms[9])
    expected = rkhs_dask.compare(clips[0], clips[4], network).score
    assert verifier.verify("a", wavfile.read(clips[4])).score == pytest.approx(expected, abs=1e-5)
    comparison = rkhs_dask.compare(forms[5], {"audio": clips[4]}, network)
    assert (comparison.name, comparison.score) == ("row.flac", pytest.approx(expected, abs=1e-5))
    assert rkhs_dask.diarize(forms[7], network) == rkhs_dask.diarize(clips[0], network)
    archive = Archive(clips[:3], network=network, work=tmp_path / "work", quiet=True)
    assert archive.search(forms[0])[0].recording == str(clips[0])
    assert archive.search({"audio": clips[0]}) == archive.search(clips[0])


def test_a_private_file_in_a_dictionary_restricts_the_model(forms, network, tmp_path, umask_022):
    (tmp_path / "call.wav").chmod(0o600)
    (verifier := Verifier(network=network)).enroll("a", forms[9])
    verifier.save(tmp_path / "model")
    assert stat.S_IMODE((tmp_path / "model").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("recording", "cause"),
    [
        ({"array": np.ones(9)}, "also needs 'sampling_rate'"),
        ({"bytes": None, "path": None}, "needs a value for"),
        ({"audio": ["a.wav", "b.wav"]}, "must be one recording"),
        ({"audio": "a.wav", "channel": "A"}, "index from 0"),
        ({"waveform": np.ones((1, 9)), "sample_rate": 8000, "channel": 1}, "no such channel"),
        ((8000.5, np.ones(9)), "whole number"),
        (([[1.0], [1.0, 2.0]], 8000), "array of numbers"),
        (Decoder(None), "row.flac: cannot be decoded"),
    ],
)
def test_a_malformed_object_is_named(recording, cause):
    with pytest.raises(UserError, match=cause):
        decode(recording)


def test_two_channels_must_not_contradict_each_other(forms, network):
    with pytest.raises(UserError, match="contradicts"):
        rkhs_dask.embed([forms[9]], network, channel=1)


def test_bad_recordings_are_listed_and_rows_stay_aligned(clips, network, caplog):
    (closed := io.BytesIO()).close()
    bad = {
        0: "missing.wav",
        2: {"bytes": b"text", "path": "b.wav"},
        3: None,
        5: (np.zeros(8000), 8000),
        6: closed,
    }
    good = {1: clips[0], 4: clips[4], 7: clips[8]}
    recordings = [recording for _, recording in sorted((bad | good).items())]
    with pytest.raises(
        BadRecordings, match=r"5 of 8 .*\nrecordings\[0\], .*missing.wav: no such file"
    ) as caught:
        rkhs_dask.embed(iter(recordings), network)
    error = pickle.loads(pickle.dumps(caught.value))
    assert list(error.failures) == list(bad) and error.failures[2].name == "b.wav"
    assert np.isnan(error.vectors[list(bad)]).all()
    np.testing.assert_array_equal(error.vectors[list(good)], rkhs_dask.embed(good.values(), network))
    np.testing.assert_array_equal(rkhs_dask.embed(recordings, network, skip_bad=True), error.vectors)
    assert all(f"recordings[{index}]" in caplog.text for index in bad)
    assert rkhs_dask.embed([None], network, skip_bad=True).shape == (1, error.vectors.shape[1])
    for recordings in ([], clips[0], {"audio": clips[:2]}, wavfile.read(clips[0])):
        with pytest.raises(UserError, match="expected a list"):
            rkhs_dask.embed(recordings, network)


def test_an_embedding_may_be_a_tensor_with_extra_axes(clips, network):
    vector = rkhs_dask.embed(clips[:1], network)[0]
    (verifier := Verifier(network=network)).enroll("a", Tensor(vector[None, None]))
    assert verifier.verify("a", vector[None, None]).score == pytest.approx(1, abs=1e-5)


def test_dir_lists_the_public_names_without_importing_them():
    code = "import sys, rkhs_dask; print(*dir(rkhs_dask)); assert 'numpy' not in sys.modules"
    names = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert [name for name in names.split() if name[0] != "_"] == sorted(rkhs_dask.__all__)
    assert all(getattr(rkhs_dask, name) for name in rkhs_dask.__all__)
