"""A window's embedding does not depend on the rest of its batch."""

import numpy as np
import pytest
from onnx import parser

from rkhs_dask.networks.runtime import Runtime
from tests.networks.test_input import opened
from tests.networks.tiny import write_network

POOLING = "ReduceMax<axes=[1], keepdims=0>"


def create_windows(lengths):
    rng = np.random.default_rng(1)
    return [rng.normal(size=(length, 80)).astype(np.float32) for length in lengths]


def assert_equal_to_single_windows(runtime, windows):
    np.testing.assert_array_equal(runtime.embed_windows(windows), list(map(runtime.embed_window, windows)))


@pytest.mark.parametrize(
    ("shape", "body", "is_supported"),
    [
        ("N,T,80", f"y = {POOLING}(x)", True),
        ("1,T,80", f"y = {POOLING}(x)", False),
        ("T,80", "y = ReduceMax<axes=[0]>(x)", False),
        ("N,T,80", f"pooled = {POOLING}(x)\nmean = ReduceMean(x)\ny = Add(pooled, mean)", False),
        ("N,T,80", f"flat = Flatten<axis=0>(x)\ny = {POOLING}(flat)", False),
    ],
    ids=["dynamic", "fixed", "no batch axis", "mixes rows", "merges rows"],
)
def test_batches_are_used_only_if_the_graph_keeps_rows_apart(shape, body, is_supported):
    header = '<ir_version: 8, opset_import: ["" : 13]>'
    model = parser.parse_model(f"{header} g (float[{shape}] x) => (float[] y) {{ {body} }}")
    runtime = Runtime(model.SerializeToString(), batch_size=3)
    assert_equal_to_single_windows(runtime, create_windows([20, 21, 20, 20, 21, 20, 22]))
    assert runtime.supports_batch(3, (20, 80)) == is_supported


@pytest.mark.parametrize("kind", ["nemo", "speechbrain"])
def test_a_graph_with_a_length_input_accepts_many_windows(tmp_path, kind):
    runtime = Runtime(write_network(tmp_path / "n.onnx", kind).read_bytes(), batch_size=4)
    windows = create_windows([60] * 3)
    assert_equal_to_single_windows(runtime, [window.T for window in windows] if kind == "nemo" else windows)


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_campplus_gives_identical_embeddings_in_batches(shared, precision):
    runtime = opened(shared / "network/campplus.onnx", precision=precision)[1].runtime
    runtime.batch_size = 3
    assert_equal_to_single_windows(runtime, create_windows([101, 230, 101, 101, 230, 101]))
    assert runtime.supports_batch(3, (101, 80))
