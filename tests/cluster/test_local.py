import os
import re
import shutil
import signal
import socket
import urllib.request
from contextlib import suppress

import pytest
from numpy.testing import assert_allclose

from rkhs_dask.cluster import progress
from rkhs_dask.cluster.connect import Connection
from rkhs_dask.cluster.page import JobPage
from rkhs_dask.cluster.watchdog import Watchdog
from tests.cluster.rig import SMALL, paper_scores, relisted, until, write_config

MARKUP = "<img/src=x/onerror=document.title=1>"


def without_progress(output):
    """How many progress lines a run prints depends on the machine's load."""
    return [line for line in output.splitlines() if not re.match(r"Dashboard: |\w+: \d+/\d+, ", line)]


def test_a_default_run_stays_on_loopback_and_keeps_a_log(gated, expected, start, tmp_path):
    (tmp_path / "work/logs").mkdir(parents=True)
    (tmp_path / "work/logs/run.log").write_text("mine")
    with socket.socket() as taken:
        with suppress(OSError):
            taken.bind(("127.0.0.1", 8787))
            taken.listen()
        run = start("rkhs_dask", "run", write_config(tmp_path, gated), "--workers", 2)
        port = int(run.said(r"Dashboard: http://127.0.0.1:(\d+)/job")[1])
    until((tmp_path / "reading").exists)
    sockets = run.listening()
    assert port in [address.port for address in sockets] and len(sockets) >= 6
    assert {address.ip for address in sockets} == {"127.0.0.1"}
    (tmp_path / "go").touch()
    assert run.end() == 0
    assert "warn" not in run.output.lower() and "\x1b" not in run.output
    assert_allclose(paper_scores(tmp_path), expected, atol=1e-5)
    (log,) = (tmp_path / "work/logs").glob("2*.log")
    assert "representers: 1/1, done" in log.read_text() and log.read_text().endswith("finished\n")
    assert (tmp_path / "work/logs/run.log").read_text() == "mine"


@pytest.mark.parametrize(
    ("send", "number"),
    [
        (os.killpg, signal.SIGINT),
        pytest.param(os.kill, signal.SIGTERM, marks=pytest.mark.long),
        pytest.param(os.killpg, signal.SIGHUP, marks=pytest.mark.long),
    ],
)
def test_an_interruption_leaves_nothing_behind(gated, start, tmp_path, send, number):
    run = start("rkhs_dask", "run", write_config(tmp_path, gated), "--workers", 1)
    until((tmp_path / "reading").exists)
    send(run.process.pid, number)
    assert run.end() == 130
    assert without_progress(run.output) == ["interrupted. Finished work is kept"]


def test_an_interruption_while_the_workers_start_leaves_nothing_behind(voices, start, tmp_path):
    (tmp_path / "slow.py").write_text("import time\nopen('starting', 'w').close()\ntime.sleep(1000)\n")
    slow = {"DASK_DISTRIBUTED__WORKER__PRELOAD": repr([str(tmp_path / "slow.py")])}
    run = start("rkhs_dask", "run", write_config(tmp_path, voices, workers=1, dashboard_port=0), env=slow)
    until((tmp_path / "starting").exists)
    os.killpg(run.process.pid, signal.SIGINT)
    assert run.end() == 130 and without_progress(run.output) == ["interrupted. Finished work is kept"]


@pytest.mark.extended
def test_the_job_page_in_a_browser(voices, start, tmp_path):
    browser_path = shutil.which("chromium") or pytest.skip("needs chromium on the PATH")
    playwright = pytest.importorskip("playwright.sync_api")
    corpus = relisted(voices, tmp_path / "lists", str)
    listed = corpus / "background/wav.scp"
    first, *others = listed.read_text().splitlines()
    listed.write_text("\n".join([f"{first.split()[0]} /missing/{MARKUP}.wav", *others, ""]))
    trials = corpus / "dev_trials"
    trials.write_text(trials.read_text().replace("nontarget", "target", 2))  # so that there are errors
    # Workers hold the second system back, so that the first one's error rates show during the run.
    (tmp_path / "hold.py").write_text(
        "import contextlib, distributed, os, time\n"
        "from rkhs_dask.storage.store import Store\n"
        "def write(store, key, entry, write=Store.write):\n"
        "    if key.startswith('projection'):\n"
        "        with contextlib.suppress(FileExistsError):\n"
        "            os.symlink(key, 'first')\n"
        "        distributed.secede()\n"
        "        while os.readlink('first') != key and not os.path.exists('go'):\n"
        "            time.sleep(0.1)\n"
        "    write(store, key, entry)\n"
        "def dask_setup(_):\n"
        "    Store.write = write\n"
    )
    systems = SMALL | {"raw": SMALL["paper"] | {"standardise": False}}
    config = write_config(tmp_path, corpus, systems, workers=2, dashboard_port=0, performance_report=True)
    hold = {"DASK_DISTRIBUTED__WORKER__PRELOAD": repr([str(tmp_path / "hold.py")])}
    run = start("rkhs_dask", "run", config, "--skip-bad", env=hold)
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=browser_path).new_page()
        page.set_default_timeout(40_000)
        page.goto(run.said(r"Dashboard: (\S+)")[1])
        page.wait_for_selector(".rates td")
        page.screenshot(path=tmp_path / "job.png", full_page=True)
        system, _, eer, _ = page.locator(".rates td").all_inner_texts()
        assert system in systems and MARKUP in page.inner_text(".bad") and not page.locator("img").count()
        assert "real time" in page.inner_text("dl") and "running" in page.inner_text("dl")
        assert {"frames", "representers", "mapping", "scores"} < set(page.locator("td").all_inner_texts())
        page.click("text=Dask's tasks")
        page.wait_for_selector("canvas")
        page.screenshot(path=tmp_path / "status.png")
        page.click("a[href=job]")
        page.wait_for_selector(".rates td")
        (tmp_path / "go").touch()
        assert run.end() == 0
        page.wait_for_selector("#gone")
    assert run.said(rf"{system} +dev +([\d.]+)")[1] + "%" == eer
    (report,) = (tmp_path / "work/logs").glob("*.html")
    assert "Dask Performance Report" in report.read_text() and "representers" in report.read_text()


def test_a_long_single_task_keeps_giving_lines(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LINE_SECONDS", -1)
    with progress.Progress() as shown:
        shown.expect("representers", 1)
        shown.start("representers")
        shown.round("representers")
        shown.tick()
    line = capsys.readouterr().err
    assert line.startswith("representers: 0/1, running for 0:00:") and line.endswith(", round 1\n")


def test_stages_keep_the_order_in_which_they_were_first_expected(client):
    shown = progress.Progress(quiet=True)
    for name in ("frames", "vectors", "scores", "frames"):
        shown.expect(name, 1)
    shown.start("scores")
    with JobPage("job", shown, Watchdog(Connection(client), 1, print), list) as page:
        pass
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(page.link) as answer:
        assert re.findall(r'aria-label="(\w+)"', answer.read().decode()) == ["frames", "vectors", "scores"]


def test_the_local_scheduler_turns_away_a_client_without_its_key():
    from distributed import Client

    from rkhs_dask.cluster.local import local_cluster
    from rkhs_dask.cluster.settings import Cluster

    with local_cluster(Cluster(workers=1, dashboard_port=0)) as cluster, pytest.raises(OSError):
        Client(cluster.scheduler_address.replace("tls://", "tcp://"), timeout=1, set_as_default=False)
