"""Digests: of what an entry is computed from, and of what it holds."""

import json
from collections.abc import Callable
from pathlib import PurePath
from types import MethodType
from typing import Any

import numpy as np
from pydantic import BaseModel
from xxhash import xxh3_128_hexdigest


def digest(value: Any, describe: Callable[[Any], Any] = lambda _: None) -> str:
    """Return 32 hexadecimal digits that stand for plain data, arrays, settings, dataclasses and functions.

    Classes and functions count by their full names, and components by their versions too.
    `describe` sees every other object first, and may give plain data to stand for it.
    """

    def plain(item: Any) -> Any:
        if (description := describe(item)) is not None:
            return description
        if isinstance(item, np.ndarray):
            return [item.dtype.str, item.shape, xxh3_128_hexdigest(np.ascontiguousarray(item).data)]
        if isinstance(item, BaseModel):
            return [type(item), getattr(item, "version", None), dict(item)]
        if isinstance(item, MethodType):
            return [item.__func__, item.__self__]
        if callable(item):
            return f"{item.__module__}:{item.__qualname__}"
        if isinstance(item, PurePath):
            return str(item)
        return [getattr(item, name) for name in item.__dataclass_fields__]

    return xxh3_128_hexdigest(json.dumps(value, default=plain, sort_keys=True).encode())
