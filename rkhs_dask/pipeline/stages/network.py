"""The stages `network` and `fitted`: storing a network, or what a model has learned, for workers to load."""

from rkhs_dask.engine.tasks import Graph, Ref, Stage, Task
from rkhs_dask.extractors.network import Network
from rkhs_dask.inference.network_cache import GRAPH_VERSION, build_graph, compute_graph_key
from rkhs_dask.settings import Arrays
from rkhs_dask.storage.keys import digest
from rkhs_dask.storage.permissions import PUBLIC, Access
from rkhs_dask.storage.store import Entry

NETWORK, FITTED = Stage("network", -1, GRAPH_VERSION, runs="driver"), Stage("fitted", -1, runs="driver")


def add_network(graph: Graph, network: Network, content: bytes) -> Ref:
    """Add the entry of the one form of `network` that every worker runs. `content` is its ONNX file."""
    key = f"{NETWORK.name}/{compute_graph_key(network)}"
    task = Task(NETWORK, graph.store, [key], create_graph_entry, (network, content))
    return graph.add_entry(NETWORK, Ref(graph.store, key, task))


def create_graph_entry(network: Network, content: bytes) -> Entry:
    """Return the ONNX file `content` in the precision of `network`."""
    arrays, warning = build_graph(network, content)
    return Entry(arrays, {"note": warning})


def add_arrays(graph: Graph, stage: Stage, arrays: Arrays, access: Access = PUBLIC) -> Ref | None:
    """Add an entry of `stage` that holds `arrays` within `access`. Return None if there are no arrays."""
    if not arrays:
        return None
    store, key = graph.store.with_access(access), f"{stage.name}/{digest([stage.version, arrays])}"
    return graph.add_entry(stage, Ref(store, key, Task(stage, store, [key], Entry, (arrays,))))
