import pytest
import soundfile

from rkhs_dask.corpus.synthetic import write_corpus
from rkhs_dask.errors import UserError

TINY = {"background_speakers": 2, "speakers": 4, "recordings": 3, "seconds": 1}


def table(path):
    return [line.split() for line in path.read_text().splitlines()]


def test_the_lists_agree_with_each_other_and_the_audio(tmp_path):
    write_corpus(tmp_path, rate=16000, **TINY)
    speakers = {}
    for part in ("background", "dev_enroll", "dev_test", "eval_enroll", "eval_test"):
        speakers[part] = dict(table(tmp_path / part / "utt2spk"))
        paths = dict(table(tmp_path / part / "wav.scp"))
        assert paths.keys() == speakers[part].keys()
        assert set(dict(table(tmp_path / part / "spk2gender"))) == set(speakers[part].values())
        for path in paths.values():
            info = soundfile.info(tmp_path / part / path)
            assert (info.frames, info.samplerate, info.subtype) == (16000, 16000, "PCM_16")
    assert len({name for part in speakers.values() for name in part}) == 10 * 3
    assert len({speaker for part in speakers.values() for speaker in part.values()}) == 10
    trials = table(tmp_path / "dev_trials")
    assert len(trials) == 4 * 4
    assert all((label == "target") == (speakers["dev_test"][test] == model) for model, test, label in trials)


def test_the_seed_decides_the_audio(tmp_path):
    audio = []
    for name, seed in [("a", 0), ("b", 0), ("c", 1)]:
        write_corpus(tmp_path / name, seed=seed, **TINY)
        audio.append({path.read_bytes() for path in (tmp_path / name / "audio").iterdir()})
    assert len(audio[0]) == 30 and audio[0] == audio[1] and not audio[0] & audio[2]


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "dev_trials").write_text("mine")
    with pytest.raises(UserError, match="already exists"):
        write_corpus(tmp_path, **TINY)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
