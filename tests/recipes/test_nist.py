import tomllib

import numpy as np
import pytest

from rkhs_dask.corpus.audio.reader import stream
from rkhs_dask.corpus.manifests.columns import texts
from rkhs_dask.errors import UserError
from tests.manifests.listing import rows, write
from tests.recipes.nist_corpus import write_call, write_nist_corpus
from tests.recipes.preparing import prepare

KEY_2006 = "{} 2 3 4 5 6 {} 8 9 {} 11 12 13 14 15 {}\n"
KEY_2004 = "".join(
    f"{segment} 1 2 b 3 {speaker} m 4\n" for segment, speaker in zip("pqrxy", "SSTST", strict=True)
)
LAYOUTS = {
    2003: ("10 p.sph,q.sph\n20 r.sph\n", "x 10 20\ny 20\n", "10 x target\n20 x nontarget\n20 y target\n"),
    2004: ("10 p.sph,q.sph\n20 r.sph\n", "10 m x\n20 m x\n20 m y\n", KEY_2004),
    2006: (
        "10 p.sph:A,q.sph:B\n20 r.sph:A\n",
        "10 m x A\n20 m x A\n10 m y B\n20 m y B\n",
        "".join(
            KEY_2006.format(*line.split())
            for line in ("y b 20 target", "x a 10 target", "x a 20 nontarget", "y b 10 bad")
        ),
    ),
    2010: (
        "10 m data/p.sph:A data/q.sph:B\n20 m data/r.sph:A\n",
        "10 m data/x.sph:A\n20 m data/x.sph:A\n20 m data/y.sph:B\n10 m data/y.sph:B\n",
        "20,y,b,target,Y,Y\n10,x,a,target,Y,N\n20,x,a,nontarget,Y,Y\n30,y,b,target,Y,N\n10,y,b,target,N,Y\n".replace(
            "\n", ",N" * 8 + "\n"
        ),
    ),
}


def run(folder, train, index, key, *options, background="bg.sph\n"):
    for name in ("p", "q", "r", "x", "y", "bg"):
        write(folder / "disc 1" / "DATA" / f"{name}.sph".upper(), name)
    lists = {"--train": train, "--index": index, "--key": key, "--background": background}
    for option, content in lists.items():
        if content is not None:
            options += (option, write(folder / "male" / option[2:], content))
    return prepare("nist", folder, folder / "out", *options)


@pytest.mark.parametrize("year", LAYOUTS)
def test_every_year_gives_the_same_experiment(tmp_path, year):
    dev = run(tmp_path, *LAYOUTS[year]).sets["dev"]
    a, b = (":a", ":b") if year > 2004 else ("", "")
    assert rows(dev.trials) == [("10", f"x{a}", True), ("20", f"x{a}", False), ("20", f"y{b}", True)]
    assert (dev.models["10"].recordings, dev.models["10"].gender) == ((f"p{a}", f"q{b}"), "m")
    source = dev.test[f"y{b}"].source
    assert (source.location, source.channel) == (f"{tmp_path}/disc 1/DATA/Y.SPH", 1 if b else None)


def test_a_key_alone_gives_trials_with_their_conditions(tmp_path, caplog):
    train, _, key = LAYOUTS[2010]
    trials = run(tmp_path, train, None, key).sets["dev"].trials
    assert texts(trials.conditions["condition1"]) == ["Y", "N", "Y"]
    assert "left out 1 trial(s) of models" in caplog.text


def test_named_columns_and_an_eval_set_without_a_key(tmp_path):
    options = [
        *(
            "--eval-train",
            write(tmp_path / "e.trn", "f 10 q\n"),
            "--columns",
            "eval-train=gender,model,segment",
        ),
        *("--eval-index", write(tmp_path / "e.ndx", "y 9 B 10\n")),
        *("--columns", "eval-index=segment,-,channel,model", "--columns", "key=speaker,segment"),
        *("--columns", "background=segment,speaker"),
    ]
    corpus = run(tmp_path, "10 p\n", "x 10\ny 10\n", "S p\nT x\nS y\n", *options, background="bg B7\n")
    assert rows(corpus.sets["dev"].trials) == [("10", "x", False), ("10", "y", True)]
    assert rows(corpus.sets["eval"].trials) == [("10", "y:b", None)]
    assert (corpus.sets["eval"].models["10"].gender, corpus.background["bg"].speaker) == ("f", "B7")


def test_equal_model_ids_of_different_years_are_different_people(tmp_path):
    options = []
    for year, content in {"2002": "10 f old1\nS f old2\n7 f old3\n", "2003": "7 m old4\n"}.items():
        options += ["--background", write(tmp_path / f"{year}.trn", content)]
    for number in range(1, 5):
        write(tmp_path / f"old{number}.sph", "")
    background = run(tmp_path, *LAYOUTS[2004], *options, background="20 m bg.sph\n").background
    speakers = {recording.speaker for recording in background.values()}
    assert len(speakers) == 5 and not speakers & {"10", "20", "S"}
    assert [background[name].gender for name in ("bg", "old1", "old3", "old4")] == list("mffm")


def test_a_background_speaker_of_the_key_is_refused_unless_said_to_differ(tmp_path):
    with pytest.raises(UserError, match=r"male/background are also in a key, such as S;"):
        run(tmp_path, *LAYOUTS[2004], background="S m bg\n")
    corpus = run(tmp_path, *LAYOUTS[2004], "--allow-shared-speaker-ids", background="S m bg\n")
    assert corpus.background["bg"].speaker == corpus.sets["dev"].test["x"].speaker == "S"


def test_a_background_folder_gives_both_sides_of_each_call(tmp_path):
    write_call(tmp_path / "old" / "call.sph", np.zeros(80), np.ones(80))
    corpus = run(tmp_path, *LAYOUTS[2004], "--background", tmp_path / "old", background=None)
    assert {name: r.source.channel for name, r in corpus.background.items()} == {"call:a": 0, "call:b": 1}


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        (("10 pp.sph\n", "10 m x\n", None), r"train:1: no audio file is named 'pp' \(did you mean 'p'"),
        (("10 p\n", "10 m x\n100 m x\n", None), r"index:2: no trained model is named '100'"),
        (("10 p\n10 q\n", "10 m x\n", None), "train:2: .* other segments"),
        (("10 p\n", "10 f x\n", None), "index:1: .* another gender"),
        (("10 p\n", "10 m x A\n10 m y C\n", None), "index:2: 'C' is not a channel"),
        (("10 p\n", "10 m x\n10 m y\n", "10 x target\n"), "index:2: the trial '10 y' is not in"),
        (("10 p,r\n", "10 m x\n", KEY_2004), "train:1: .* different speakers"),
        (("10 p\n", "10 m bg\n", None), "shares its audio with the background"),
        (("10 p\n", None, KEY_2004), "needs an index"),
        (("10 p\n", None, None), "needs a training list, and an index or a key"),
    ],
)
def test_faults_leave_nothing_behind(tmp_path, lists, message):
    with pytest.raises(UserError, match=message):
        run(tmp_path, *lists)
    assert not list(tmp_path.glob("out/*"))


def test_two_files_of_one_name_must_be_copies(tmp_path):
    write(tmp_path / "disc 2" / "p.sph", "p")
    write(tmp_path / "disc 2" / "x.sph", "another call")
    with pytest.raises(UserError, match="two different files are named 'x'") as caught:
        run(tmp_path, *LAYOUTS[2004])
    assert "'p'" not in str(caught.value)
    assert len(run(tmp_path, *LAYOUTS[2004], "--audio", tmp_path / "disc 1").sets["dev"].trials) == 3


def test_a_generated_corpus(tmp_path):
    options = write_nist_corpus(tmp_path, background_speakers=2, speakers=4, seconds=1)
    dev = prepare("nist", tmp_path, tmp_path / "out", *options).sets["dev"]
    assert (len(dev.trials), dev.trials.target.sum()) == (16, 8)
    assert [model.gender for _, model in sorted(dev.models.items())] == list("fmfm")
    a, b = (np.concatenate(list(stream(dev.test[f"d00001:{side}"].source, 8000))) for side in "ab")
    assert len(a) == len(b) == 8000 and not np.allclose(a, b)
    assert tomllib.loads((tmp_path / "out" / "config.toml").read_text())["submission"] == {
        "year": 2006,
        "train_condition": "1conv4w",
        "test_condition": "1conv4w",
        "adaptation": "n",
    }
