import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rkhs_dask.corpus.manifests import text
from rkhs_dask.corpus.manifests.columns import texts
from rkhs_dask.errors import UserError
from tests.manifests.listing import read_trials, rows, write

CLEAN = [("007", "NA", True), ("José", "../x", False), ("007", "<b>x</b>", False)]
KALDI = "007 NA target\nJosé ../x nontarget\n007 <b>x</b> nontarget\n"
CSV = KALDI.replace(" ", ",")
SAVED = {
    "clean": KALDI,
    "crlf": KALDI.replace("\n", "\r\n"),
    "cr": KALDI.replace("\n", "\r"),
    "bom": "\ufeff" + KALDI,
    "no last line end": KALDI.strip(),
    "tabs": KALDI.replace(" ", "\t"),
    "tabs and spaces": KALDI.replace("7 ", "7\t"),
    "aligned": KALDI.replace(" ", "    ").replace("\n", "  \n "),
    "commas": CSV,
    "padded commas": KALDI.replace(" ", " , "),
    "semicolons": KALDI.replace(" ", ";").replace("\n", ";\n") + ";;;\n",
    "quotes": "".join(f'"{line}"\n'.replace(" ", '","') for line in KALDI.splitlines()),
    "blank lines and comments": "# made by a script\n\n" + KALDI.replace("\n", "\n \n# a b\n"),
    "header": "Enroll_ID Test_ID Target\n" + KALDI,
    "title": "sep=,\nTrials of the pilot study\n\nmodel,test,label\n" + CSV,
    "odd label name": "model,test,outcome\n" + CSV,
    "capitals": KALDI.replace("target", "TARGET"),
    "tgt and imp": KALDI.replace("nontarget", "imp").replace("target", "tgt"),
    "digits": KALDI.replace("nontarget", "0").replace("target", "1"),
    "voxceleb": "1 007 NA\n0 José ../x\n0 007 <b>x</b>\n",
    "other order": "label\ttest\tmodel\n1\tNA\t007\n0\t../x\tJosé\n0\t<b>x</b>\t007\n",
}


@pytest.mark.parametrize("form", SAVED)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, form):
    assert rows(read_trials(write(tmp_path / "trials", SAVED[form]))) == CLEAN


def test_a_list_without_labels_keeps_its_repeats(tmp_path):
    assert rows(read_trials(write(tmp_path / "t", "a x\na x\n"))) == [("a", "x", None)] * 2


def test_ids_may_be_called_model_and_test(tmp_path):
    assert rows(read_trials(write(tmp_path / "t", "model test nontarget\n"))) == [("model", "test", False)]


def test_further_columns_are_conditions(tmp_path):
    content = "model\ttest\tlabel\tSex\tchannel\na\tx\t1\tMale\tland line\nb\tx\t0\tF\t\n"
    conditions = read_trials(write(tmp_path / "t", content)).conditions
    assert {name: texts(column) for name, column in conditions.items()} == {
        "gender": ["m", "f"],
        "channel": ["land line", ""],
    }


def test_users_can_name_the_columns(tmp_path):
    trials = read_trials(write(tmp_path / "t", "x 9 1 a mic\n"), ["test", "-", "label", "model", "kind"])
    assert (rows(trials), list(trials.conditions)) == ([("a", "x", True)], ["kind"])


@pytest.mark.parametrize(
    "header",
    ["", "model,segment,channel,answer,is_scored," + ",".join(f"condition{n}" for n in range(1, 10))],
)
def test_the_key_of_2010_has_is_scored_before_its_nine_conditions(tmp_path, caplog, header):
    lines = ["10,x,a,target,Y,N,N,N,N,Y,N,N,N,N", "10,y,a,target,N,Y,N,N,N,Y,N,N,N,N"]
    lines += ["20,x,a,nontarget,Y,Y,N,N,N,N,N,N,N,Y"]
    trials = read_trials(write(tmp_path / "key", "\n".join([header, *lines])))
    assert rows(trials) == [("10", "x:a", True), ("20", "x:a", False)]
    flags = {name: "".join(texts(column)) for name, column in trials.conditions.items()}
    expected = {1: "NY", 5: "YN", 9: "NY"}
    assert flags == {f"condition{n}": expected.get(n, "NN") for n in range(1, 10)}
    assert "left out 1 trial" in caplog.text


def test_the_key_of_2008_has_eight_conditions_and_every_trial_counts(tmp_path):
    trials = read_trials(write(tmp_path / "key", "10,x,a,target,N,N,N,N,N,N,N,Y\n"))
    assert [texts(trials.conditions[f"condition{n}"]) for n in (1, 8)] == [["N"], ["Y"]]


def test_nist_keys(tmp_path, caplog):
    trials = read_trials(write(tmp_path / "2008", "10,xqaa,a,target,Y,N\n10,xqaa.sph,B,nontarget,N,N\n"))
    assert rows(trials) == [("10", "xqaa:a", True), ("10", "xqaa:b", False)]
    assert texts(trials.conditions["condition1"]) == ["Y", "N"]
    line = "{} 2 3 4 5 6 B 8 9 M1 11 12 13 14 15 {} 17\n"
    trials = read_trials(write(tmp_path / "2006", line.format("x", "target") + line.format("y", "bad")))
    assert rows(trials) == [("M1", "x:b", True)]
    assert "left out 1 trial" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a x target\nb x target\n\na x nontarget\n", r"t:4: .*'a x' has another label in line 1"),
        ("a x target\nb x tagret\nc x target\n", r"t:2: 'tagret' is not a label"),
        ("a x target\nb x\nc x target\n", r"t:2: has 2 field"),
        ("a x\nb x target\nc x\n", r"t:2: has 3 field"),
        ("a,x,target\n,x,target\n", r"t:2: the model is empty"),
        ('a x target\n"b x target\nc x target\n', r"t:2: the quotes are broken"),
        ("a x target\nmodel test label\nb x target\n", r"t:1: looks like data"),
        ("model,test,label,label\na,x,1,0\n", "two columns are named 'label'"),
        ("a x target\nJosé x target\n".encode("latin-1"), r"t:2: is not UTF-8"),
        ("a x target\n".encode("utf-16"), "UTF-8"),
        ("", "holds no trials"),
        ("model test label\n", "holds no trials"),
        ("a\nb\n", "too few"),
        ("a x 1\nb x 1\n" + "c x maybe\nd x 0\n" * 200, "200 lines with a bad label in all"),
        pytest.param("a x\n" + "b" * (text.LINE_LIMIT + 1), "t:2: the line is longer", id="long line"),
    ],
)
def test_faults_are_named_by_line(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read_trials(write(tmp_path / "t", content))


def test_line_numbers_survive_any_block_boundary(tmp_path, monkeypatch):
    path = write(tmp_path / "t", "# é\r\nmodel test label\r\n" + "é x 1\r\n\r\n" * 3 + "é x 0\r\n")
    for size in range(3, 30):
        monkeypatch.setattr(text, "_BLOCK", size)
        with pytest.raises(UserError, match=r"t:9: .* in line 7"):
            read_trials(path)


ids = st.text("aA01é.-/<>\"' ,;#", min_size=1, max_size=5).filter(
    lambda s: s.strip(' ,;"') and s == s.strip()
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.dictionaries(st.tuples(ids, ids), st.booleans(), min_size=1, max_size=6),
    st.sampled_from(",;\t "),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.booleans(),
)
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, trials, delimiter, end, quote_all):
    expected = [(*pair, label) for pair, label in trials.items()]
    quote_all |= any(model.startswith("#") for model, _ in trials)
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=delimiter, lineterminator=end, quoting=int(quote_all))
    writer.writerows([("model", "test", "label"), *expected])
    assert rows(read_trials(write(tmp_path_factory.getbasetemp() / "csv", buffer.getvalue()))) == expected


pieces = [*'ab01 ,;\t"#\n\r', "target", "model", "test", "label", "\n", " ", "é", "\0", "x^"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(pieces), max_size=25).map("".join))
def test_any_text_gives_trials_or_a_message_whatever_comment_follows(tmp_path_factory, content):
    def outcome(ending):
        try:
            return rows(read_trials(write(tmp_path_factory.getbasetemp() / "any", content + ending)))
        except UserError as error:
            return str(error)

    assert outcome("\n") == outcome("\n# comment\n")
