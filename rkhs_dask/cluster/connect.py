"""From the `[cluster]` table to a client."""

import logging
import ssl
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from distributed import Client, Security
from distributed.comm.core import CommClosedError, FatalCommClosedError
from distributed.utils import silence_logging_cmgr

from rkhs_dask.cluster import tls
from rkhs_dask.cluster.batch import batch_cluster
from rkhs_dask.cluster.local import local_cluster
from rkhs_dask.cluster.scheduler import signals_deferred
from rkhs_dask.cluster.settings import Cluster
from rkhs_dask.errors import UserError

CONNECT_SECONDS = 5
"""For each attempt to reach a scheduler."""

log = logging.getLogger("rkhs_dask")


@dataclass(frozen=True)
class Connection:
    """A client, and a function that raises once it is known that no workers will come."""

    client: Client
    check: Callable[[], None] | None = None


@contextmanager
def connect(settings: Cluster, base: Path, logs: Path, preload: Sequence[str] = ()) -> Iterator[Connection]:
    """Start or join the cluster that `settings` describes, and stop at the end whatever was started.

    TLS files are relative to `base`, batch jobs write in `logs`, and local workers import `preload`.
    """
    with ExitStack() as stack:
        # Dask logs tracebacks for what the caller reports in a line.
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
        logging.getLogger("tornado.application").addFilter(_unless_closed)
        stack.callback(logging.getLogger("tornado.application").removeFilter, _unless_closed)
        if settings.scheduler:
            connection = Connection(_join(settings, settings.scheduler, base))
            stack.callback(_close, connection.client)
        else:
            if settings.is_batch:
                cluster, check = stack.enter_context(batch_cluster(settings, logs))
            else:
                cluster, check = stack.enter_context(local_cluster(settings, preload)), None
            with signals_deferred():
                connection = Connection(Client(cluster, set_as_default=False), check)
                stack.callback(_close, connection.client)
        tls.dask_setup(connection.client)
        yield connection


def _unless_closed(record: logging.LogRecord) -> bool:
    """Drop the traceback of a fetch or a handshake that was still going on when the cluster closed."""
    error = record.exc_info and record.exc_info[1]
    return not (isinstance(error, CommClosedError) or "non-started TCPListener" in str(error))


def _close(client: Client) -> None:
    with suppress(OSError):  # the scheduler may be gone
        client.close(timeout=2)


def _join(settings: Cluster, address: str, base: Path) -> Client:
    security = _security(settings, base)
    if "://" not in address:
        address = f"{'tls' if security.require_encryption else 'tcp'}://{address}"
    if address.startswith("tls://") and not security.get_tls_config_for_role("client")["cert"]:
        raise UserError(
            f"{address} needs TLS files: set cluster.tls_ca, cluster.tls_cert and cluster.tls_key"
        )
    deadline = time.monotonic() + settings.timeout  # an operator starts the run beside its scheduler
    for attempt in count():
        try:
            return Client(address, timeout=CONNECT_SECONDS, set_as_default=False, security=security)
        except (OSError, ValueError, RuntimeError) as error:
            hopeless = isinstance(error, FatalCommClosedError | ssl.SSLError) or not isinstance(
                error, OSError
            )
            if hopeless or time.monotonic() > deadline:
                cause = str(error) if hopeless else f"no answer for {settings.timeout:g} s (`cluster.wait`)"
                break
        if not attempt:
            log.warning(
                "waiting up to %g s (`cluster.wait`) for the scheduler at %s", settings.timeout, address
            )
        time.sleep(0.5)
    advice = "accepts these TLS files" if address.startswith("tls://") else "does not expect tls://"
    raise UserError(
        f"cannot reach the scheduler at {address}: {cause}. Check that it runs, and that it {advice}"
    )


def _security(settings: Cluster, base: Path) -> Security:
    """Load the config's TLS files or, if it names none, those of Dask's own configuration."""
    if not settings.tls_ca:
        return Security()
    names = (settings.tls_ca, settings.tls_cert, settings.tls_key)
    ca, cert, key = paths = [name and str(base / Path(name).expanduser()) for name in names]
    for path in filter(None, paths):
        if not Path(path).is_file():
            raise UserError(f"{path}: no such TLS file")
    security = Security(require_encryption=True, tls_ca_file=ca, tls_client_cert=cert, tls_client_key=key)
    try:
        security.get_connection_args("client")
    except ssl.SSLError as error:
        raise UserError(
            f"{ca} and {cert} should be PEM certificates, the second with its key: {error}"
        ) from None
    return security
