"""Keeps one broken TLS connection from breaking a process's others. It is a Dask preload module.

After a write to a closed connection, Python 3.14 leaves the error in OpenSSL's queue for the thread, and
raises it again on every sound connection (https://github.com/python/cpython/issues/148594). A scheduler
then loses its workers and clients whenever one peer hangs up.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any


def preloads(role: str) -> list[str]:
    """Return the modules that Dask's configuration preloads into a role, such as `worker`, and this one."""
    import dask.config

    return [*dask.config.get(f"distributed.{role}.preload"), __name__]


class IsolatedSocket(ssl.SSLSocket):
    """A TLS socket that leaves no error behind for others."""

    def read(self, *args: Any) -> Any:
        return _isolated(super().read, *args)

    def send(self, *args: Any) -> Any:
        return _isolated(super().send, *args)

    def do_handshake(self, *args: Any) -> None:
        _isolated(super().do_handshake, *args)


def _isolated(operation: Callable[..., Any], *args: Any) -> Any:
    try:
        return operation(*args)
    except ssl.SSLError:  # which leaves the queue empty
        raise
    except OSError:
        with suppress(ssl.SSLError):  # Python has no call to empty the queue, but this failure does
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("none")
        raise


def dask_setup(node: Any) -> None:
    """Make a Dask scheduler, nanny, worker or client use `IsolatedSocket` for its new connections."""
    listening = [getattr(one, "server_args", {}).get("ssl_options") for one in getattr(node, "listeners", ())]
    for context in filter(None, [node.connection_args.get("ssl_context"), *listening]):
        context.sslsocket_class = IsolatedSocket
