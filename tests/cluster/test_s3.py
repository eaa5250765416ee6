import os
import socket
import subprocess
import sys

import fsspec
import pytest
from distributed.protocol.pickle import dumps
from numpy.testing import assert_allclose

from rkhs_dask import Experiment, UserError
from rkhs_dask.engine.submitter import Submitter
from rkhs_dask.storage import lease
from rkhs_dask.storage.folder import Folder
from tests.cluster.rig import SECRETS, objects, s3_server, scores, until, uploaded, write_config
from tests.storage.neighbours import PATTERNS, check_that_neighbours_are_left_alone

s3fs = pytest.importorskip("s3fs")
pytest.importorskip("moto")


@pytest.fixture(scope="module")
def s3():
    with s3_server() as (environment, client), pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()
        yield client
        s3fs.S3FileSystem.clear_instance_cache()


def test_a_run_on_s3_gives_the_same_scores_and_leaks_no_credential(
    s3, client, voices, expected, tmp_path, monkeypatch, capsys
):
    payloads, compute = [], Submitter.compute
    monkeypatch.setattr(
        Submitter, "compute", lambda *call: (payloads.append(dumps(call[1:])), compute(*call))[1]
    )
    lists = uploaded(s3, voices, tmp_path / "lists")
    config = write_config(tmp_path, lists, work="s3://speech/my run", performance_report=True)
    Experiment.from_toml(config).run(client)
    stored, said = objects(s3, "my run/"), capsys.readouterr().err
    assert_allclose(scores(stored["my run/results/paper/dev.scores"].decode()), expected, atol=1e-5)
    assert sorted(key.rpartition(".")[2] for key in stored if "/logs/" in key) == ["html", "log"]
    assert "my run/results/report.html" in stored and not any("/locks/" in key for key in stored)
    assert any(b"s3://speech/audio" in payload for payload in payloads)
    everything = b"".join([*stored.values(), *payloads, said.encode()])
    assert not any(secret.encode() in everything for secret in SECRETS.values())
    Experiment.from_toml(config).run(client)
    assert "Nothing to compute" in capsys.readouterr().err


def test_a_file_appears_whole_or_not_at_all(s3):
    with pytest.raises(KeyError), Folder("s3://speech/half").writing("scores") as file:
        file.write(b"half")
        raise KeyError
    assert not objects(s3, "half/")


def test_a_second_run_is_kept_out(s3):
    folder = Folder("s3://speech/locked/stages")
    with folder.locked(), pytest.raises(UserError, match=f"another run .*process {os.getpid()}"):
        folder.locked().__enter__()
    assert not objects(s3, "locked/")


def test_the_locks_of_dead_runs_lapse(s3, monkeypatch):
    folder = Folder("s3://speech/dead/stages")
    ended = subprocess.Popen(["true"])
    ended.wait()
    folder.write(f"locks/a_{ended.pid}_{socket.gethostname()}", b"")
    with folder.locked():
        folder.write(f"locks/b_{ended.pid}_elsewhere", b"")
    with pytest.raises(UserError, match="on elsewhere"):
        folder.locked().__enter__()
    monkeypatch.setattr(lease, "LAPSE_SECONDS", 0)
    with folder.locked():
        assert len(objects(s3, "dead/")) == 1


def test_a_run_that_lost_its_lock_writes_no_results(s3, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.2)
    work = Folder("s3://speech/stalled")

    def write():
        (work / "stages").remove("locks")
        (work / "results").write("scores", b"")

    with (work / "stages").locked(), pytest.raises(UserError, match="another has taken over"):
        until(write, 30)


def test_faults_are_named(s3, voices, tmp_path, monkeypatch):
    def refusal(work):
        s3fs.S3FileSystem.clear_instance_cache()
        with pytest.raises(UserError) as error:
            Experiment.from_toml(write_config(tmp_path, voices, work=work)).run(quiet=True)
        return str(error.value)

    monkeypatch.setattr("rkhs_dask.pipeline.job.warm_up", lambda *_: None)
    assert "bucket does not exist" in refusal("s3://nowhere/work")
    assert "speeck://a/work" in refusal("speeck://a/work")
    for name in SECRETS:
        monkeypatch.delenv(name)
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    assert "Set AWS_ACCESS_KEY_ID" in refusal("s3://speech/work")
    monkeypatch.setitem(sys.modules, "s3fs", None)
    monkeypatch.delitem(sys.modules["fsspec.registry"]._registry, "s3")
    assert "s3" not in fsspec.registry and "rkhs-dask[s3]" in refusal("s3://speech/work")


@pytest.mark.parametrize("name", PATTERNS)
def test_a_path_is_never_a_pattern(s3, name):
    check_that_neighbours_are_left_alone("s3://speech/patterns", name)
