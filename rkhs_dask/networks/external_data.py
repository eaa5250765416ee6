"""ONNX files whose tensors are stored in other files."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import onnx
from google.protobuf.message import DecodeError, Message
from onnx.external_data_helper import load_external_data_for_tensor, uses_external_data

from rkhs_dask.errors import UserError


def list_external_files(path: Path) -> list[str]:
    """Return the files that hold the tensors of the ONNX file `path`, relative to its directory."""
    return sorted({entry.value for _, entry in _find_external_tensors(_load_graph(path), path)})


def read_network(path: Path) -> bytes:
    """Return the ONNX file `path` as one serialised model that includes its external data."""
    model, root = _load_graph(path), _get_link_root(path)
    for tensor, entry in _find_external_tensors(model, path):
        data_path = path.parent / entry.value
        if not data_path.is_file():
            raise UserError(f"{path} stores its weights in {data_path}, which does not exist; copy it too")
        # ONNX refuses every symbolic link, and each file of a snapshot in the hub's cache is one.
        if not (target := data_path.resolve()).is_relative_to(root):
            raise UserError(f"{path} stores its weights in {data_path}, which links outside {root}")
        entry.value = target.name
        try:
            load_external_data_for_tensor(tensor, str(target.parent))
        except (OSError, ValueError, onnx.checker.ValidationError) as error:
            raise UserError(f"{data_path}: cannot read the weights of {path}: {error}") from None
    try:
        return model.SerializeToString()
    except Exception as error:  # the type depends on protobuf's implementation
        raise UserError(f"{path} is not an ONNX network of under 2 GB: {error}") from None


def _load_graph(path: Path) -> onnx.ModelProto:
    try:
        return onnx.load(path, "protobuf", load_external_data=False)
    except (OSError, DecodeError) as error:
        raise UserError(f"{path} is not an ONNX network of under 2 GB, or is damaged: {error}") from None


def _get_link_root(path: Path) -> Path:
    """Return the directory that links must stay within: the hub's cache, or else the directory of `path`."""
    directory = path.parent.resolve()
    repositories = (parent for parent in directory.parents if parent.name.startswith("models--"))
    return next((repository.parent for repository in repositories), directory)


def _find_external_tensors(model: onnx.ModelProto, path: Path) -> Iterator[tuple[onnx.TensorProto, Any]]:
    """Yield each external tensor with its `location` entry, which must not leave the directory of `path`."""
    for tensor in filter(uses_external_data, _walk_tensors(model)):
        entry = next((entry for entry in tensor.external_data if entry.key == "location"), None)
        location = PurePosixPath(entry.value if entry else "")
        if not location.parts or location.is_absolute() or ".." in location.parts:
            raise UserError(
                f"{path}: the tensor {tensor.name!r} is stored in {str(location)!r}, "
                "which is not a file under the network's directory"
            )
        yield tensor, entry


def _walk_tensors(message: Message) -> Iterator[onnx.TensorProto]:
    """Yield the tensors of initializers, attributes, subgraphs and functions."""
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for child in [value] if isinstance(value, Message) else value:
                yield from _walk_tensors(child)
