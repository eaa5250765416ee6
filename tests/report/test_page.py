from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from pypdf import PdfReader

from rkhs_dask.calibration.scored import REJECT
from rkhs_dask.corpus.records import Column
from rkhs_dask.evaluation.assess import assess
from rkhs_dask.evaluation.measure import measure
from rkhs_dask.evaluation.measurement import Decisions
from rkhs_dask.evaluation.metrics import NIST, Criteria, costs
from rkhs_dask.evaluation.speakers import SpeakerPairs
from rkhs_dask.report.facts import RunFacts, RunWarning, Skipped
from rkhs_dask.report.page import write_report
from rkhs_dask.report.table import results_table
from tests.evaluation.simulated import draw_scores, full_key

pytestmark = pytest.mark.filterwarnings("error")
MARKUP = '<img src=x onerror="document.title=1"></pre></svg>'
NAMES = ["_José $x$ & <b>co</b>", "../../up", "UP", "bell\x07", "long" * 40, "日本 हिन्दी", MARKUP]
KEY = full_key(12, tests=4)
SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Awkward names, a skipped recording, a fusion, and sweeps over numbers and over words."""
    test = Column([f"{name}{MARKUP}" for name in KEY.trials.test.names], KEY.trials.test.codes)
    keys = dict.fromkeys(["dev", "eval"], replace(KEY, trials=replace(KEY.trials, test=test)))
    sweeps = {
        "size": {f"m{m}{z}": {"count": m, "standardise": z} for m in (64, 256, 1024) for z in (True, False)},
        MARKUP: {name: {"strategy": name} for name in NAMES},
    }
    scores = {
        system: {name: np.where(test.codes == 0, REJECT, draw_scores(KEY, i + len(name))) for name in keys}
        for i, system in enumerate([*sweeps["size"], *NAMES])
    }
    assessment = assess(keys, scores, fusions={"fused": NAMES[:2]})
    settings = {NAMES[0]: {"kernel": {"degree": 7}, "note": MARKUP}}
    skipped = [Skipped(test.names[0], "wav.scp:1", MARKUP, 24)]
    warnings = [RunWarning(MARKUP * 5), RunWarning(MARKUP, tuple(NAMES))]
    facts = RunFacts(
        f"\n# {MARKUP}\nwork = 'w'\n", settings, sweeps, skipped, {"frames": 1.5}, {"numpy": "2"}, warnings
    )
    folder, files = tmp_path_factory.mktemp("report"), write_report(assessment, keys, facts)
    (folder / "plots").mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return assessment, facts, folder, files


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_in_a_browser(study, browser, width):
    assessment, facts, folder, _ = study
    page, requests, complaints = browser.new_page(viewport={"width": width, "height": 800}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto((folder / "report.html").as_uri())
    assert len(requests) == 1 and not complaints

    page.locator("#results").get_by_role("link", name=NAMES[0]).first.click()
    assert page.locator("details[open] > summary", has_text=NAMES[0]).count() == 1
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("img, script").count() == 0
    ids = page.eval_on_selector_all("[id]", "all => all.map(one => one.id)")
    assert len(ids) == len(set(ids))
    assert page.locator("#config").text_content() == facts.config
    assert MARKUP in page.locator("#skipped").inner_text()
    assert page.locator("#warnings").inner_text().count(MARKUP) == 7
    assert assessment.ranking("eval")[0] in page.locator("#summary").inner_text()

    best = page.locator("#results .best").first.inner_text()
    figures = assessment.metrics[assessment.ranking("dev")[0]]["dev"]
    assert all(f"{100 * value:.2f}" in best for value in [figures["eer"], *figures["intervals"]["eer"]])
    links = page.eval_on_selector_all("figcaption a", "all => all.map(a => a.getAttribute('href'))")
    assert sorted(links) == sorted(f"plots/{path.name}" for path in (folder / "plots").iterdir())
    cut_off = """all => all.filter(text => {
        const inner = text.getBoundingClientRect(), outer = text.ownerSVGElement.getBoundingClientRect();
        const beyond = inner.left < outer.left || inner.right > outer.right || inner.bottom > outer.bottom;
        return inner.width && beyond;
    }).map(text => text.textContent)"""
    assert page.eval_on_selector_all("svg text", cut_off) == []


def test_plots_have_safe_distinct_names_and_keep_their_text(study):
    assessment, _, folder, files = study
    assert all(name == name.lower() and name.count("/") <= 1 and ".." not in name for name in files)
    assert sum(name.startswith("plots/scores-dev") for name in files) == 2 * len(assessment.scores)
    svgs = [ElementTree.parse(path) for path in folder.glob("plots/*.svg")]
    assert {NAMES[0], MARKUP, "bell\\x07", "日本 हिन्दी"} <= {
        text.text for svg in svgs for text in svg.iter(f"{SVG}text")
    }
    pages = [page for path in folder.glob("plots/det-dev*.pdf") for page in PdfReader(path).pages]
    assert len(pages) == 3 and any(NAMES[0] in page.extract_text() for page in pages)


def test_a_report_without_dev_is_the_same_bytes_under_any_matplotlib_settings(monkeypatch):
    keys = {"eval": KEY}
    assessment = assess(keys, {"a": {"eval": draw_scores(KEY)}})
    files = write_report(assessment, keys, RunFacts())
    plots = ["det-eval", "det-eval-gender", "scores-eval-a"]
    assert set(files) == {
        "report.html",
        *(f"plots/{name}.{kind}" for name in plots for kind in ("svg", "pdf")),
    }
    assert f"{100 * assessment.metrics['a']['eval']['eer']:.2f}" in files["report.html"].decode()
    assert b"/FontFile2" in files["plots/det-eval.pdf"]

    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    with matplotlib.rc_context({"text.usetex": True, "savefig.bbox": "tight", "font.size": 30}):
        assert write_report(assessment, keys, RunFacts()) == files
        assert matplotlib.rcParams["font.size"] == 30 and matplotlib.rcParams["svg.hashsalt"] is None


@pytest.mark.parametrize("kind", ["unlabelled", "separable", "inverted", "constant", "unscored", "tiny"])
def test_degenerate_runs_still_get_a_report(kind):
    key = full_key(2, 1, 1) if kind == "tiny" else full_key(12, tests=4, labelled=kind != "unlabelled")
    target = KEY.trials.target.astype(np.float32)
    special = {
        "separable": target,
        "inverted": -target,
        "constant": 0 * target,
        "unscored": 0 * target + REJECT,
    }
    scores = {name: {"dev": special.get(kind, draw_scores(key))} for name in "ab"}
    facts = RunFacts(sweeps={"f": {"a": {"k": 0}, "b": {"k": 1}}})
    files = write_report(assess({"dev": key}, scores), {"dev": key}, facts)
    page = files["report.html"].decode()
    assert "nan" not in page.lower() and "inf," not in page
    assert ("plots/det-dev.pdf" in files) == ("no labels" not in page) == (kind != "unlabelled")
    assert ("optimistic" in page) == (kind == "tiny")


def page_of(scores, accepted):
    """The figures and the report of a system that made these decisions."""
    assessment = assess({"dev": KEY}, {"a": {"dev": scores}})
    names = costs(NIST)
    decisions = Decisions(scores, dict.fromkeys(names, accepted), dict.fromkeys(names), "by fold")
    assessment.measurements["a"]["dev"] = measure(KEY, SpeakerPairs(KEY), scores, decisions, Criteria())
    return assessment.metrics["a"]["dev"], write_report(assessment, {"dev": KEY}, RunFacts())[
        "report.html"
    ].decode()


def test_the_results_state_the_error_rates_of_the_decisions():
    scores, target = draw_scores(KEY), KEY.trials.target
    results = page_of(scores, scores >= 2)[1].partition('id="results"')[2].partition("</section>")[0]
    assert f"<td>{100 * np.mean(scores[target] < 2):.2f}<" in results
    assert f"<td>{100 * np.mean(scores[~target] >= 2):.3f}<" in results


def test_a_cost_below_its_minimum_is_explained():
    odd = KEY.trials.model.codes % 2
    scores = draw_scores(KEY) + 4 * odd
    figures, page = page_of(scores, scores >= 2 + 4 * odd)
    assert figures["act_dcf"] < figures["min_dcf"] and "act_dcf is below min_dcf" in figures["reason"]
    assert f"{figures['act_dcf']:.3f}†" in page and "† Below its minimum" in page
    assert "differ between trials" in results_table({"a": {"dev": figures}}).caption.plain
    assert "†" not in page_of(scores, scores >= 4)[1]
