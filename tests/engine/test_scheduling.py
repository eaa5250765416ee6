"""The same graph on Dask's local scheduler and on a cluster."""

import time
from functools import partial

import numpy as np
import pytest

from rkhs_dask.cluster.connect import Connection
from rkhs_dask.cluster.progress import Progress
from rkhs_dask.cluster.watchdog import Watchdog
from rkhs_dask.engine.scheduling import Scheduler
from rkhs_dask.engine.tasks import Graph, Ref, Stage, Task
from rkhs_dask.engine.worker_state import JobContext
from rkhs_dask.errors import UserError
from rkhs_dask.storage.folder import Folder
from rkhs_dask.storage.store import ChecksumError, Entry, Store

SEEDS, SQUARES, TOTAL = Stage("seeds", 0, runs="driver"), Stage("squares", 1, runs="bag"), Stage("total", 2)


def store_number(number, note=None):
    return Entry({"value": np.array([number])}, {"note": note})


def square_entry(ref):
    return store_number(ref.load().arrays["value"][0] ** 2, "squaring loses the sign")


def sum_entries(refs):
    return store_number(sum(ref.load().arrays["value"][0] for ref in refs))


def sum_on_workers(iteration, refs):
    values = iteration.persist([ref.load for ref in refs])
    return store_number(
        sum(iteration.map(lambda entry, factor: factor * entry.arrays["value"][0], values, 2))
    )


def store_slowly(number):
    time.sleep(0.2)
    return store_number(number)


def raise_error(*_):
    raise UserError("no such thing")


@pytest.fixture(params=[True, False], ids=["local", "cluster"])
def is_small(request):
    return request.param


@pytest.fixture
def connections():
    return []


@pytest.fixture
def progress():
    return Progress(quiet=True)


@pytest.fixture
def scheduler(client, connections, progress):
    def connect():
        connections.append(client)
        return Watchdog(Connection(client), 10, print)

    yield (scheduler := Scheduler(JobContext(), progress, connect, 2))
    scheduler.close()


@pytest.fixture
def graph(tmp_path):
    return Graph(Store(Folder(str(tmp_path))))


@pytest.fixture
def squares(graph):
    return [
        graph.add_task(SQUARES, square_entry, graph.add_task(SEEDS, store_number, n)) for n in range(1, 6)
    ]


def test_a_graph_runs_once_with_progress_and_one_warning(
    scheduler, graph, squares, is_small, connections, progress, caplog
):
    total = graph.add_task(TOTAL, sum_entries, squares)
    for _ in range(2):
        scheduler.store_entries([total], is_small)
    assert total.load().arrays["value"] == 55
    assert {name: (stage.done, stage.total) for name, stage in progress.stages.items()} == {
        "seeds": (5, 5),
        "squares": (5, 5),
        "total": (1, 1),
    }
    assert caplog.text.count("squaring loses the sign") == 1
    assert len(connections) == (not is_small)


def test_an_iteration_always_runs_on_the_cluster(scheduler, graph, squares, is_small, connections):
    doubled = graph.add_task(TOTAL._replace(runs="iteration"), sum_on_workers, squares)
    scheduler.store_entries([last := graph.add_task(Stage("last", 3), square_entry, doubled)], is_small)
    assert (last.load().arrays["value"], len(connections)) == (110**2, 1)


def test_an_error_reaches_the_caller_and_finished_entries_stay(scheduler, graph, squares, is_small):
    with pytest.raises(UserError, match="no such thing"):
        scheduler.store_entries([graph.add_task(TOTAL, raise_error, squares)], is_small)
    assert graph.store.finished("squares") == {ref.key for ref in squares}


def test_no_task_writes_after_a_checksum_error_is_raised(scheduler, graph, squares, is_small, tmp_path):
    scheduler.store_entries(squares, is_small)
    (tmp_path / squares[0].key / "value/c.0").write_bytes(b"damaged")
    targets = [graph.add_task(TOTAL, store_slowly, 1), graph.add_task(TOTAL, sum_entries, squares)]
    with pytest.raises(ChecksumError, match=squares[0].key):
        scheduler.store_entries(targets, is_small)
    contents = graph.store.contents()
    time.sleep(0.3)
    assert graph.store.contents() == contents


def test_calls_return_in_order_and_use_the_cluster_only_if_they_are_long(scheduler, is_small, connections):
    cpu_seconds = 0.1 if is_small else 100
    assert scheduler.run_calls("powers", [partial(pow, 2, n) for n in range(5)], cpu_seconds) == [
        1,
        2,
        4,
        8,
        16,
    ]
    assert len(connections) == (not is_small)
    with pytest.raises(UserError, match="no such thing"):
        scheduler.run_calls("errors", [int, raise_error], cpu_seconds)


class Untokenizable:
    def __dask_tokenize__(self):
        raise AssertionError("Dask inspects a task's arguments")


def test_dask_never_hashes_the_arguments_of_a_task(scheduler, graph, is_small):
    def store_zero(_):
        return store_number(0)

    tasks = [
        Task(stage, graph.store, [f"{stage.name}/{'0' * 32}"], store_zero, (Untokenizable(),))
        for stage in (SQUARES, TOTAL)
    ]
    scheduler.store_entries([Ref(graph.store, task.keys[0], task) for task in tasks], is_small)
    assert len(graph.store.contents()) == 2
