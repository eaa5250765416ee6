"""A broken TLS connection leaves the others of its thread alone."""

import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest
from distributed import Client, Security

from rkhs_dask.cluster.local import local_cluster
from rkhs_dask.cluster.settings import Cluster
from rkhs_dask.cluster.tls import IsolatedSocket


def connected(keys, stack):
    serving = keys.get_listen_args("scheduler")["ssl_context"]
    serving.sslsocket_class = IsolatedSocket
    near, far = socket.socketpair()
    with ThreadPoolExecutor() as pool:
        peer = pool.submit(keys.get_connection_args("worker")["ssl_context"].wrap_socket, far)
        ours = stack.enter_context(serving.wrap_socket(near, server_side=True))
    ours.setblocking(False)
    return ours, stack.enter_context(peer.result())


@pytest.mark.parametrize("operation", ["send", "recv_into"])
def test_a_peer_that_hangs_up_breaks_no_other_connection(operation):
    keys = Security.temporary()
    with ExitStack() as stack:
        (sound, peer), (broken, gone) = connected(keys, stack), connected(keys, stack)
        gone.shutdown(socket.SHUT_RDWR)
        with suppress(OSError):  # a read that meets the end sends an alert, and so fails as a write does
            getattr(broken, operation)(bytearray(1))
        with pytest.raises(ssl.SSLWantReadError):
            sound.recv(1)
        peer.send(b"x")
        assert sound.recv(1) == b"x"


def test_a_local_cluster_uses_such_sockets():
    with local_cluster(Cluster(workers=1)) as cluster, Client(cluster, set_as_default=False) as client:
        streams = [batched.comm.stream for batched in cluster.scheduler.stream_comms.values()]
        assert [type(stream.socket) for stream in streams] == [IsolatedSocket]
        kinds = client.run(lambda dask_worker: type(dask_worker.batched_stream.comm.stream.socket))
        assert list(kinds.values()) == [IsolatedSocket]


def test_a_local_cluster_prints_nothing_even_when_a_handshake_is_cut_off():
    script = """
import socket
from pathlib import Path
from rkhs_dask.cluster.connect import connect
from rkhs_dask.cluster.settings import Cluster

with connect(Cluster(workers=1), Path(), Path()) as connection:
    socket.create_connection(("127.0.0.1", connection.client.cluster.scheduler.port)).close()
    connection.client.submit(abs, 1).result()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
