"""One job's use of a work directory and of a cluster. No cluster is started until there is work for it."""

import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from threadpoolctl import threadpool_limits

from rkhs_dask.cluster.code_check import CodeVersion
from rkhs_dask.cluster.local import warm_up
from rkhs_dask.cluster.progress import Progress
from rkhs_dask.config.load import Config
from rkhs_dask.corpus.records import Source
from rkhs_dask.corpus.segments import SegmentTable
from rkhs_dask.engine.scheduling import Scheduler
from rkhs_dask.engine.tasks import Graph, Ref
from rkhs_dask.engine.worker_state import JobContext
from rkhs_dask.errors import UserError
from rkhs_dask.pipeline import PRELOAD, STORE_DIRECTORY, visibility
from rkhs_dask.pipeline.log import LOG_DIRECTORY
from rkhs_dask.storage.folder import Folder
from rkhs_dask.storage.store import ChecksumError, Store

if TYPE_CHECKING:
    from distributed import Client

    from rkhs_dask.cluster.page import Rate
    from rkhs_dask.cluster.watchdog import Watchdog

BASE_PROCESS_BYTES = 420e6
"""The libraries, with the temporaries of one task."""
VERIFIED_PER_CALL = 16

log = logging.getLogger("rkhs_dask")


class Job:
    """A context that locks the work directory of `config`. It uses `client`, or the config's cluster."""

    def __init__(self, config: Config, client: Client | None, quiet: bool) -> None:
        self.config, self._client, self._settings = config, client, config.file.cluster
        self.work, self.progress = Folder(config.work), Progress(quiet)
        self.store = Store(self.work / STORE_DIRECTORY)
        self.audio: SegmentTable | None = None
        """The segments that workers must see, if they are to read any."""
        self.get_rates: Callable[[], list[Rate]] = list
        """Gives the dashboard the error rates so far. It is called from another thread."""
        self._estimate_memory: Callable[[], tuple[float, float]] = lambda: (BASE_PROCESS_BYTES,) * 2
        self._stack, self._cluster_stack = ExitStack(), ExitStack()
        self._remote_client: Client | None = None
        self._worker_count = 0
        self.set_code_version(CodeVersion.from_process({}))

    def __enter__(self) -> Self:
        with self._stack as stack:
            stack.enter_context(self.store.folder.locked())
            stack.enter_context(self.progress)
            stack.enter_context(threadpool_limits(1))
            stack.push(self._cluster_stack)
            stack.callback(lambda: self._scheduler.close())
            self.store.create()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._stack.__exit__(*exception)

    def set_code_version(self, code_version: CodeVersion) -> None:
        """Set the code that workers must have. Call it before any work."""
        self._code_version, self._context = code_version, JobContext(code_version.check_process)
        self._scheduler = Scheduler(self._context, self.progress, self._connect, self._settings.workers)

    @property
    def starts_workers(self) -> bool:
        """Whether the job's workers would be processes that it starts on this machine."""
        return self._client is None and self._settings.is_local

    def warm_up_workers(self) -> None:
        """Let the job's own workers start importing, when it is certain that they will be needed."""
        if self.starts_workers and not self._worker_count:
            warm_up(PRELOAD)

    def run_calls(self, stage_name: str, calls: Sequence[Callable[[], Any]], cpu_seconds: float) -> list[Any]:
        """A `RunCalls` that uses the job's cluster for large amounts of work."""
        return self._scheduler.run_calls(stage_name, calls, cpu_seconds)

    def store_entries(self, graph: Graph, targets: Iterable[Ref], is_small: bool = False) -> None:
        """Run the tasks of `graph` that `targets` lack. With `is_small`, start no local workers."""
        graph.prepare_store()
        self._scheduler.store_entries(
            targets, is_small and self.starts_workers and not self._settings.performance_report
        )

    def seed_cache(self, key: str, value: object) -> None:
        """Cache `value` as the `Lazy` of `key`, for the tasks that run in this process."""
        self._context.get_cache().get(key, lambda: value)

    def fit_workers(self, estimate_memory: Callable[[], tuple[float, float]]) -> None:
        """Limit the local workers to those that fit, by the bytes of a worker and of the driver."""
        self._estimate_memory = estimate_memory
        if self._worker_count and self._count_workers() < self._worker_count:  # they came for the headers
            self.stop_cluster()

    def stop_cluster(self) -> None:
        """Stop or leave the cluster. Later work connects again."""
        self._scheduler.close()
        self._cluster_stack.close()
        self._remote_client, self._worker_count, self.get_rates = None, 0, list

    def retry_damaged[Result](self, compute: Callable[[], Result]) -> Result:
        """Return `compute()`. Whenever it meets a damaged entry, discard that and call it again."""
        discarded = set[str]()
        while True:
            try:
                return compute()
            except ChecksumError as error:
                (key,) = error.args
                if key in discarded:
                    raise UserError(
                        f"{self.store.folder}/{key} keeps reading back damaged; check the disk"
                    ) from None
                discarded |= self._discard_damaged(key)

    @property
    def has_remote_workers(self) -> bool:
        """Whether the job has used workers that it did not start on this machine."""
        return self._remote_client is not None

    def list_worker_failures(self, source: Source) -> list[str]:
        """Return a line for each way in which remote workers cannot read `source`."""
        from rkhs_dask.cluster.worker_check import list_failures

        assert self._remote_client
        return list_failures(self._remote_client, [visibility.create_audio_check([source])])

    def _count_workers(self) -> int:
        from rkhs_dask.cluster.memory import count_workers

        worker_bytes, driver_bytes = self._estimate_memory()
        return count_workers(self._settings, worker_bytes, driver_bytes, self.progress.say)

    def _connect(self) -> Watchdog:
        self.warm_up_workers()  # before Dask, which is slow to import
        from rkhs_dask.cluster.connect import Connection, connect
        from rkhs_dask.cluster.page import JobPage
        from rkhs_dask.cluster.performance import performance_report
        from rkhs_dask.cluster.watchdog import Watchdog

        settings, progress, enter = self._settings, self.progress, self._cluster_stack.enter_context
        if self.starts_workers:
            self._worker_count = self._count_workers()
            settings = settings.replace(workers=self._worker_count)
        log_directory = Path(
            self.work.url if self.work.is_local else self.config.folder, LOG_DIRECTORY, progress.run
        )
        connection = (
            Connection(self._client)
            if self._client
            else enter(connect(settings, self.config.folder, log_directory, PRELOAD))
        )
        watchdog = Watchdog(connection, settings.timeout, progress.say)
        if not self.starts_workers:
            self._check_remote_cluster(watchdog)
        page = enter(JobPage(str(self.work), progress, watchdog, lambda: self.get_rates()))
        progress.say(f"Dashboard: {page.link}")
        watchdog.await_workers((settings.scheduler and not self._client and settings.workers) or 1)
        if settings.performance_report:
            progress.say(f"Dask's performance report will be {self.work}/{LOG_DIRECTORY}/{progress.run}.html")
            enter(
                performance_report(
                    connection.client, partial((self.work / LOG_DIRECTORY).write, f"{progress.run}.html")
                )
            )
        return watchdog

    def _check_remote_cluster(self, watchdog: Watchdog) -> None:
        """Check the scheduler now, and each worker when it joins."""
        from rkhs_dask.cluster.worker_check import admit_workers, check_scheduler

        check_scheduler(client := watchdog.client)
        checks: list[Callable[[], str | None]] = [
            self._code_version.describe_mismatch,
            self._cluster_stack.enter_context(visibility.create_store_check(self.store.folder)),
            visibility.create_audio_check(
                [] if self.audio is None else visibility.sample_sources(self.audio)
            ),
        ]
        watchdog.admit, self._remote_client = partial(admit_workers, client, checks), client
        if self._client or self._settings.scheduler:  # these workers outlive the job
            self._cluster_stack.callback(_release_workers, client, self._context)

    def _discard_damaged(self, damaged_key: str) -> set[str]:
        """Damage seldom comes alone, so the whole stage of `damaged_key` is checked."""
        keys = sorted(self.store.finished(damaged_key.partition("/")[0]) - {damaged_key})
        starts = range(0, len(keys), VERIFIED_PER_CALL)
        calls = [
            partial(_list_damaged, self.store, keys[start : start + VERIFIED_PER_CALL]) for start in starts
        ]
        damaged = {damaged_key}.union(*self.run_calls("verify", calls, len(calls)))
        for key in sorted(damaged):
            log.warning("%s/%s is damaged; computing it again", self.store.folder, key)
            self.store.discard(key)
        return damaged


def _release_workers(client: Client, context: JobContext) -> None:
    if client.status == "running":
        with suppress(OSError, RuntimeError):
            client.run(context.release, on_error="ignore", callback_timeout=2)


def _list_damaged(store: Store, keys: list[str]) -> list[str]:
    damaged = []
    for key in keys:
        try:
            store.read(key)
        except ChecksumError:
            damaged.append(key)
        except PermissionError:  # another user's private entry
            continue
    return damaged
