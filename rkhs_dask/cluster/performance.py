"""Dask's performance report, for a client that need not be the default one."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import distributed


@contextmanager
def performance_report(client: distributed.Client, save: Callable[[bytes], None]) -> Iterator[None]:
    """Record the block's tasks. If it succeeds, pass the report to `save` as self-contained HTML."""
    with TemporaryDirectory(prefix="rkhs-dask-") as folder:
        path, recording = Path(folder, "report.html"), ExitStack()
        with client.as_current():  # not around the block, since it changes Dask's global configuration
            recording.enter_context(distributed.performance_report(str(path), mode="inline"))
        yield
        with client.as_current():
            recording.close()
        save(path.read_bytes())
