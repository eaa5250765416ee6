"""A client that the caller brings, and errors while the driver steers its workers."""

import logging
import threading
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest
from distributed import KilledWorker
from distributed.comm import CommClosedError
from distributed.comm.tcp import TCPListener
from threadpoolctl import threadpool_info

from rkhs_dask import Experiment, UserError
from rkhs_dask.cluster.code_check import CodeVersion
from rkhs_dask.cluster.connect import Connection, connect
from rkhs_dask.cluster.progress import Progress
from rkhs_dask.cluster.settings import Cluster
from rkhs_dask.cluster.watchdog import Watchdog
from rkhs_dask.config.system_spec import SystemSpec
from rkhs_dask.engine.scheduling import Scheduler
from rkhs_dask.engine.tasks import Graph, Stage
from rkhs_dask.engine.worker_state import JobContext
from rkhs_dask.errors import BadRecording
from rkhs_dask.pipeline.cache import frame_packs
from rkhs_dask.storage.folder import Folder
from rkhs_dask.storage.store import Store
from tests.cluster.rig import until, write_config
from tests.networks.tiny import write_network


def test_it_is_left_as_it_was_and_tasks_carry_their_stage(client, voices, tmp_path):
    mine, threads = client.submit(abs, -3), [pool["num_threads"] for pool in threadpool_info()]
    client.get_task_stream()
    Experiment.from_toml(write_config(tmp_path, voices)).run(client, quiet=True)
    scheduler = client.cluster.scheduler
    until(lambda: list(scheduler.tasks) == [mine.key])
    assert mine.result() == 3
    assert [pool["num_threads"] for pool in threadpool_info()][: len(threads)] == threads
    stages = {path.parent.name for path in (tmp_path / "work/stages").glob("*/*.json")}
    names = set(scheduler.task_prefixes) - {"abs"}
    names = {name.removeprefix("await-") for name in names}
    assert {"frames", "representers", "mapping", "models", "scores"} <= names <= stages


def test_every_stage_ends_as_done(client, voices, tmp_path, capsys):
    Experiment.from_toml(write_config(tmp_path, voices)).run(client)
    last = dict(line.split(": ", 1) for line in capsys.readouterr().err.splitlines() if ": " in line)
    assert all("done in" in last[stage] for stage in ("frames", "mapping", "trials", "scores"))


def test_no_task_lingers_after_an_error(client, voices, tmp_path, monkeypatch):
    write = Store.write

    def failing(store, key, entry):
        if key.startswith("mapping"):
            raise UserError("the disk is full")
        write(store, key, entry)

    monkeypatch.setattr(Store, "write", failing)
    with pytest.raises(UserError, match="disk is full") as kept:
        Experiment.from_toml(write_config(tmp_path, voices)).run(client, quiet=True)
    until(lambda: not client.cluster.scheduler.tasks)
    assert kept.value and client.submit(abs, -1).result() == 1


def test_a_worker_cannot_make_a_good_recording_bad(client, voices, tmp_path, monkeypatch):
    read, hidden = frame_packs.extract_sources, str(min((voices / "audio").glob("back*")))

    def blind(sources, *more):
        cut = [getattr(source, "location", "") == hidden for source in sources]
        return [
            [BadRecording("cut") if bad else found for bad, found in zip(cut, own, strict=True)]
            for own in read(sources, *more)
        ]

    network = {
        "systems.net.preset": "neural",
        "systems.net.network": str(write_network(tmp_path / "net.onnx")),
    }
    experiment = Experiment.from_toml(write_config(tmp_path, voices), network)
    with monkeypatch.context() as patch, pytest.raises(UserError, match="reads well here: cut"):
        patch.setattr(frame_packs, "extract_sources", blind)
        experiment.run(client, skip_bad=True, quiet=True)
    assert experiment.run(client, quiet=True)["paper"]["dev"]["trials"]


def test_a_worker_with_other_source_code_or_components_is_turned_away(client):
    code = CodeVersion.from_process(SystemSpec.of({"": {}}).versions())
    assert client.submit(code.describe_mismatch).result() is None
    assert "other source code" in client.submit(replace(code, source_digest="0").describe_mismatch).result()
    newer = replace(code, components=(("rkhs_dask.mappings.rkhs:Rkhs", 99),))
    with pytest.raises(UserError, match=r"of rkhs_dask\.mappings\.rkhs:Rkhs, and this machine has 99"):
        client.submit(newer.check_process).result()


def killed():
    raise KilledWorker("task", SimpleNamespace(address="tcp://127.0.0.1:1"), 3)


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        ("killed", "died again and again in the stage kmeans"),
        ("cancel", "cancelled"),
        ("leave", "no workers"),
    ],
)
def test_an_iteration_ends_with_a_message(client, tmp_path, mishap, message):
    scheduler = Scheduler(
        JobContext(), Progress(quiet=True), lambda: Watchdog(Connection(client), 0.5, print)
    )
    ended = threading.Event()

    def iterate(iteration):
        try:
            iteration.gather(held := iteration.persist([partial(int, 1)]))
            if mishap == "cancel":
                client.cancel(held)
                iteration.gather(held)
            if mishap == "leave":
                client.cluster.scale(0)
            while mishap != "killed":
                iteration.map(pow, held, 2)
            killed()
        finally:
            ended.set()

    entry = Graph(Store(Folder(str(tmp_path)))).add_task(Stage("kmeans", 0, runs="iteration"), iterate)
    with pytest.raises(UserError, match=message):
        scheduler.store_entries([entry])
    scheduler.close()
    assert ended.wait(30)
    until(lambda: not client.cluster.scheduler.tasks)


def test_a_fetch_that_a_closing_client_cuts_off_prints_no_traceback(client, tmp_path, monkeypatch):
    async def fail(error):
        raise error

    with pytest.raises(ValueError) as stopped:  # as when a failed handshake is logged after the close
        _ = TCPListener("127.0.0.1:0", None).listen_address
    logger, printed = logging.getLogger("tornado.application"), []
    monkeypatch.setattr(logger, "callHandlers", lambda record: printed.append(type(record.exc_info[1])))
    with connect(Cluster(scheduler=client.scheduler.address), tmp_path, tmp_path) as connection:
        for error in (CommClosedError("Stream is closed"), stopped.value, KeyError("a real fault")):
            connection.client.loop.add_callback(fail, error)
        until(lambda: printed)
    assert printed == [KeyError]
