"""CSV records whose quoted fields span lines, as transcripts do."""

import re
from collections.abc import Iterable, Iterator

LINE_BREAK = "\ufdd0"
"""Stands for a line feed within a field. It is a Unicode noncharacter, reserved for internal use."""
_MAX_RECORD_BYTES = 1 << 16


def join_records(
    blocks: Iterable[tuple[int, bytes]], separator: str, field_count: int
) -> Iterator[tuple[int, bytes]]:
    """Join each record of `field_count` fields in `blocks` into its first line, and leave its others empty.

    Lines with a stray quote are left as they are, to be reported.
    """
    field = rf'(?: *+"(?:[^"]++|"")*+"|(?! *")[^{separator}\n]*+)'
    record = re.compile(rf"{field}(?:{separator}{field}){{{field_count - 1}}}(?=\n)".encode())
    pending = b""
    for first_line, block in blocks:
        first_line, block = first_line - pending.count(b"\n"), pending + block
        # A record that starts near the end may continue in the next block.
        joined, stop = _join_block(block, record, block.rfind(b"\n", 0, -_MAX_RECORD_BYTES) + 1)
        pending, pending_line = block[stop:], first_line + joined.count(b"\n")
        if joined:
            yield first_line, joined
    if pending:
        yield pending_line, _join_block(pending, record, len(pending))[0]


def _join_block(block: bytes, record: re.Pattern[bytes], limit: int) -> tuple[bytes, int]:
    """Return the joined records of `block` that start before the byte `limit`, and the byte after them."""
    parts, start = [], 0
    while (quote := block.find(b'"', start, limit)) >= 0:
        line_start = block.rfind(b"\n", 0, quote) + 1
        match = record.match(block, line_start, line_start + _MAX_RECORD_BYTES)
        stop = match.end() if match else block.index(b"\n", quote)
        text = block[line_start:stop]
        parts += [block[start:line_start], text.replace(b"\n", LINE_BREAK.encode())]
        parts.append(b"\n" * (text.count(b"\n") + 1))
        start = stop + 1
    return b"".join([*parts, block[start:limit]]), max(start, limit)
