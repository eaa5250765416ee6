"""Pydantic's findings as short messages that name the key, and suggest the right one."""

from functools import cache
from typing import Any, get_args

from pydantic import BaseModel, TypeAdapter, ValidationError

from rkhs_dask.errors import Problems, suggestion

_adapter = cache(TypeAdapter)


def validated[Valid](kind: type[Valid], values: Any, where: str = "") -> Valid:
    """Return the values as `kind`, or raise `Problems` that name each faulty key under `where`."""
    try:
        return _adapter(kind).validate_python(values)  # type: ignore[arg-type]
    except ValidationError as error:
        raise Problems([_message(kind, where, fault) for fault in error.errors()]) from None


def _message(kind: type, where: str, fault: Any) -> str:
    path = [str(step) for step in fault["loc"]]
    if fault["loc"][-1:] == (0,):  # one value, where there may be several
        path.pop()
    key = ".".join([where, *path] if where else path)
    if fault["type"] == "extra_forbidden":
        return f"{key}: unknown key{suggestion(path[-1].lower(), table_keys(kind, path[:-1]))}"
    if fault["type"] == "missing":
        return f"{key}: this key is required"
    cause = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "value_error":  # the value may be a secret, and the cause says enough
        return f"{key}: {cause}"
    if fault["type"] == "model_type":
        return f"{key}: should be a table"
    return f"{key}: {cause.replace('Input s', 's')}, not {fault['input']!r}"


def table_keys(kind: Any, path: list[str]) -> list[str]:
    """The keys that the table at `path` may have."""
    if not (isinstance(kind, type) and issubclass(kind, BaseModel)):
        inner = path[1:] if getattr(kind, "__origin__", None) is dict else path
        return [key for option in get_args(kind) for key in table_keys(option, inner)]
    if path:
        return table_keys(kind.model_fields[path[0]].annotation, path[1:])
    return list(kind.model_fields)
