"""The columnar form of `Source`, shared by all tables of segments. Workers decode it without polars."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rkhs_dask.corpus.records import Source

KINDS = ("audio", "command", "ark", "npy", "row")
"""The values of `Source.kind`. `SourceBatch.kinds` indexes them."""
FIRST_PRECOMPUTED_KIND = KINDS.index("ark")
_COLUMN_FIELD_COUNT = Source._fields.index("rate")
"""The fields from this index on are rarely set, so they share the JSON column `options`."""
_SURROGATE, _ENCODED_SURROGATE = re.compile("[\ud800-\udfff]"), re.compile("\0(d[89a-f][0-9a-f]{2})")


def encode_text(text: str) -> str:
    """Return `text` as polars can hold it: each surrogate (from a file name) becomes NUL and 4 hex digits."""
    return text if text.isascii() else _SURROGATE.sub(lambda match: f"\0{ord(match[0]):x}", text)


def decode_text(text: str) -> str:
    """Invert `encode_text`."""
    return _ENCODED_SURROGATE.sub(lambda match: chr(int(match[1], 16)), text) if "\0" in text else text


def encode_source(source: Source) -> tuple[Any, ...]:
    """Return the values of the columns location, kind, channel, start, end, offset and options."""
    options = {
        name: value._asdict() if isinstance(value, Source) else value
        for name, value in zip(
            Source._fields[_COLUMN_FIELD_COUNT:], source[_COLUMN_FIELD_COUNT:], strict=True
        )
        if value
    }
    columns = source[1:_COLUMN_FIELD_COUNT]
    return encode_text(source.location), *columns, json.dumps(options) if options else None


def decode_source(location: str, *values: Any) -> Source:
    """Invert `encode_source`."""
    *columns, options = values
    source = Source(decode_text(location), *columns)
    return source._replace(**_decode_options(json.loads(options))) if options else source


def _decode_options(options: dict[str, Any]) -> dict[str, Any]:
    if options.get("columns"):
        options["columns"] = tuple(options["columns"])
    if isinstance(vad := options.get("vad"), dict):
        options["vad"] = Source(**_decode_options(vad))
    elif vad:
        options["vad"] = tuple(map(tuple, vad))
    return options


@dataclass(frozen=True)
class SourceBatch:
    """Some sources as arrays of shape (sources,), which are cheap to send to a worker."""

    locations: list[str]
    """The distinct locations, as `encode_text` gives them."""
    location_indices: np.ndarray
    kinds: np.ndarray
    channels: np.ndarray
    """-1 stands for None."""
    starts: np.ndarray
    ends: np.ndarray
    """NaN stands for None."""
    offsets: np.ndarray
    options: list[str | None]
    """The distinct values of that column."""
    option_indices: np.ndarray

    def __len__(self) -> int:
        return len(self.kinds)

    def __getitem__(self, index: int) -> Source:
        channel, end = int(self.channels[index]), float(self.ends[index])
        return decode_source(
            self.locations[self.location_indices[index]],
            KINDS[self.kinds[index]],
            None if channel < 0 else channel,
            float(self.starts[index]),
            None if np.isnan(end) else end,
            int(self.offsets[index]),
            self.options[self.option_indices[index]],
        )

    def __iter__(self) -> Iterator[Source]:
        return map(self.__getitem__, range(len(self)))

    def select(self, indices: np.ndarray) -> SourceBatch:
        """Return the sources at `indices`, with only the locations and options that they use."""
        locations, location_indices = _compact(self.locations, self.location_indices[indices])
        options, option_indices = _compact(self.options, self.option_indices[indices])
        columns = (self.kinds, self.channels, self.starts, self.ends, self.offsets)
        kinds, channels, starts, ends, offsets = (column[indices] for column in columns)
        return SourceBatch(
            locations, location_indices, kinds, channels, starts, ends, offsets, options, option_indices
        )


def _compact[Value](values: list[Value], indices: np.ndarray) -> tuple[list[Value], np.ndarray]:
    used, new_indices = np.unique(indices, return_inverse=True)
    return [values[index] for index in used.tolist()], new_indices.astype(np.min_scalar_type(len(used)))
