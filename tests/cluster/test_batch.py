"""Batch clusters against stand-ins for the batch system's commands. test_slurm.py uses the real one."""

import os
import signal
import stat
from importlib.util import find_spec

import pytest

from rkhs_dask import Experiment, UserError
from rkhs_dask.cluster import scaling
from rkhs_dask.cluster.connect import connect
from rkhs_dask.cluster.settings import Cluster
from tests.cluster.rig import until, write_config

pytestmark = pytest.mark.skipif(not find_spec("dask_jobqueue"), reason="needs dask-jobqueue")


@pytest.fixture
def commands(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")

    def install(**scripts):
        for name, script in scripts.items():
            (tmp_path / "bin" / name).write_text(f"#!/bin/sh\ncd {tmp_path}\n{script}\n")
            (tmp_path / "bin" / name).chmod(0o755)

    install(**dict.fromkeys(["squeue", "qstat", "bjobs"], "true"))
    install(**dict.fromkeys(["scancel", "qdel", "bkill"], "echo $1 >>cancelled"))
    return install


@pytest.mark.parametrize(
    ("kind", "submit", "directives"),
    [
        ("slurm", "sbatch", ["-p short", "-A voices", "-t 01:00:00", "--cpus-per-task=2"]),
        ("pbs", "qsub", ["-q short", "-A voices", "walltime=01:00:00", "ncpus=2", "#PBS -S /bin/bash"]),
        ("sge", "qsub", ["-q short", "-P voices", "h_rt=01:00:00", "#$ -S /bin/bash"]),
        ("lsf", "bsub", ["-q short", '-P "voices"', "-W 1:00\n", "-n 2"]),
    ],
)
def test_jobs_use_private_keys_and_are_cancelled(commands, tmp_path, kind, submit, directives):
    commands(**{submit: 'cat "$@" >draft; mv draft script; echo 7'}, lsid="echo LSF Standard 10.1")
    commands(**dict.fromkeys(["squeue", "qstat", "bjobs"], "echo 7"))
    table = {"queue": "short", "account": "voices", "walltime": "01:00:00", "cores": 2, "workers": 3}
    logs, on_ctrl_c = tmp_path / "my logs", signal.getsignal(signal.SIGINT)
    with connect(Cluster(kind=kind, interface="lo", dashboard_port=0, **table), tmp_path, logs) as joined:
        until((tmp_path / "script").exists)
        script, (key,) = (tmp_path / "script").read_text(), logs.glob("*/*.pem")
        assert [stat.S_IMODE(path.stat().st_mode) for path in (key, key.parent)] == [0o600, 0o700]
        assert joined.client.cluster.scheduler.http_server.address == "127.0.0.1"
    assert signal.getsignal(signal.SIGINT) is on_ctrl_c
    for part in [*directives, " tls://127.0.0.1:", f"--tls-key '{key}'", "--lifetime 3300s", "--nworkers 2"]:
        assert part in script
    assert "MEMORY__PAUSE=False" in script
    assert not list(logs.iterdir()) and (tmp_path / "cancelled").read_text() == "7\n"


@pytest.mark.parametrize(("kind", "submit"), [("slurm", "sbatch"), ("lsf", "bsub")])
def test_a_refused_job_is_reported_in_the_batch_systems_words(commands, voices, tmp_path, kind, submit):
    commands(**{submit: "echo 'shrot: No such queue.' >&2; exit 1"}, lsid="echo LSF Standard 10.1")
    with pytest.raises(UserError, match=rf"^{submit} refused the job: shrot: No such queue.$"):
        Experiment.from_toml(write_config(tmp_path, voices, kind=kind, interface="lo", workers=2)).run()


def test_a_job_in_a_hidden_partition_of_another_cluster_stays_queued(commands, tmp_path, monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "another")
    commands(
        sbatch="echo Submitted batch job 7 on cluster east2",
        squeue='case "$SQUEUE_PARTITION$*" in --all*--clusters=east2) echo 7;; esac; echo >>asked',
        scancel='echo "$@" >>cancelled',
    )
    with connect(Cluster(kind="slurm", interface="lo", dashboard_port=0, workers=1), tmp_path, tmp_path):
        until(lambda: (tmp_path / "asked").exists() and len((tmp_path / "asked").read_text()) > 1)
        assert not (tmp_path / "cancelled").exists()
    assert (tmp_path / "cancelled").read_text() == "--clusters=east2 7\n"


def test_jobs_that_die_at_once_are_reported_with_their_log(commands, voices, tmp_path):
    commands(sbatch='bash "$1"; echo $$')
    table = {"workers": scaling.FAILURES, "prologue": ["echo no such module >&2; exit 1"]}
    with pytest.raises(UserError, match=r"jobs keep ending before their workers join.*\nno such module"):
        Experiment.from_toml(write_config(tmp_path, voices, kind="slurm", interface="lo", **table)).run()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"walltime": "4h"}, "HH:MM:SS"),
        ({"memory": "4"}, "4GB"),
        ({"queue": "a\nrm x"}, "one word"),
        ({"scheduler": "node7"}, "HOST:PORT"),
        ({"tls_ca": "ca.pem"}, "tls_cert"),
        ({"kind": "slurm", "cores": 8, "workers": 2}, "less than one job"),
    ],
)
def test_bad_settings(voices, tmp_path, table, message):
    with pytest.raises(UserError, match=message):
        Experiment.from_toml(write_config(tmp_path, voices, **table))
