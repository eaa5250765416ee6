"""Real SLURM on this host. `test_with_slurm` runs the other tests again, inside slurm.sh."""

import os
import signal
import subprocess
import time

import numpy as np
import pytest

from rkhs_dask import Experiment, UserError
from rkhs_dask.cluster.connect import connect
from rkhs_dask.cluster.settings import Cluster
from tests.cluster.rig import (
    objects,
    paper_scores,
    s3_server,
    scores,
    until,
    uploaded,
    write_config,
)
from tests.cluster.sandbox import Sandbox

pytestmark = pytest.mark.long
SLURM = {"kind": "slurm", "interface": "lo", "wait": 300}
with_slurm = Sandbox("slurm.sh", ["slurmctld", "munged"])


def queue():
    return subprocess.run(
        ["squeue", "--all", "-h", "-o", "%i"], capture_output=True, text=True, check=True
    ).stdout.split()


@with_slurm
def test_libri_phone_scores_the_same_everywhere(shared, start, tmp_path):
    corpus, systems = shared / "speech", {"paper": {"preset": "rkhs"}}

    def run(name, corpus, env=None, **table):
        command = start("rkhs_dask", "run", write_config(tmp_path / name, corpus, systems, **table), env=env)
        assert command.end(900) == 0, command.output
        return tmp_path / name

    local = paper_scores(run("local", corpus))
    slurm = paper_scores(run("on slurm", corpus, workers=2, **SLURM))
    until(lambda: not queue())
    assert "Registered to: tls://" in " ".join(
        min(tmp_path.glob("on slurm/work/logs/*/*")).read_text().split()
    )
    with s3_server() as (environment, client):
        run(
            "s3",
            uploaded(client, corpus, tmp_path / "lists"),
            environment,
            work="s3://speech/work",
            workers=3,
        )
        (text,) = objects(client, "work/results/paper/dev.scores").values()
    differences = [np.abs(other - local).max() for other in (slurm, scores(text.decode()))]
    print(f"{len(local):,} trials; largest difference on SLURM and on S3: {differences}")
    assert max(differences) <= 1e-5


@with_slurm
def test_jobs_are_replaced_at_their_wall_time_and_when_killed(tmp_path):
    settings = Cluster(workers=2, cores=2, walltime="00:01:00", **SLURM)
    with connect(settings, tmp_path, tmp_path / "logs") as joined:
        client = joined.client

        def job(_):
            time.sleep(1)
            return os.environ["SLURM_JOB_ID"]

        began, first = time.monotonic(), client.submit(job, 0).result(120)
        until(lambda: client.submit(job, 0, pure=False).result(120) != first, 200)
        assert time.monotonic() - began > 45 and first not in queue()
        (second,) = queue()
        subprocess.run(["scancel", "--signal=KILL", "--full", second], check=True)
        until(lambda: second not in queue())
        assert client.submit(job, 1).result(120) not in (first, second)
        joined.check()
    until(lambda: not queue())


@with_slurm
def test_ctrl_c_leaves_no_job_and_no_key(gated, start, tmp_path):
    run = start("rkhs_dask", "run", write_config(tmp_path, gated, workers=6, **SLURM))
    until(lambda: len(queue()) == 6)  # two of them wait for a core
    until((tmp_path / "reading").exists)
    os.killpg(run.process.pid, signal.SIGINT)
    assert run.end() == 130
    until(lambda: not queue(), 60)
    assert not list(tmp_path.rglob("*.pem"))


@with_slurm
def test_a_job_that_squeue_hides_by_default_stays_queued(tmp_path, monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "main")
    with connect(Cluster(workers=1, queue="hidden", **SLURM), tmp_path, tmp_path / "logs") as joined:
        time.sleep(15)
        joined.check()
        monkeypatch.delenv("SQUEUE_PARTITION")
        assert queue() == ["1"]


@with_slurm
def test_a_wrong_partition(voices, tmp_path):
    with pytest.raises(UserError, match="invalid partition specified: shrot"):
        Experiment.from_toml(write_config(tmp_path, voices, queue="shrot", workers=2, **SLURM)).run()


test_with_slurm = with_slurm.outer_test()
