"""Corpora from Python objects, and the optional parts of corpora from files."""

import numpy as np
import pytest
import soundfile

from rkhs_dask.corpus.audio.reader import stream
from rkhs_dask.corpus.load import SetPaths, inspect_corpus
from rkhs_dask.corpus.memory import corpus_from_memory
from rkhs_dask.corpus.precomputed import read_matrix
from rkhs_dask.corpus.records import Source
from rkhs_dask.corpus.source_columns import encode_source
from rkhs_dask.errors import Problems

NOISE = np.random.default_rng(0).uniform(-0.9, 0.9, 4000)
GOOD = {
    "background": {"bg1": "/a/1.wav", "bg2": np.ones(3)},
    "speakers": {"bg1": "carol", "bg2": "dave"},
    "genders": {"carol": "Female", "alice": "f"},
    "enroll": {"alice": ["/a/2.wav", (NOISE, 8000)], "bob": ["s3://bucket/3.wav"]},
    "test": {"probe": np.eye(2)},
    "trials": [("bob", "probe", False), ("alice", "probe", np.True_)],
}


@pytest.fixture
def save(tmp_path):
    def write(name, content, *_sources):
        (tmp_path / name).write_bytes(content)
        return str(tmp_path / name)

    return write


def test_arguments_become_a_dev_set(save):
    corpus = corpus_from_memory(save=save, **GOOD)
    dev = corpus.sets["dev"]
    assert [(r.speaker, r.gender) for r in corpus.background.values()] == [("carol", "f"), ("dave", None)]
    assert (dev.models["alice"].recordings, dev.models["alice"].gender) == (("alice/1", "alice/2"), "f")
    assert [dev.trials.model.names[code] for code in dev.trials.model.codes.tolist()] == ["bob", "alice"]
    assert dev.trials.target.tolist() == [False, True]
    assert read_matrix(dev.test["probe"].source).tolist() == [[1, 0], [0, 1]]
    assert corpus_from_memory(GOOD["background"], save).sets == {}
    assert len(corpus_from_memory(save=save, **GOOD | {"trials": None}).sets["dev"].trials) == 0


@pytest.mark.parametrize(
    ("samples", "subtype"),
    [((NOISE * 32767).astype("i2"), "PCM_16"), (NOISE, "DOUBLE"), (3 * NOISE, "FLOAT")],
)
def test_samples_give_what_their_file_does(save, tmp_path, samples, subtype):
    soundfile.write(tmp_path / "own.wav", samples, 16000, subtype)
    given = {"array": (samples, 16000), "file": tmp_path / "own.wav"}
    recordings = corpus_from_memory(given, save).background.values()
    np.testing.assert_array_equal(*(np.concatenate(list(stream(r.source, 8000))) for r in recordings))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict.fromkeys(("speakers", "enroll", "test", "trials")) | {"background": {}}, "holds no recordings"),
        ({"trials": [("alise", "probe")]}, r"trials:1: the model 'alise' is not in enroll \(.* 'alice'"),
        ({"trials": [("bob", "probe", 1), ("bob", "probe", 0)]}, "trials:2: .* another label"),
        ({"trials": [("bob", "probe", 1), ("bob", "probe")]}, "trials:2: expected"),
        ({"trials": [("bob", "probe", 0.5)]}, "trials:1: '0.5' is not a label"),
        ({"trials": []}, "trials: holds no trials"),
        ({"test": None}, "trials: need"),
        ({"test": {"probe": np.ones(3)}}, "test:probe: .* shares its audio with the background's 'bg2'"),
        ({"test": {"probe": np.array([np.nan])}}, "test:probe: it holds NaN"),
        ({"test": {"probe": (NOISE * np.nan, 8000)}}, "test:probe: .*NaN"),
        ({"test": {"probe": (NOISE, 0)}}, "test:probe: .*rate"),
        ({"test": {"probe": (NOISE, 8000.5)}}, "test:probe: .*whole number"),
        ({"test": {"probe": None}}, "test:probe: expected numbers"),
        ({"speakers": {"bg1": "bob", "bg2": "dave"}}, "enroll:bob/1: the speaker 'bob' .* in the background"),
        ({"speakers": {"bg1": "carol"}}, "background:bg2: 'bg2' is not in speakers"),
        ({"speakers": {"bg11": "carol"}}, "speakers:bg11: no recording .*did you mean 'bg1'"),
        ({"genders": {"bob": "x"}}, "genders:bob: 'x' is not a gender"),
        ({"enroll": {"bob": "/a/3.wav"}}, "enroll:bob: expected a list"),
        ({"enroll": {"bob": (NOISE, 8000)}}, "enroll:bob: expected a list"),
    ],
)
def test_faults_name_the_argument_and_the_id(save, change, message):
    with pytest.raises(Problems, match=message):
        corpus_from_memory(save=save, **GOOD | change)


def directory(path, **files):
    path.mkdir()
    for name, text in files.items():
        (path / f"{name}.scp").write_text(text)
    return path


def test_trials_are_optional_and_audio_is_paired_with_matrices(tmp_path):
    background = directory(tmp_path / "bg", wav="a /a.wav\n", xvector="z /z.npy\na /x.ark:7\n")
    other = directory(tmp_path / "other", feats="b /b.npy\n")
    corpus, faults = inspect_corpus(background, {"dev": SetPaths(other, other, None)}, with_features=True)
    assert (faults, len(corpus.sets["dev"].trials), corpus.sets["dev"].trials.target) == ([], 0, None)
    assert corpus.background.matrices.rows() == [encode_source(Source("/x.ark", "ark", offset=7))]
    assert inspect_corpus(background, {})[0].background.matrices is None


def test_lacking_matrices_are_reported(tmp_path):
    part = directory(tmp_path / "bg", wav="a /a.wav\nb /b.wav\n", feats="a /a.npy\n")
    assert inspect_corpus(part, {}, with_features=True)[1] == [f"{part}/wav.scp:2: 'b' is not in feats.scp"]
    (part / "feats.scp").unlink()
    assert inspect_corpus(part, {}, with_features=True)[1] == [f"{part}: holds no feats.scp or xvector.scp"]
