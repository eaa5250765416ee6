"""What a worker keeps for a job."""

import weakref

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from rkhs_dask.engine.worker_state import MAX_CACHED_OBJECTS, JobContext, Lazy
from rkhs_dask.errors import UserError


@pytest.fixture
def jobs():
    yield (contexts := (JobContext(), JobContext()))
    for context in contexts:
        context.release()


def test_an_object_is_built_once_for_a_job_and_freed_with_it(jobs):
    first = jobs[0].run(Lazy(np.zeros, 3).get)
    assert jobs[0].run(Lazy(np.zeros, 3).get) is first
    assert jobs[1].run(Lazy(np.zeros, 3).get) is not first
    reference = weakref.ref(first)
    del first
    jobs[0].release()
    assert reference() is None


def test_only_the_same_job_evicts_an_object(jobs):
    first = jobs[0].run(Lazy(np.zeros, 3).get)
    for job in reversed(jobs):
        assert jobs[0].run(Lazy(np.zeros, 3).get) is first
        for size in range(MAX_CACHED_OBJECTS):
            job.run(Lazy(np.ones, size).get)
    assert jobs[0].run(Lazy(np.zeros, 3).get) is not first


def test_blas_has_one_thread_until_the_last_job_ends(jobs):
    def count_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    jobs[0].run(int)
    jobs[0].release()
    with threadpool_limits(2):
        assert [job.run(count_threads) for job in jobs] == [{1}, {1}]
        jobs[0].release()
        assert count_threads() == {1}
        jobs[1].release()
        assert count_threads() == {2}


def test_a_failed_check_prevents_the_call():
    def refuse():
        raise UserError("other code")

    calls = []
    with pytest.raises(UserError, match="other code"):
        JobContext(refuse).run(calls.append, 1)
    assert not calls
