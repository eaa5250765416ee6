"""A list file as blocks of whole lines, so that memory does not depend on its size."""

import gzip
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from rkhs_dask.errors import UserError

LINE_LIMIT = 4_000_000
"""Bytes. A `spk2utt` line with 50,000 long ids stays below it."""
_BLOCK = LINE_LIMIT
"""No larger, so that only the last line of a block can be too long."""
_MIN_BLOCK_BYTES = 1_000_000


def read_blocks(path: Path) -> Iterator[tuple[int, bytes]]:
    """Yield the number of a block's first line, and its lines as UTF-8, each ended by a line feed."""
    line = 1
    try:
        # Latin-1 passes every byte through, so that polars gets UTF-8 with only the line ends translated.
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="latin-1") as file:
            while text := file.read(_BLOCK) + file.readline(LINE_LIMIT + 1):
                block = text.encode("latin-1").removeprefix(BOM_UTF8 if line == 1 else b"")
                block += b"" if block.endswith(b"\n") else b"\n"
                first, line = line, line + int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
                if len(block) - block.rfind(b"\n", 0, -1) - 2 > LINE_LIMIT:
                    raise UserError(
                        f"{path}:{line - 1}: the line is longer than the limit of {LINE_LIMIT:,} bytes"
                    )
                _check_text(block, path, first)
                yield first, block
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from None


def iterate_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the number and the text of each line of `path`."""
    for first_line, block in read_blocks(path):
        yield from enumerate(block.decode().split("\n")[:-1], first_line)


def merge_small_blocks(blocks: Iterable[tuple[np.ndarray, bytes]]) -> Iterator[tuple[np.ndarray, bytes]]:
    """Join `blocks` up to _MIN_BLOCK_BYTES, and drop empty ones. A JSON list may have one for each row."""
    pending, byte_count = [], 0
    for block in chain(blocks, [None]):
        if block:
            pending.append(block)
            byte_count += len(block[1])
        if byte_count >= (_MIN_BLOCK_BYTES if block else 1):
            numbers, texts = zip(*pending, strict=True)
            yield np.concatenate(numbers), b"".join(texts)
            pending, byte_count = [], 0


def _check_text(block: bytes, path: Path, first_line: int) -> None:
    position, cause = block.find(b"\0"), "holds a NUL character"
    try:
        if not block.isascii():
            block.decode()
    except UnicodeDecodeError as error:
        position, cause = error.start, "is not UTF-8 text"
    if position >= 0:
        line = first_line + block.count(b"\n", 0, position)
        raise UserError(f"{path}:{line}: {cause}; save the file as plain UTF-8 text")
