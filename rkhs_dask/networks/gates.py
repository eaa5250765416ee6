"""Computing the gates of CAM++ once for each segment of frames, where its exports do so for every frame.

A layer's gate is a small network on the mean of the frame's segment plus the mean of all frames. Exports
repeat that sum for each frame first, by a dozen small operations. Here one matrix product pools the
frames, and another repeats the finished gate.
"""

import onnx

from rkhs_dask.networks.graph import Graph

_GATE = ("Unsqueeze", "Expand", "Reshape", "Slice", "Add", "Conv", "Relu", "Conv", "Sigmoid")
"""The operations that follow a layer's `AveragePool`."""


def with_pooled_gates(content: bytes) -> bytes:
    """Return the rewritten model, or `content` if it has no such gates. Check the result against it."""
    graph = Graph(content, "pooled-gates")
    chains = [
        chain for node in graph.nodes if node.op_type == "AveragePool" and (chain := _chain(graph, node))
    ]
    if not chains or graph.has_branches:
        return content
    pooling, repeating = _matrices(graph, chains[0][0])
    for pool, *_, added, _, _, _, sigmoid in chains:
        graph.replace(added.output[0], "MatMul", _unpadded(graph, pool), pooling)
        graph.replace(sigmoid.output[0], "MatMul", graph.add("Sigmoid", sigmoid.input[0]), repeating)
    return graph.serialised()


def _chain(graph: Graph, pool: onnx.NodeProto) -> list[onnx.NodeProto] | None:
    chain = [pool]
    for operator in _GATE:
        following = [node for node in graph.consumers[chain[-1].output[0]] if node.op_type == operator]
        if len(following) != 1:
            return None
        chain += following
    return chain


def _unpadded(graph: Graph, pool: onnx.NodeProto) -> str:
    """Return the frames that `pool` takes. Some exports first pad them, by nothing."""
    before = graph.producer.get(pool.input[0])
    return before.input[0] if before and before.op_type == "Pad" else pool.input[0]


def _matrices(graph: Graph, pool: onnx.NodeProto) -> tuple[str, str]:
    """Add the matrices that pool, (1, frames, segments), and that repeat, (segments, frames)."""
    add, floats = graph.add, onnx.TensorProto.FLOAT
    (length,) = next(one.ints for one in pool.attribute if one.name == "kernel_shape")
    zero, one, two, length = (graph.constant(value, "i8") for value in (0, 1, 2, length))
    count = add("Gather", add("Shape", _unpadded(graph, pool)), two)
    frames = add("Range", zero, count, one)
    segments = add("Div", add("Range", zero, count, length), length)
    column = add("Reshape", segments, graph.constant([-1, 1], "i8"))
    repeating = add("Cast", add("Equal", column, add("Div", frames, length)), to=floats)

    members = add("Transpose", repeating)
    ones = add(
        "Reshape", add("Cast", add("Equal", frames, frames), to=floats), graph.constant([1, 1, -1], "i8")
    )
    # The pooling's own attributes decide what the last, shorter segment is divided by.
    weights = add("Div", add("AveragePool", ones, like=pool), add("MatMul", ones, members))
    overall = add("Reciprocal", add("Cast", count, to=floats))
    return add("Add", add("Mul", members, weights), overall), repeating
