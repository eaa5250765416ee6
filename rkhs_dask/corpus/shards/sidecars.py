"""WebDataset's sidecars: the files of a tar or zip shard that share a key with a recording."""

import json
import posixpath
from collections.abc import Container, Iterable, Iterator, Mapping

MAX_SIDECAR_BYTES = 1 << 24


def iterate_keys(name: str) -> Iterator[str]:
    """Yield the possible keys of the file `name`, longest first: `a.b.wav` has `a.b` and `a`.

    WeSpeaker's key ends at the last dot of a file name, and WebDataset's at the first.
    """
    while (key := posixpath.splitext(name)[0]) != name:
        yield (name := key)


def find_key(name: str, keys: Container[str]) -> str | None:
    """Return the longest key of the file `name` that is among `keys`."""
    return next((key for key in iterate_keys(name) if key in keys), None)


def get_field_name(name: str, key: str) -> str:
    """Return the field that the text sidecar `name` holds: `spk` for `KEY.spk` and for `KEY.spk.txt`."""
    return name[len(key) + 1 :].partition(".")[0]


def parse_sidecar(name: str, content: bytes) -> dict[str, str] | str | None:
    """Return the scalars of a JSON object, or the text of another sidecar; None if it is binary.

    Raise ValueError for invalid JSON.
    """
    if name.lower().endswith(".json"):
        value = json.loads(content)
        if isinstance(value, dict):
            return {key: str(cell) for key, cell in value.items() if isinstance(cell, str | int | float)}
        return str(value) if isinstance(value, str | int) else None
    try:
        return None if b"\0" in content else content.decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        return None


def collect_fields(
    audio_names: Iterable[str], sidecars: Mapping[str, dict[str, str] | str]
) -> Iterator[dict[str, str]]:
    """Yield the fields of each of `audio_names`, from the results of `parse_sidecar` by file name."""
    audio_keys = [list(iterate_keys(name)) for name in audio_names]
    fields_by_key = {key: dict[str, str]() for keys in audio_keys for key in keys}
    for name, value in sidecars.items():
        if (key := find_key(name, fields_by_key)) is not None:
            fields_by_key[key] |= {get_field_name(name, key): value} if isinstance(value, str) else value
    for keys in audio_keys:
        yield {name: value for key in reversed(keys) for name, value in fields_by_key[key].items()}
