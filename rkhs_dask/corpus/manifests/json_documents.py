"""The entries of JSON lines, of a JSON array, or of an object that holds them by id."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from rkhs_dask.corpus.manifests.text import iterate_lines, read_blocks
from rkhs_dask.corpus.manifests.validation import ValidationErrors
from rkhs_dask.errors import UserError

type Layout = Literal["lines", "array", "object"]


class Entry(NamedTuple):
    """A JSON value, with the number of its line; in an array or an object, with its own number."""

    number: int
    value: Any
    key: str | None = None
    """Its id in the layout `object`, which is SpeechBrain's."""


def read_entries(path: Path, errors: ValidationErrors) -> tuple[Layout, Iterator[Entry]]:
    """Return the layout and the entries of `path`. JSON lines are read as they are consumed."""
    lines = ((number, text) for number, text in iterate_lines(path) if text.strip()[:1] not in "#`")
    head = list(islice(lines, 3))
    if len(head) < 2 or not _is_complete(head[0][1]):
        try:
            return _list_document(json.loads(b"".join(block for _, block in read_blocks(path)).decode()))
        except (ValueError, RecursionError) as error:
            if not any(re.fullmatch(r"{.*}\s*", text) for _, text in head):
                raise UserError(f"{path}: is not valid JSON: {error}") from None
    return "lines", _parse_lines(chain(head, lines), path, errors)


def read_records(path: Path, errors: ValidationErrors) -> Iterator[tuple[int, Any]]:
    """Yield the number and the value of each entry of `path`. An entry's id becomes its field `ID`."""
    for number, value, key in read_entries(path, errors)[1]:
        yield number, value if key is None else {"ID": key, **value}


def _is_complete(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except ValueError, RecursionError:
        return False


def _list_document(document: Any) -> tuple[Layout, Iterator[Entry]]:
    if isinstance(document, list):
        return "array", (Entry(number, value) for number, value in enumerate(document, 1))
    if isinstance(document, dict) and all(isinstance(value, dict) for value in document.values()):
        return "object", (Entry(number, document[key], key) for number, key in enumerate(document, 1))
    return "lines", iter([Entry(1, document)])


def _parse_lines(lines: Iterable[tuple[int, str]], path: Path, errors: ValidationErrors) -> Iterator[Entry]:
    for number, text in lines:
        try:
            yield Entry(number, json.loads(text))
        except (ValueError, RecursionError) as error:
            errors.add(path, number, "lines that are not JSON", f"not JSON: {getattr(error, 'msg', error)}")
