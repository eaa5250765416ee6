"""The inputs, the output and the metadata of a speaker network, as plain data."""

from typing import Any, NamedTuple

_EMBEDDING_NAMES = ("embs", "emb", "embedding", "embeddings")
EARLY_FRAMES, LAST_FRAMES, HEAD_WEIGHTS, HEAD_BIAS = _ACTIVATIONS = tuple(
    f"rkhs-dask/{name}" for name in ("early-frames", "last-frames", "head-weights", "head-bias")
)
"""The outputs that `activations.expose_activations` adds."""


class GraphInput(NamedTuple):
    """An input of an ONNX graph."""

    name: str
    type: str
    """In ONNX Runtime's notation, such as `tensor(float)`."""
    shape: list[int | str | None]
    """A dynamic axis has a name, or is None."""

    @property
    def is_integer(self) -> bool:
        """Whether the elements are signed integers."""
        return self.type.startswith("tensor(int")

    @property
    def is_length(self) -> bool:
        """Whether this is a count, or SpeechBrain's lengths as fractions of the batch's longest."""
        return self.is_integer or (len(self.shape) == 1 and self.name.endswith(("lens", "lengths")))


class Interface(NamedTuple):
    """What a network declares. Its first input takes windows, and a second, if any, their lengths."""

    inputs: list[GraphInput]
    output: str
    """The name of the embedding."""
    metadata: dict[str, str]
    has_activations: bool = False


def read_interface(session: Any, output: str | None = None) -> Interface:
    """Return the interface of an ONNX Runtime `session`. Raise ValueError unless it is a speaker network's.

    `output` names the embedding. By default it is the only output, or the one with a usual name.
    """
    inputs = [GraphInput(value.name, value.type, value.shape) for value in session.get_inputs()]
    names = [value.name for value in session.get_outputs()]
    output = output or _find_embedding_output([name for name in names if name not in _ACTIVATIONS])
    features, *lengths = inputs
    if features.is_integer or len(lengths) > 1 or not all(length.is_length for length in lengths):
        raise ValueError("it must take one array of floats, and at most its length besides")
    return Interface(inputs, output, session.get_modelmeta().custom_metadata_map, LAST_FRAMES in names)


def _find_embedding_output(names: list[str]) -> str:
    matches = [name for name in names if len(names) == 1 or name.lower() in _EMBEDDING_NAMES]
    if len(matches) != 1:
        raise ValueError(f"none of its outputs is called {' or '.join(_EMBEDDING_NAMES)}")
    return matches[0]
