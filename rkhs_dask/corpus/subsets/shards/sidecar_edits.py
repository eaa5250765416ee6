"""New labels in the sidecars of tar and zip shards."""

import io
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO

from rkhs_dask.corpus.shards import sidecars
from rkhs_dask.corpus.subsets.request import cast_label
from rkhs_dask.errors import UserError


def edit_sidecar(
    shard: str, name: str, key: str, content: IO[bytes], changes: Sequence[Mapping[str, str]]
) -> IO[bytes]:
    """Return `content`, the sidecar `name` of `key`, with the `changes` of each recording that has it."""
    if not any(changes):
        return content
    content.seek(0)
    original, location = content.read(), f"{shard}/{name}"
    versions = {_apply_changes(name, key, original, change, location) for change in changes}
    if len(versions) > 1:
        raise UserError(f"{location}: labels several recordings, so it cannot give them different speakers")
    return io.BytesIO(versions.pop())


def _apply_changes(name: str, key: str, content: bytes, changes: Mapping[str, str], location: str) -> bytes:
    """Return the `content` of the sidecar `name` with `changes`. Numbers stay numbers."""
    field, value = sidecars.get_field_name(name, key), None
    if name.lower().endswith(".json"):
        with suppress(ValueError, RecursionError):
            value = json.loads(content)
        if isinstance(value, dict) and (names := value.keys() & changes.keys()):
            value |= {field: cast_label(changes[field], value[field], location) for field in names}
        elif isinstance(value, str | int) and field in changes:
            value = cast_label(changes[field], value, location)
        else:
            return content
        return json.dumps(value, ensure_ascii=False).encode()
    if field not in changes:
        return content
    example = 0 if name.lower().endswith(".cls") and content.strip().isdigit() else ""
    return str(cast_label(changes[field], example, location)).encode() + content[len(content.rstrip()) :]
