"""Task keys, the graph, and which tasks are missing."""

import pickle

import numpy as np
import pytest

from rkhs_dask.engine.dask_graph import split_levels
from rkhs_dask.engine.tasks import Graph, Stage, find_missing_tasks, load_arrays
from rkhs_dask.engine.worker_state import Lazy
from rkhs_dask.storage.folder import Folder
from rkhs_dask.storage.permissions import PRIVATE, PUBLIC
from rkhs_dask.storage.store import Entry, Store

FIRST, SECOND, THIRD = Stage("first", 0), Stage("second", 1), Stage("third", 2)


def create_entry(*values):
    return Entry({"count": np.array([len(values)])})


def create_other_entry(*values):
    return create_entry(*values)


@pytest.fixture
def graph(tmp_path):
    return Graph(Store(Folder(str(tmp_path))))


def test_the_same_work_is_one_task_and_any_difference_gives_another_key(graph):
    source = graph.add_task(FIRST, create_entry, np.arange(3))
    assert graph.add_task(FIRST, create_entry, np.arange(3)).producer is source.producer
    variants = [
        graph.add_task(FIRST, create_entry, np.arange(4)),
        graph.add_task(FIRST, create_entry, np.arange(3.0)),
        graph.add_task(FIRST, create_other_entry, np.arange(3)),
        graph.add_task(FIRST._replace(version=2), create_entry, np.arange(3)),
        graph.add_task(FIRST, create_entry, source),
        graph.add_task(FIRST, create_entry, Lazy(load_arrays, source)),
    ]
    assert len({source.key, *(ref.key for ref in variants)}) == len(graph.entries) == 7


def test_a_stored_entry_spares_the_tasks_before_it(graph):
    first = graph.add_task(FIRST, create_entry)
    second = graph.add_task(SECOND, create_entry, {"nested": [Lazy(load_arrays, first)]})
    third = graph.add_task(THIRD, create_entry, second, second)
    assert find_missing_tasks([third, first]) == [first.producer, second.producer, third.producer]
    second.producer.run()
    assert find_missing_tasks([third]) == [third.producer]
    assert second.producer.run().seconds == 0


def test_a_pickled_task_carries_no_graph(graph):
    first = graph.add_task(FIRST, create_entry, np.zeros(100_000))
    second = graph.add_task(SECOND, create_entry, first, Lazy(load_arrays, first))
    assert len(pickle.dumps(second.producer)) < 2000


def test_each_iteration_starts_a_new_level(graph):
    first, unrelated = graph.add_task(FIRST, create_entry), graph.add_task(THIRD, create_entry)
    iteration = graph.add_task(SECOND._replace(runs="iteration"), create_entry, first)
    last = graph.add_task(THIRD, create_entry, iteration, first)
    levels = split_levels(find_missing_tasks([last, unrelated]))
    assert levels == [[first.producer, iteration.producer, unrelated.producer], [last.producer]]


def test_an_entry_is_no_more_readable_than_its_inputs(graph):
    public = graph.add_task(FIRST, create_entry)
    private = type(public)(graph.store.with_access(PRIVATE), "first/" + "0" * 32)
    derived = [graph.add_task(SECOND, create_entry, *inputs) for inputs in ([public], [public, private])]
    assert [ref.store.folder.access for ref in derived] == [PUBLIC, PRIVATE]
