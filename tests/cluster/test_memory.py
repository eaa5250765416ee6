"""Workers that are short of memory."""

import pytest
from distributed import Client, Event, LocalCluster

from rkhs_dask import Experiment, UserError
from rkhs_dask.cluster.connect import Connection, connect
from rkhs_dask.cluster.settings import Cluster
from rkhs_dask.cluster.watchdog import Watchdog
from tests.cluster.rig import paper_scores, until, write_config


def test_no_more_workers_start_than_memory_allows(voices, start, tmp_path):
    limit = ["prlimit", "--rss=1000000000"]
    run = start("rkhs_dask", "run", write_config(tmp_path, voices), "--workers", 8, prefix=limit)
    assert run.end() == 0 and "Starting 1 of 8 workers" in run.output
    assert len(paper_scores(tmp_path)) == len((voices / "dev_trials").read_text().splitlines())


def test_the_workers_of_a_run_never_pause(tmp_path):
    with connect(Cluster(workers=1, dashboard_port=0), tmp_path, tmp_path) as connection:
        fractions = connection.client.run(
            lambda dask_worker: dask_worker.memory_manager.memory_pause_fraction
        )
    assert list(fractions.values()) == [False]


@pytest.fixture
def starved():
    """A client whose one worker has far less memory than this process uses."""
    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        LocalCluster(n_workers=1, processes=False, protocol="tcp", memory_limit="10MB", **local) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        until(lambda: not cluster.scheduler.running)
        yield client


def test_a_joined_cluster_whose_workers_stay_paused_ends_the_run(starved, voices, tmp_path):
    config = write_config(tmp_path, voices, scheduler=starved.cluster.scheduler_address, wait=1.0)
    with pytest.raises(UserError, match=r"1 of 1 workers are paused for lack of memory.* of 10.0 MB"):
        Experiment.from_toml(config).run(quiet=True)


def test_one_paused_worker_ends_the_run_only_if_it_holds_up_a_task(starved):
    cluster, said = starved.cluster, []
    cluster.new_spec["options"]["memory_limit"] = 0
    cluster.scale(2)
    until(lambda: cluster.scheduler.running)
    watchdog = Watchdog(Connection(starved), 0.1, said.append)
    assert watchdog.check(2) and not said

    worker = cluster.workers[0]
    worker.memory_manager.memory_pause_fraction = 1e6
    until(lambda: len(cluster.scheduler.running) == 2)
    release = Event(client=starved)
    held = starved.map(lambda _: release.wait(), range(worker.state.nthreads + 1), workers=worker.address)
    until(lambda: worker.state.ready)
    worker.memory_manager.memory_pause_fraction = 0.8
    until(lambda: len(cluster.scheduler.running) == 1)
    release.set()
    with pytest.raises(UserError, match="1 of 2 workers are paused"):
        until(lambda: not watchdog.check(), 30)
    assert not all(future.done() for future in held)
