"""A job's log file, under `logs/`, and its warnings for the report. Concurrent jobs keep theirs apart."""

import logging
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from rkhs_dask import __version__
from rkhs_dask.cluster.progress import Progress
from rkhs_dask.errors import UserError
from rkhs_dask.report.facts import RunWarning
from rkhs_dask.storage.folder import Folder

LOG_DIRECTORY = "logs"
UPLOAD_SECONDS = 30
_active_handlers = ContextVar[tuple[logging.Handler, ...]]("active_handlers", default=())


class _ContextHandler(logging.Handler):
    """Passes to `callback` the warnings that are logged in the context in which it is active."""

    def __init__(self, callback: Callable[[logging.LogRecord], object]) -> None:
        super().__init__(logging.WARNING)
        self._callback = callback

    def emit(self, record: logging.LogRecord) -> None:
        """Handle `record`, unless it comes from another job."""
        if self in _active_handlers.get():
            self._callback(record)


class _FallbackHandler(logging.Handler):
    """Prints warnings as Python does where no handler is configured, which a job's handlers would prevent."""

    def emit(self, record: logging.LogRecord) -> None:
        """Pass `record` to `logging.lastResort`, unless the application has a handler for it."""
        logger = logging.getLogger("rkhs_dask")
        handlers = [*logger.handlers, *(logging.root.handlers if logger.propagate else ())]
        is_unhandled = all(isinstance(handler, _ContextHandler | _FallbackHandler) for handler in handlers)
        if is_unhandled and logging.lastResort:
            logging.lastResort.handle(record)


_fallback_handler = _FallbackHandler(logging.WARNING)


@contextmanager
def _subscribe(callback: Callable[[logging.LogRecord], object]) -> Iterator[None]:
    logger, handler = logging.getLogger("rkhs_dask"), _ContextHandler(callback)
    logger.addHandler(_fallback_handler)
    logger.addHandler(handler)
    try:
        with _active_handlers.set((*_active_handlers.get(), handler)):
            yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def collect_warnings() -> Iterator[list[RunWarning]]:
    """Yield a list that receives the block's distinct warnings, in order.

    A log call's `extra={"recordings": names}` gives the recordings that its warning is about.
    """
    warnings, seen = list[RunWarning](), set[RunWarning]()

    def add_warning(record: logging.LogRecord) -> None:
        warning = RunWarning(record.getMessage(), tuple(getattr(record, "recordings", ())))
        if warning not in seen:
            seen.add(warning)
            warnings.append(warning)

    with _subscribe(add_warning):
        yield warnings


class _LogFile:
    def __init__(self, directory: Folder, name: str) -> None:
        self._directory, self._name = directory, name
        self._content, self._upload_time = bytearray(), -float("inf")

    def write_line(self, message: str, is_last: bool = False) -> None:
        """Append `message` with the time. On an object store, upload now and then, and if `is_last`."""
        line = f"{time.strftime('%Y-%m-%d %H:%M:%S')} {message}\n".encode(errors="backslashreplace")
        with suppress(OSError, UserError):  # a log that cannot be written is no reason to stop
            if self._directory.is_local:
                Path(self._directory.url).mkdir(exist_ok=True)
                path = Path(self._directory.url, self._name)
                self._directory.restrict(self._name)  # a job on two archives appends to one log
                with path.open("ab") if path.exists() else self._directory.access.create_file(path) as file:
                    file.write(line)
                return
            self._content += line  # an object cannot be appended to
            if is_last or time.monotonic() - self._upload_time > UPLOAD_SECONDS:
                self._upload_time = time.monotonic()
                self._directory.write(self._name, bytes(self._content))


@contextmanager
def write_log(work: Folder, progress: Progress) -> Iterator[None]:
    """Write the block's progress and warnings, and how it ended, to a log file in `work`."""
    log_file = _LogFile(work / LOG_DIRECTORY, f"{progress.run}.log")
    progress.listeners.append(log_file.write_line)
    log_file.write_line(f"rkhs-dask {__version__}")
    ending = "interrupted"
    try:
        with _subscribe(lambda record: log_file.write_line(f"warning: {record.getMessage()}")):
            yield
        ending = "finished"
    except Exception as error:
        ending = f"error: {error if isinstance(error, UserError) else traceback.format_exc()}"
        raise
    finally:
        log_file.write_line(ending, is_last=True)
        progress.listeners.remove(log_file.write_line)
