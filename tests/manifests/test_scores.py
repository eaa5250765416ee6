import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rkhs_dask.corpus.manifests.pairs import SortedPairs
from rkhs_dask.corpus.manifests.scores import read_scored_trials, write_scores
from rkhs_dask.corpus.manifests.submission import write_submission
from rkhs_dask.corpus.records import ManifestEntry, Model, Source
from rkhs_dask.corpus.tables import Manifest, SpeakerModels, TrialSet
from rkhs_dask.errors import UserError
from tests.manifests.listing import read_trials, rows, write

KEY = "007 x target\n7 x nontarget\n007 y nontarget\n"
NIST_KEY = "007,x,a,target\n7,x,a,nontarget\n007,y,b,nontarget\n"


def read(folder, scores, key=KEY, **columns):
    return read_scored_trials(write(folder / "scores", scores), write(folder / "key", key), **columns)


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ("{m} {t} {s}", KEY),
        ("{m},{t},{s}", KEY),
        ("{m} {t} {s} nontarget", KEY),
        ("{m} {t} {s} 1", KEY),
        ("{m} {t} 0 {s}", KEY),
        ("{s} {m} {t}", KEY),
        ("1side n 1side m {m} {t} t {s}", KEY),
        ("1conv4w n 1conv4w m {m} {t} {c} f {s}", NIST_KEY),
        ("{m} {t}.sph:{c} {s}", NIST_KEY),
        ("{m} {t}_{c} {s}", NIST_KEY),
        ("{m},{t},{c},{s}", NIST_KEY),
    ],
)
def test_every_layout_joins_by_id(tmp_path, line, key):
    trials = [("007", "y", "B", "3.0"), ("007", "x", "A", "+1.25"), ("7", "x", "A", "-2.0e-3")]
    content = "\n".join(line.format(m=m, t=t, c=c, s=s) for m, t, c, s in trials)
    assert read(tmp_path, content, key)[1].tolist() == [1.25, -0.002, 3]


def test_columns_named_by_a_header_or_the_user(tmp_path):
    body = "1;x;007\n0;x;7\n1;y;007\n"
    assert read(tmp_path, "LLR;Segment;Model\n" + body)[1].tolist() == [1, 0, 1]
    assert read(tmp_path, body, score_columns=["score", "test", "model"])[1].tolist() == [1, 0, 1]


def test_extra_scores_are_counted_and_equal_repeats_pass(tmp_path, caplog):
    scores = read(tmp_path, "007 x 1\n7 x 2\n007 y 3\n7 x 2\n7 y 4\nq x 5\n7 q 6\n", KEY + "7 x nontarget\n")[
        1
    ]
    assert scores.tolist() == [1, 2, 3, 2]
    assert "3 score(s) are for trials that are not in" in caplog.text


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ("007 x 1\n", r"(?s)lacks 2 of the 3 trials.*key:2: '7 x'.*key:3: '007 y'"),
        ("007 X 1\n7 X 2\n007 y 3\n", "did you mean 'X'"),
        ("007 x 1\n7 x nan\n007 y 3\n", "scores:2: the score 'nan' is not a finite number"),
        ("007 x 1,5\n7 x 2,5\n007 y 3,5\n", "scores:1: the score '1,5'"),
        ("007 x 1\n7 x 2\n007 y 3\n7 x 4\n", "scores:4: .* has another score in line 2"),
        ("007 x 1 0\n7 x 0 0\n007 y 1 1\n", "cannot tell which"),
        ("", "holds no trials"),
    ],
)
def test_faults(tmp_path, scores, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, scores)


names = st.sampled_from(["007", "7", "NA", "José", "../x", "a b", 'q"', '"q', "#1", "a,b", "1.50"])


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.dictionaries(
        st.tuples(names, names), st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=1
    ),
    st.randoms(use_true_random=False),
)
def test_written_scores_come_back_exactly_in_any_order(tmp_path_factory, scored, random):
    folder, file = tmp_path_factory.getbasetemp(), io.BytesIO()
    lines = ['"' + '","'.join(name.replace('"', '""') for name in pair) + '",1\n' for pair in scored]
    key = "model,test,label\n" + "".join(lines)
    scores = np.array(list(scored.values()), np.float32)
    write_scores(file, read_trials(write(folder / "key", key)), scores)
    written = file.getvalue().splitlines(keepends=True)
    random.shuffle(written)
    trials, values = read(folder, b"".join(written), key)
    assert rows(trials) == [(*pair, True) for pair in scored]
    assert values.astype(np.float32).tolist() == scores.tolist()


def test_pairs_too_large_to_pack_still_join():
    codes = np.array([2**31 - 2, 5, 9], np.int32)
    forward, backward = (SortedPairs.of(c, c, 2**31 - 1) for c in (codes, codes[::-1]))
    assert forward.find_in(backward).tolist() == [2, 1, 0]


def submission(folder, year, gender="m", tests=("xqaa:a", "xqab-B")):
    trials = read_trials(write(folder / "t", "".join(f"7301 {name}\n" for name in tests)))
    manifest = Manifest.from_entries(
        ManifestEntry(name, Source("/x", channel=index), "") for index, name in enumerate(tests)
    )
    models = SpeakerModels.from_records([Model("7301", tests[:1], gender)], manifest)
    trial_set, file = TrialSet(manifest, models, manifest, trials), io.BytesIO()
    scores = np.array([1.25, -1])
    write_submission(
        file, trial_set, scores, scores > 0, year=year, train_condition="3s", test_condition="1s"
    )
    return file.getvalue().decode()


def test_submission_layouts(tmp_path):
    assert submission(tmp_path, 2004) == "3s n 1s m 7301 xqaa t 1.25\n3s n 1s m 7301 xqab f -1.0\n"
    assert submission(tmp_path, 2008) == "3s n 1s m 7301 xqaa a t 1.25\n3s n 1s m 7301 xqab b f -1.0\n"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"year": 2012}, "2004 to 2008"),
        ({"year": 2004, "gender": None}, "spk2gender lacks 1 model"),
        ({"year": 2004, "tests": ("x:a", "x:b")}, "2004 has no channel"),
    ],
)
def test_submissions_that_cannot_be_written(tmp_path, settings, message):
    with pytest.raises(UserError, match=message):
        submission(tmp_path, **settings)
