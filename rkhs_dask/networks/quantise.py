"""Turning a network's large convolutions into 8-bit integer ones.

ONNX Runtime's own tool takes several times as long, and without the correction of biases below it leaves
CAM++'s embeddings four times as far from the true ones.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx

from rkhs_dask.networks.graph import Graph
from rkhs_dask.networks.runtime import Runtime

LARGEST_WEIGHT = 63
"""Seven bits. AVX2 adds pairs of products in 16 bits, so with eight its results would differ from others'."""
HEADROOM = 1.4
"""The factor by which a value may pass the range that the probes showed."""
FEWEST_CHANNELS, FEWEST_WEIGHTS, FEWEST_POSITIONS = 16, 1024, 8
"""Smaller convolutions stay in floats: they take little time, and include those that compute a spectrum."""


class _Range(NamedTuple):
    """How a value is stored: as `step` times (a byte − `zero`). `means` are by channel."""

    step: float
    zero: int
    means: np.ndarray
    positions: int
    """How many values each channel has."""


def quantised(content: bytes, probes: Sequence[np.ndarray]) -> bytes:
    """Return the model with integer convolutions that fit these windows, or `content` if it has none."""
    graph = Graph(content, "integers")
    candidates = [
        (node, node.input[0], _rectified(graph, node)) for node in graph.nodes if _is_large(graph, node)
    ]
    if not candidates or graph.has_branches:
        return content
    ranges = _ranges(graph, sorted({name for _, *names in candidates for name in names}), probes)
    scales = {
        name: (graph.constant(own.step, "f4"), graph.constant(own.zero, "u1")) for name, own in ranges.items()
    }

    stored: dict[str, str] = {}
    for node, name, output in candidates:
        if ranges[output].positions < FEWEST_POSITIONS:
            continue
        before = graph.producer.get(name)
        if name not in stored and before and before.op_type == "Relu":  # a byte cannot be negative either
            stored[name] = graph.add("QuantizeLinear", before.input[0], *scales[name])
            graph.replace(name, "DequantizeLinear", stored[name], *scales[name])
        elif name not in stored:
            stored[name] = graph.add("QuantizeLinear", name, *scales[name])
        *weights, bias = _integer_weights(graph, node, ranges[name])
        arguments = (stored[name], *scales[name], *weights, *scales[output], bias)
        stored[output] = graph.add("QLinearConv", *arguments, like=node)
        graph.replace(output, "DequantizeLinear", stored[output], *scales[output])
    return graph.serialised()


def _is_large(graph: Graph, node: onnx.NodeProto) -> bool:
    if node.op_type != "Conv" or not all(name in graph.arrays for name in node.input[1:]):
        return False
    weights = graph.arrays[node.input[1]]
    grouped = any(one.name == "group" and one.i > 1 for one in node.attribute)
    large = weights.shape[1] >= FEWEST_CHANNELS and weights.size >= FEWEST_WEIGHTS
    return large and not grouped and weights.dtype == np.float32


def _rectified(graph: Graph, node: onnx.NodeProto) -> str:
    """Name a convolution's output, or that of the ReLU which alone takes it."""
    after = graph.consumers[node.output[0]]
    return after[0].output[0] if [one.op_type for one in after] == ["Relu"] else node.output[0]


def _ranges(graph: Graph, names: list[str], probes: Sequence[np.ndarray]) -> dict[str, _Range]:
    runtime = Runtime(graph.serialised(names), output=graph.outputs[0])
    seen: dict[str, list[tuple[float, float, np.ndarray, int]]] = {name: [] for name in names}
    for probe in probes:
        for name, value in zip(names, runtime.compute_outputs(probe[None], names), strict=True):
            rows = np.moveaxis(value, 1, 0).reshape(value.shape[1], -1)
            seen[name].append((float(rows.min()), float(rows.max()), rows.mean(1), rows.shape[1]))
    ranges = {}
    for name, own in seen.items():
        lows, highs, means, positions = zip(*own, strict=True)
        low, high = HEADROOM * min(0, *lows), HEADROOM * max(1e-9, *highs)
        step = (high - low) / 255
        ranges[name] = _Range(step, round(-low / step), np.mean(means, axis=0), max(positions))
    return ranges


def _integer_weights(graph: Graph, node: onnx.NodeProto, taken: _Range) -> list[str]:
    """Add a convolution's weights, their step and zero for each output channel, and its bias."""
    weights = graph.arrays[node.input[1]]
    rows = weights.reshape(len(weights), weights.shape[1], -1)
    bias = graph.arrays[node.input[2]] if len(node.input) > 2 else np.zeros(len(rows))
    # In a channel whose weights are next to nothing, the step must still keep the bias within 32 bits.
    steps = np.maximum(np.abs(rows).max((1, 2)) / LARGEST_WEIGHT, (np.abs(bias) + 1e-9) / taken.step / 2**29)
    whole = np.rint(rows / steps[:, None, None])
    bias = bias + (rows - whole * steps[:, None, None]).sum(2) @ taken.means  # what rounding took on average
    return [
        graph.constant(whole.reshape(weights.shape), "i1"),
        graph.constant(steps, "f4"),
        graph.constant(np.zeros(len(rows)), "i1"),
        graph.constant(np.rint(bias / (steps * taken.step)), "i4"),
    ]
