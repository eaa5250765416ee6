"""Building the graph that runs for a network, with a cache on disk that all commands share."""

from functools import partial

import numpy as np

from rkhs_dask.extractors.fbank import NetworkInput
from rkhs_dask.extractors.network import Network
from rkhs_dask.inference.user_cache import cache_bytes
from rkhs_dask.settings import Arrays
from rkhs_dask.storage.keys import digest

GRAPH_VERSION = 2
"""Raise it when `build_graph` changes its result."""
PROBE_COUNT, PROBE_SECONDS = 14, 2.3


def compute_graph_key(network: Network) -> str:
    """Return a digest of everything that the result of `build_graph` depends on."""
    return digest(
        [GRAPH_VERSION, network.version, network.network, network.precision, network.only(NetworkInput)]
    )


def build_graph(network: Network, content: bytes) -> tuple[Arrays, str | None]:
    """Return the arrays for `network.prepare`, and a warning if `network.precision` could not be used.

    `content` is the ONNX file whose digest `network` holds.
    """
    graph = content
    if network.precision == "int8":
        graph = cache_bytes(
            "networks", compute_graph_key(network), partial(_quantise_graph, network, content)
        )
    warning = "8-bit integers would change this network's embeddings too much, so it runs in float32"
    return {"graph": np.frombuffer(graph or content, np.uint8)}, None if graph else warning


def _quantise_graph(network: Network, content: bytes) -> bytes:
    """Return the graph in 8 bits, with value ranges from synthetic voices; empty if that is too inexact."""
    from rkhs_dask.corpus.synthetic import utterances
    from rkhs_dask.networks.activations import expose_activations
    from rkhs_dask.networks.faster import in_integers

    probes = list(map(network.whole_input, utterances(PROBE_COUNT, PROBE_SECONDS, network.sample_rate)))
    quantised = in_integers(content, probes)
    return expose_activations(content, quantised, probes[0]) if quantised else b""
