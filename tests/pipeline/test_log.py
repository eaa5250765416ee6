import logging
import threading
from concurrent.futures import ThreadPoolExecutor

from rkhs_dask.cluster.progress import Progress
from rkhs_dask.pipeline.log import collect_warnings, write_log
from rkhs_dask.storage.folder import Folder


def test_concurrent_jobs_keep_their_warnings_apart(tmp_path):
    barrier = threading.Barrier(2)

    def run_job(name):
        (tmp_path / name).mkdir()
        with collect_warnings() as warnings, write_log(Folder(str(tmp_path / name)), Progress(quiet=True)):
            barrier.wait(10)
            logging.getLogger("rkhs_dask.corpus").warning("from %s", name)
            barrier.wait(10)
        (log_path,) = (tmp_path / name / "logs").iterdir()
        return [warning.message for warning in warnings], log_path.read_text().count("warning: from")

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run_job, ["a", "b"])) == [(["from a"], 1), (["from b"], 1)]
