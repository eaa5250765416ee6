"""`evaluate --output`, and the error rates and plots by condition."""

import csv
import shutil
import stat
import subprocess
from pathlib import Path

import numpy as np
import pytest
from pypdf import PdfReader

import rkhs_dask
from rkhs_dask.errors import UserError
from rkhs_dask.report import evaluation_output
from tests.evaluation.test_evaluate_command import MODELS, SCORES, TARGET, TESTS, run, write

AWKWARD_NAMES = ["[a]*b", r"\input{x}", "50%&$#^~", "<a|b>--c", "=1+1", "José"]
ROOMS = np.resize(AWKWARD_NAMES, len(SCORES))
KINDS = np.where(TARGET, "true", np.resize(["near", "far"], len(SCORES)))
OPTIONS = "scores", "key", "--key-columns", "model,test,label,[room,kind", "--threshold", "1.5"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("scores", MODELS, TESTS, SCORES)
    write("key", MODELS, TESTS, TARGET * 1, ROOMS, KINDS)


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr(evaluation_output, "render", lambda chart, salt: ("", b""))


def read_csv(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def test_every_condition_has_a_plot_and_its_error_rates():
    assert "Error rates at the threshold 1.5" in run(*OPTIONS)
    assert sorted(path.name for path in Path().iterdir()) == ["key", "scores"]
    metrics = run(*OPTIONS, "--json", "--output", "paper")
    assert {path.stem for path in Path("paper").glob("*.pdf")} == {"det", "det-room", "det-kind"}
    assert "kind = near (with all targets)" in PdfReader("paper/det-kind.pdf").pages[0].extract_text()
    rows = read_csv("paper/error-rates.csv")
    assert len(rows) == 9 and "'=1+1" in [row["value"] for row in rows]
    for row in rows:
        is_chosen = (KINDS if row["condition"] == "kind" else ROOMS) == row["value"].lstrip("'")
        errors = {"p_miss": SCORES[is_chosen & TARGET] < 1.5, "p_fa": SCORES[is_chosen & ~TARGET] >= 1.5}
        assert all(row[name] == (str(error.mean()) if len(error) else "") for name, error in errors.items())
    eer = read_csv("paper/metrics.csv")[0]
    assert [float(eer[key]) for key in ("value", "low", "high")] == [
        metrics["eer"],
        *metrics["intervals"]["eer"],
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex with booktabs")
def test_the_tables_compile_and_names_stay_text(no_plots):
    write("other_%", MODELS, TESTS, np.roll(SCORES, 1))
    run(*OPTIONS, "--output", ".", "--against", "other_%", "--p-target", "0.01", "--p-target", "0.005")
    tables = "".join(rf"\input{{{path.name}}}\newpage" for path in Path().glob("*.tex"))
    Path("main.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{tables}\end{{document}}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "main"], check=True, capture_output=True, input=b"")
    pages = ["".join(page.extract_text().split()) for page in PdfReader("main.pdf").pages]
    assert len(pages) == 4
    assert all(text in "".join(pages) for text in ("[room=[a]*b", r"\input{x}", "50%&$#", "<a|b>--c"))


def test_only_our_own_unedited_files_are_replaced_or_removed(no_plots, umask_022):
    Path("scores").chmod(0o600)
    run(*OPTIONS, "--output", "paper")
    assert stat.S_IMODE(Path("paper/metrics.csv").stat().st_mode) == 0o600
    Path("paper/conditions.tex").write_text("edited")
    with pytest.raises(UserError, match=r"conditions\.tex would be replaced"):
        run(*OPTIONS[:4], "--output", "paper")
    assert read_csv("paper/error-rates.csv")[0]["threshold"] == "1.5"
    rkhs_dask.evaluate(SCORES, TARGET, output="paper")
    names = sorted(path.name for path in Path("paper").glob("[a-z]*"))
    assert names == ["conditions.tex", "det.pdf", "det.svg", "metrics.csv", "metrics.json", "metrics.tex"]
    shutil.copy("scores", "metrics.csv")
    for output, cause in ((".", "is an input"), ("key", "must be a directory")):
        with pytest.raises(UserError, match=cause):
            run("metrics.csv", "key", "--output", output)


def test_a_diarization_gets_its_table():
    for name, end in (("a.rttm", 3), ("b.rttm", 4)):
        Path(name).write_text(f"SPEAKER call_1 1 0 {end} <NA> <NA> x <NA> <NA>\n")
    run("a.rttm", "b.rttm", "--output", "paper")
    assert [(row["recording"], row["der"]) for row in read_csv("paper/diarization.csv")] == [
        ("call_1", "0.25"),
        ("", "0.25"),
    ]
    assert r"call\_1 & 25.00 & " in Path("paper/diarization.tex").read_text()
