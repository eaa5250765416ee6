"""Exposing the frame-level activations of CAM++, from which any part of a window can be embedded.

The network ends with the mean and the deviation of its last frames over time, and an affine layer. So with
those frames and that layer as further outputs, one run embeds a window and all its parts.
"""

import numpy as np
import onnx

from rkhs_dask.networks.graph import Graph
from rkhs_dask.networks.interface import EARLY_FRAMES, HEAD_BIAS, HEAD_WEIGHTS, LAST_FRAMES
from rkhs_dask.networks.runtime import Runtime

EARLY_SHAPE, TRANSITION_SHAPE, HEAD_SHAPE = (256, 512, 1), (512, 1024, 1), (192, 1024, 1)
"""The weights of the first transition layer, of the two later ones, and of the affine layer."""
MAX_HEAD_ERROR = 0.02
"""Relative to the length of the embedding."""


def expose_activations(content: bytes, quantised: bytes, probe: np.ndarray) -> bytes:
    """Return the graph `quantised`, which derives from the ONNX file `content`, with the further outputs.

    It is returned as it is unless it has the layers of CAM++, and they give the embedding of `probe`.
    """
    original, graph = Graph(content, "original"), Graph(quantised, "activations")
    early, transitions, heads = (
        _find_convolutions(original, shape) for shape in (EARLY_SHAPE, TRANSITION_SHAPE, HEAD_SHAPE)
    )
    if (len(early), len(transitions), len(heads)) != (1, 2, 1):
        return quantised
    rectifier = _find_next(original, transitions[-1], "Relu")
    normalisation = _find_next(original, heads[0], "BatchNormalization")
    if not rectifier or not {early[0].output[0], rectifier.output[0]} <= graph.producer.keys():
        return quantised
    weights, bias = _fold_head(original, heads[0], normalisation)
    graph.arrays |= {HEAD_WEIGHTS: weights, HEAD_BIAS: bias}
    for name, node in ((EARLY_FRAMES, early[0]), (LAST_FRAMES, rectifier)):
        graph.nodes.append(onnx.helper.make_node("Identity", [node.output[0]], [name]))
    exposed = graph.serialised([EARLY_FRAMES, LAST_FRAMES, HEAD_WEIGHTS, HEAD_BIAS])

    runtime = Runtime(exposed, optimise=False)
    embedding, (frames,) = runtime.compute_outputs(probe[None], [runtime.interface.output, LAST_FRAMES])
    error = np.r_[frames.mean(1), frames.std(1, ddof=1)] @ weights + bias - embedding.ravel()
    return exposed if np.linalg.norm(error) <= MAX_HEAD_ERROR * np.linalg.norm(embedding) else quantised


def _find_convolutions(graph: Graph, shape: tuple[int, ...]) -> list[onnx.NodeProto]:
    return [
        node
        for node in graph.nodes
        if node.op_type == "Conv" and np.shape(graph.arrays.get(node.input[1], ())) == shape
    ]


def _find_next(graph: Graph, node: onnx.NodeProto, operator: str) -> onnx.NodeProto | None:
    """Return the first node of `operator` in the unbranched chain of nodes after `node`."""
    while len(consumers := graph.consumers[node.output[0]]) == 1:
        if (node := consumers[0]).op_type == operator:
            return node
    return None


def _fold_head(
    graph: Graph, head: onnx.NodeProto, normalisation: onnx.NodeProto | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (statistics, size) weights and the bias of `head` followed by `normalisation`.

    That has no learned scale or shift in CAM++.
    """
    weights = graph.arrays[head.input[1]][:, :, 0].T
    bias = graph.arrays[head.input[2]] if head.input[2:] else np.zeros(weights.shape[1], np.float32)
    if normalisation and set(normalisation.input[3:]) <= graph.arrays.keys():
        mean, variance = (graph.arrays[name] for name in normalisation.input[3:])
        deviation = np.sqrt(variance + 1e-5)
        weights, bias = weights / deviation, (bias - mean) / deviation
    return np.ascontiguousarray(weights, np.float32), bias.astype(np.float32)
