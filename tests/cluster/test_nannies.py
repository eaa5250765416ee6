"""The child process that runs a local cluster's workers."""

import os
import sys
from pathlib import Path

import dask.config
import distributed.system
import pytest
from threadpoolctl import threadpool_info

from rkhs_dask import UserError
from rkhs_dask.cluster.connect import connect
from rkhs_dask.cluster.settings import Cluster
from tests.cluster.rig import until

ONE = Cluster(workers=1, dashboard_port=0)
SCRIPT = """
import subprocess
from pathlib import Path
from rkhs_dask.cluster.connect import connect
from rkhs_dask.cluster.settings import Cluster

Path("noted.py").write_text("print('imported', flush=True)")
print("script", flush=True)
with connect(Cluster(workers=2, dashboard_port=0), Path(), Path(), ["noted"]) as joined:
    joined.client.submit(subprocess.run, "trap '' TERM; touch busy; sleep 1000", shell=True).result()
"""


def test_a_script_needs_no_guard_and_leaves_nothing_when_killed(start, tmp_path, tmp_path_factory):
    (tmp_path / "script.py").write_text(SCRIPT)
    scratch = tmp_path_factory.mktemp("t")
    run = start("script", env={"TMPDIR": str(scratch)})
    until((tmp_path / "busy").exists)
    maps = "".join(Path(f"/proc/{process.pid}/maps").read_text() for process in run.family())
    semaphores = [path for path in Path("/dev/shm").glob("sem.mp-*") if str(path) in maps]
    assert semaphores and list(scratch.glob("rkhs-dask-*"))
    run.process.kill()
    run.end()
    assert run.output.split() == ["script", "imported"]
    assert not list(scratch.glob("rkhs-dask-*")) and not any(path.exists() for path in semaphores)


def test_an_unused_process_ends_with_the_driver(start, tmp_path):
    (tmp_path / "endless.py").write_text("import time\nopen('importing', 'w').close()\ntime.sleep(1000)\n")
    (tmp_path / "script.py").write_text(
        "import os, psutil, time\n"
        "from rkhs_dask.cluster.local import warm_up\n"
        "warm_up(['endless'])\n"
        "warm_up(['endless'])\n"
        "while not os.path.exists('importing'):\n"
        "    time.sleep(0.05)\n"
        "print(len(psutil.Process().children()))\n"
    )
    run = start("script")
    assert run.end() == 0 and run.output == "1\n"


def test_workers_are_set_up_and_restarted_and_the_driver_is_unchanged(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    monkeypatch.setenv("PYTHONPATH", "/the/users/own")
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    environment, interval = dict(os.environ), dask.config.get("distributed.scheduler.work-stealing-interval")

    def state(dask_worker):
        import numpy  # noqa: F401

        threads = {pool["num_threads"] for pool in threadpool_info()}
        return threads, os.environ["PYTHONPATH"], sys.path[-1], dask_worker.memory_manager.memory_limit

    with connect(ONE.replace(workers=2), tmp_path, tmp_path) as joined:
        client, scheduler = joined.client, joined.client.cluster.scheduler
        first = set(scheduler.workers)
        client.run(os._exit, 1, workers=[min(first)], on_error="ignore")
        until(lambda: set(scheduler.workers) - first)
        expected = ({1}, "/the/users/own", str(tmp_path), distributed.system.MEMORY_LIMIT // 2)
        assert list(client.run(state).values()) == [expected] * 2
        assert scheduler.periodic_callbacks["stealing"].callback_time == 100
        assert scheduler.allowed_failures == 12
        assert dict(os.environ) == environment
        assert dask.config.get("distributed.scheduler.work-stealing-interval") == interval


def test_workers_that_cannot_start_are_an_error(tmp_path):
    broken = dask.config.set({"distributed.worker.preload": ["no_such_module"]})
    with broken, pytest.raises(UserError, match="could not start"), connect(ONE, tmp_path, tmp_path):
        pass
