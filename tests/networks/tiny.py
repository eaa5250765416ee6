"""Tiny ONNX speaker networks with random weights, one for each kind of input."""

import numpy as np
import onnx
from onnx import numpy_helper, parser

METADATA = {
    "3d-speaker": {
        "framework": "3d-speaker",
        "sample_rate": "16000",
        "output_dim": "24",
        "normalize_samples": "1",
        "feature_normalize_type": "global-mean",
    },
    "nemo": {
        "framework": "nemo",
        "sample_rate": "16000",
        "feat_dim": "80",
        "window_size_ms": "25",
        "window_stride_ms": "10",
        "window_type": "hann",
        "feature_normalize_type": "per_feature",
    },
}
_INPUTS = {
    "3d-speaker": ("float[N,{},80] x", "bands = Transpose<perm=[0,2,1]>(x)"),
    "wespeaker": ("float[N,{},80] feats", "bands = Transpose<perm=[0,2,1]>(feats)"),
    "nemo": ("float[N,80,{}] x, int64[N] length", "bands = Slice(x, start, length, last)"),
    "redimnet2": ("float[N,72,{}] feats", "bands = Pad(feats, eight_more)"),
    "speechbrain": (
        "float[N,{},80] feats, float[N] wav_lens",
        "scaled = Mul(feats, wav_lens)\nbands = Transpose<perm=[0,2,1]>(scaled)",
    ),
    "waveform": (
        "float[N,{}] x",
        """row = Unsqueeze(x, second)
        filtered = Conv<strides=[160]>(row, filters)
        size = Abs(filtered)
        floored = Add(size, floor)
        bands = Log(floored)""",
    ),
}
_GATE = """
    overall = ReduceMean<axes=[-1]>(hidden)
    pooled = AveragePool<kernel_shape=[50], strides=[50], ceil_mode=1, count_include_pad={}>(hidden)
    column = Unsqueeze(pooled, fourth)
    repeated = Expand(column, fifty)
    flat = Reshape(repeated, rows)
    shape = Shape(hidden)
    count = Gather(shape, last)
    cut = Slice(flat, start, count, last)
    context = Add(overall, cut)
    small = Conv(context, narrow)
    bent = Relu(small)
    back = Conv(bent, widen)
    gate = Sigmoid(back)
    gated = Mul(hidden, gate)
"""


def write_network(
    path, kind="3d-speaker", *, seed=0, length="T", metadata=None, count_include_pad=0, spike=1, names=None
):
    """Two convolutions, a gate as in CAM++, and statistics pooling. `spike` scales one channel up.

    `names` renames inputs and outputs.
    """
    rng, (inputs, first) = np.random.default_rng(seed), _INPUTS[kind]
    output = "embs" if kind in ("wespeaker", "nemo", "redimnet2") else "embedding"
    model = parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 13]>
        tiny ({inputs.format(length)}) => (float[N,24] {output}) {{
            {first}
            one = Conv(bands, w1, b1)
            hidden = Relu(one)
            {_GATE.format(count_include_pad)}
            two = Conv<pads=[1,1]>(gated, w2)
            rectified = Relu(two)
            mean = ReduceMean<axes=[-1], keepdims=0>(rectified)
            centred = Sub(mean, usual)
            {output} = MatMul(centred, out)
        }}""")
    shapes = {
        "w1": (64, 80, 1),
        "narrow": (8, 64, 1),
        "widen": (64, 8, 1),
        "w2": (48, 64, 3),
        "out": (48, 24),
    }
    shapes |= {"filters": (80, 1, 400)}
    floats = {name: rng.normal(size=shape) / np.prod(shape[1:]) ** 0.5 for name, shape in shapes.items()}
    floats["w1"][0] *= spike
    floats["w2"][:, 0] /= spike
    floats["narrow"][:, 0] /= spike
    floats["filters"][:, 0] = np.hanning(400) * np.cos(np.outer(np.linspace(0.03, 1.5, 80), np.arange(400)))
    floats |= {"b1": rng.normal(size=64), "floor": 1e-3, "usual": 0.3}
    whole = {
        "start": [0],
        "second": [1],
        "last": [2],
        "fourth": [3],
        "fifty": [1, 1, 1, 50],
        "rows": [0, 0, -1],
    }
    whole |= {"eight_more": [0, 0, 0, 0, 8, 0]} if kind == "redimnet2" else {}
    for values, dtype in ((floats, "f4"), (whole, "i8")):
        model.graph.initializer.extend(
            numpy_helper.from_array(np.array(v, dtype), k) for k, v in values.items()
        )
    for value in (*model.graph.input, *model.graph.output):
        value.name = (names or {}).get(value.name, value.name)
    for values in (values for node in model.graph.node for values in (node.input, node.output)):
        values[:] = [(names or {}).get(name, name) for name in values]
    onnx.helper.set_model_props(model, METADATA.get(kind, {}) if metadata is None else metadata)
    onnx.save(model, path)
    return path
