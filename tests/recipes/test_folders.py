from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rkhs_dask.corpus.recipes.protocol import ProtocolSpec, Utterance, make_set
from rkhs_dask.errors import UserError
from tests.manifests.listing import rows, write
from tests.recipes.preparing import prepare


def speakers(root, count, takes=4):
    for who in range(count):
        for take in range(takes):
            write(root / f"José {who}" / f"take {take}.WAV", "")
    return root


def folders_of(recordings):
    return {Path(recording.source.location).parent for recording in recordings.values()}


@pytest.mark.parametrize(("count", "sizes"), [(3, [1, 2]), (12, [6, 6]), (44, [22, 11, 11])])
def test_splits_share_no_speaker(tmp_path, count, sizes):
    corpus = prepare("folders", speakers(tmp_path / "in", count), tmp_path / "out")
    groups = [
        folders_of(corpus.background),
        *(folders_of({**s.enroll, **s.test}) for s in corpus.sets.values()),
    ]
    assert [len(group) for group in groups] == sizes and len(set().union(*groups)) == count
    dev = corpus.sets["dev"]
    assert not dev.enroll.keys() & dev.test.keys()
    for model, test, target in rows(dev.trials):
        assert " " not in model + test
        assert target == (Path(dev.test[test].source.location).parent.name == model.replace("_", " "))


def test_the_seed_decides_and_nothing_is_overwritten(tmp_path):
    root = speakers(tmp_path / "in", 12)
    a, b, c = (
        rows(prepare("folders", root, tmp_path / name, "--seed", seed, "--max-trials", 30).sets["dev"].trials)
        for name, seed in zip("abc", (1, 1, 2), strict=True)
    )
    assert a == b != c and len(a) == 30
    with pytest.raises(UserError, match="already exists"):
        prepare("folders", root, tmp_path / "a")


def test_clashing_names_stay_apart_and_clutter_is_ignored(tmp_path):
    for who in ("a b", "a_b", "a_b-2"):
        for name in ("x.wav", "x.flac", "._x.wav", "notes.txt"):
            write(tmp_path / "in" / who / name, "")
    (tmp_path / "in" / "a b" / "loop").symlink_to(tmp_path / "in")
    corpus = prepare("folders", tmp_path / "in", tmp_path / "out")
    everything = {**corpus.background, **corpus.sets["dev"].enroll, **corpus.sets["dev"].test}
    assert (len(everything), len({recording.speaker for recording in everything.values()})) == (6, 3)


def test_a_table_gives_genders_sessions_and_channels(tmp_path):
    speakers(tmp_path, 8)
    lines = [
        f"{'MF'[who % 2]};P {who};José {who}/take {take}.WAV;day {take // 2};B;note\r\n"
        for who in range(8)
        for take in range(4)
    ]
    table = write(
        tmp_path / "list.csv", "\ufeffSex;Speaker ID;File;Session;Channel;Notes\r\n" + "".join(lines)
    )
    dev = prepare("folders", table, tmp_path / "out").sets["dev"]
    assert sorted(model.gender for model in dev.models.values()) == list("ffmm")
    for model, test, target in rows(dev.trials):
        assert (dev.test[test].gender, dev.test[test].source.channel) == (dev.models[model].gender, 1)
        assert not target or int(test[-1]) // 2 not in {int(e[-1]) // 2 for e in dev.models[model].recordings}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("path,speaker\nJosé 0/take 0.WAV,a\nnone.wav,b\n", "list.csv:3: no file"),
        ("a,José 0/take 0.WAV\nb,José 0/take 0.WAV\n", "list.csv:2: .* another speaker in line 1"),
        ("Zoë,José 0/take 0.WAV\nZOE\u0308,José 0/take 1.WAV\n", "list.csv:2: .* looks like"),
        ("path,speaker,channel\nJosé 0/take 0.WAV,a,1\n", "list.csv:2: channel 1 may be the first or"),
        ("José 0/take 0.WAV,a\nJosé 0/take 1.WAV,a\n", "at least 3 speakers"),
    ],
)
def test_faults_of_a_table(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        prepare("folders", write(speakers(tmp_path, 1) / "list.csv", content), tmp_path / "out")


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 5), st.sampled_from("mf")), max_size=6), st.integers(2, 200))
def test_trials_are_distinct_same_gender_pairs_up_to_the_limit(others, most):
    people = dict(zip("hgfedcba", [(2, "m"), (2, "m"), *others], strict=False))
    utterances = [
        Utterance(f"{who}{take}", Path(), who, str(take), gender)
        for who, (takes, gender) in people.items()
        for take in range(takes)
    ]
    trials = make_set(utterances, ProtocolSpec(max_trials=most)).trials
    models = [who for who, (takes, _) in people.items() if takes > 1]
    possible = {
        (m, t, m == t[0]) for m in models for t in trials.test.names if people[m][1] == people[t[0]][1]
    }
    assert set(rows(trials)) <= possible
    assert len(set(rows(trials))) == len(trials) == min(most, len(possible))
    assert 0 < trials.target.sum() < len(trials)


def test_the_parts_have_the_requested_sizes(tmp_path):
    for speaker in range(40):
        (directory := tmp_path / f"audio/s{speaker}").mkdir(parents=True)
        for index in range(1 if speaker < 10 else 5):
            (directory / f"{index}.wav").touch()
    shares = ["--split", "background=0.25", "--split", "dev=0.5", "--split", "eval=0.25"]
    corpus = prepare("folders", tmp_path / "audio", tmp_path / "out", *shares)
    sizes = [len(part.enroll) + len(part.test) for part in corpus.sets.values()]
    assert [len(corpus.background), *sizes] == [40, 80, 40]
    with pytest.raises(UserError, match="needs a share for background, dev"):
        prepare("folders", tmp_path / "audio", tmp_path / "other", "--split", "train=1")
