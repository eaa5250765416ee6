"""Splitting lines into fields, and choosing the separator of a file."""

import csv
import re
from collections.abc import Callable, Sequence
from functools import reduce
from operator import and_

import numpy as np
import polars as pl

BLANKS = " "
"""As a separator: any run of spaces and tabs."""
DELIMITERS = ("\t", ";", ",")
MARK = "\0"
"""What `mark_fields` puts between fields. No list may hold it."""
_SHORT_TEXT_LENGTH = 1000
"""Up to this length `re` is faster than a call of polars, whose regular expressions take linear time."""

Separates = Callable[[str, str], bool]
"""Whether a delimiter that occurs in a line is what separates its fields."""


def mark_fields(block: bytes, separator: str, broken: Callable[[int, csv.Error], None]) -> bytes:
    """Rewrite whole lines so that their fields are unquoted, trimmed and separated by `MARK`.

    A line with broken quotes is left empty, and `broken` gets its index and the error.
    """
    if separator == BLANKS:
        block = block.replace(b"\t", b" ")
    marked = _trim(block, separator).replace(separator.encode(), MARK.encode())
    if b'"' not in block:
        return marked
    lines = marked.split(b"\n")
    for at, line in enumerate(block.decode().split("\n")):
        if '"' in line and separator == "\t":
            lines[at] = MARK.join(map(_unquoted, line.split("\t"))).encode()
        elif '"' in line:
            text = line.strip(" ") if separator == BLANKS else line
            try:
                cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True, strict=True))
            except csv.Error as error:
                cells = []
                broken(at, error)
            lines[at] = MARK.join([cell.strip(" \t") for cell in cells]).encode()
    return b"\n".join(lines)


def _unquoted(cell: str) -> str:
    """Between tabs, quotes count only around a whole field: Common Voice does not escape its own."""
    quoted = re.fullmatch(r'"((?:[^"]|"")*+)"', cell := cell.strip(" "))
    return quoted[1].replace('""', '"').strip(" ") if quoted else cell


def _trim(block: bytes, separator: str) -> bytes:
    """Drop the blanks around fields. Looking for any first is many times faster than the replacement."""
    pad = " \t".replace(separator, "") if separator != BLANKS else " "
    if separator == BLANKS:
        blank = np.frombuffer(block, np.uint8) <= ord(" ")
        padded = bool(blank[:1].any() or (blank[1:] & blank[:-1]).any())
    else:
        padded = any(character in block for character in pad.encode())
    if not padded:
        return block
    text = _replace_all(f"(?m)^[{pad}]+|[{pad}]+$", "", block.decode())
    return _replace_all(f"[{pad}]+{separator}[{pad}]*|{separator}[{pad}]+", separator, text).encode()


def _replace_all(pattern: str, replacement: str, text: str) -> str:
    if len(text) <= _SHORT_TEXT_LENGTH:
        return re.sub(pattern, replacement, text)
    return pl.Series([text]).str.replace_all(pattern, replacement).item()


def split_loosely(line: str, separator: str) -> list[str]:
    """Split one line, to judge a layout. Empty fields at its end are dropped, and broken quotes give none."""
    marked = mark_fields(f"{line}\n".encode(), separator, lambda *_: None).decode().rstrip(f"\n{MARK}")
    return marked.split(MARK) if marked else []


def split_records(
    block: pl.DataFrame, names: Sequence[str], required: Sequence[str], optional: Sequence[str], width: int
) -> tuple[pl.DataFrame, pl.Series]:
    """Split the marked `text` of `block`, whose fields are `names`, into `required` and `optional`.

    Return these after `line`, and whether each row has every required field and none past `width`.
    """
    *cells, surplus = block["text"].str.splitn(MARK, width + 1).struct.unnest()
    records = (
        block["line"]
        .to_frame()
        .with_columns(
            (pl.lit(cells[names.index(name)]).fill_null("") if name in names else pl.lit("")).alias(name)
            for name in [*required, *optional]
        )
    )
    is_valid = reduce(and_, (records[name] != "" for name in required))
    if surplus.null_count() < len(surplus):
        is_valid &= surplus.fill_null("").str.strip_chars(MARK) == ""
    return records, is_valid


def choose_separator(lines: Sequence[str], separates: Separates) -> str:
    """Return the first delimiter that separates most of the lines, or else `BLANKS`."""
    for delimiter in DELIMITERS:
        if 2 * sum(delimiter in line and separates(line, delimiter) for line in lines) > len(lines):
            return delimiter
    return BLANKS


def unless_blanks_do(line: str, delimiter: str) -> bool:
    """Accept a delimiter unless blanks give more fields. Ids may hold commas, and tabs mix with spaces."""
    tight = delimiter.join(cell.strip() for cell in line.split(delimiter))
    by_blanks = len(split_loosely(tight, BLANKS))
    return delimiter != "\t" and len(split_loosely(line, delimiter)) >= max(by_blanks, 2)


def after_the_id(line: str, delimiter: str) -> bool:
    """Accept a delimiter that follows the first id. The rest may be anything, such as a command."""
    return delimiter != "\t" and bool(re.match(rf'\s*("[^"]*"|[^\s"{delimiter}]+)\s*{delimiter}', line))


def anywhere(line: str, delimiter: str) -> bool:
    """Accept a delimiter outside quotes that gives several fields. A spreadsheet's cells may hold spaces."""
    return len(split_loosely(re.sub(r'(?<!\S)"[^"]*"(?!\S)', "x", line), delimiter)) > 1
