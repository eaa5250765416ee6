"""The benchmark harness computes and reports rightly. Nothing here depends on speed."""

import json
import sys

import pytest

from benchmarks.__main__ import main, records
from benchmarks.harness.generated import Shape, write_audio_corpus, write_frame_corpus
from benchmarks.harness.process import Failed, python
from benchmarks.harness.race import Row, Side, agree, race
from benchmarks.harness.report import markdown
from benchmarks.scale.forecast import Profile
from rkhs_dask.corpus.load import SetPaths
from tests.manifests.loading import load_corpus

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks are for Linux")


def side(name, *seconds):
    return Side(name, dict, installed=bool(seconds), seconds=list(seconds))


def test_sides_take_turns_and_a_partial_one_is_scaled():
    order = []
    first = Side("first", lambda: order.append(1), clock=lambda _: 2.0, scale=10)
    second = Side("second", lambda: order.append(2), warm=True)
    race([first, second, Side("absent", lambda: order.append(3), installed=False)], 2, timeout=1e9)
    assert order == [2, 1, 2, 1, 2]
    assert first.seconds == [20, 20]


def test_the_fastest_peer_decides_and_an_absent_one_is_shown():
    peers = [side("slow", 30), side("absent"), side("quick", 4, 6, 8)]
    row = Row("work", side("ours", 1, 2, 4), peers, 2.5)
    assert row.ratio(row.fastest) == (3, 1, 8)
    assert row.verdict == "met, among the installed peers"
    assert "| absent | not installed |" in markdown(records(row))
    assert Row("work", row.ours, peers, 4).verdict == "missed"
    assert Row("work", row.ours, peers, 2, shortfall="error").verdict == "missed: error"
    assert Row("work", row.ours, [side("absent")], 2).verdict == "not measured"


@pytest.mark.parametrize("difference", [0.2, float("nan")])
def test_sides_that_disagree_are_refused(difference):
    with pytest.raises(Failed, match="peer: the gap"):
        agree(side("peer"), "the gap", difference, 0.1)


def test_a_command_is_confined_and_its_failure_is_reported():
    assert python("-c", "import os; print(len(os.sched_getaffinity(0)))", cores=1).output == "1\n"
    with pytest.raises(Failed, match="broken"):
        python("-c", "raise SystemExit('broken')", cores=1)


def test_the_forecast_shares_out_only_what_has_tasks_enough(tmp_path):
    spans = [["wide", 1, 1, start, start + 2] for start in (1, 1, 3, 3)]
    spans += [["narrow", 5, 5, 5, 6], ["narrow", 6, 6, 6, 7]]
    (tmp_path / "log").write_text("\n".join(map(json.dumps, spans)))
    profile = Profile.read(tmp_path / "log", seconds=8)
    assert [profile.seconds(workers) for workers in (1, 2, 100)] == [12, 8, 6]
    assert (profile.idle, profile.serial) == (2, 4)
    assert profile.serial_share == pytest.approx(4 / 12)
    assert profile.seconds(100, tasks_a_second=0.5) == 14


@pytest.mark.parametrize("write", [lambda *given: write_audio_corpus(*given, voices=2), write_frame_corpus])
def test_generated_corpora_have_their_shape(tmp_path, write):
    write(tmp_path, Shape((8, 4, 6), (1, 1, 1), 10))
    paths = SetPaths(*(tmp_path / name for name in ("dev_enroll", "dev_test", "dev_trials")))
    corpus = load_corpus(tmp_path / "background", {"dev": paths})
    dev = corpus.sets["dev"]
    assert (len(corpus.background), len(dev.models), len(dev.test), len(dev.trials)) == (8, 4, 6, 10)


def test_the_command_prints_a_table_and_saves_it(tmp_path, capsys):
    assert (
        main(["glds", "--quick", "--hours", "0.05", "--repeats", "2", "--json", str(tmp_path / "out")]) == 0
    )
    assert "| GLDS mapping |" in capsys.readouterr().out
    assert len(json.loads((tmp_path / "out").read_text())["records"][0]["Data"]["ours"]) == 2
