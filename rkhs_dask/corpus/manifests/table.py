"""The one reader of tables, as people and spreadsheets save them. Every value stays text."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, compress, islice
from pathlib import Path

import numpy as np
import polars as pl

from rkhs_dask.corpus.manifests import fields, json_lists
from rkhs_dask.corpus.manifests.fields import (
    MARK,
    choose_separator,
    split_loosely,
    split_records,
    unless_blanks_do,
)
from rkhs_dask.corpus.manifests.multiline import join_records
from rkhs_dask.corpus.manifests.rows import split_lines
from rkhs_dask.corpus.manifests.text import merge_small_blocks, read_blocks
from rkhs_dask.corpus.manifests.validation import ValidationErrors
from rkhs_dask.corpus.manifests.words import LABELS, PLAIN_LABELS, SPOOF, Roles, assign_roles, is_number
from rkhs_dask.errors import UserError, suggestion

log = logging.getLogger(__name__)

LINE = "#"
"""The column of line numbers in a frame."""
Names = Sequence[str]
"""What the user calls a file's columns."""
COLUMN_LIMIT = 1000
_SAMPLE_LINES = 100
_TITLE_LINES = 20
_FILLER = b' \t,;"'
"""A line of nothing else counts as empty."""


class Table:
    """A text table. Its layout is judged from its first lines, and it is then read once, in blocks.

    A row is the header if it names the first two of `roles`. `columns` overrides a header's names.
    JSON objects are rows too, under their keys. With `multiline`, quoted CSV fields may span lines.
    """

    def __init__(
        self,
        path: Path,
        findings: ValidationErrors,
        roles: Roles,
        columns: Names | None = None,
        *,
        separates: fields.Separates = unless_blanks_do,
        multiline: bool = False,
    ) -> None:
        self.path, self.findings, self._roles = path, findings, roles
        self._blocks = read_blocks(path)
        self._header_line = 0
        self._warned_of_comment = False
        self.names: list[str] | None = None
        """The columns, under their role's name where they have one, if the user or a header gave them."""

        self.header: list[str] = []
        """The names in the file's own header, or its JSON keys."""

        self._head = head = self._peek()
        self.is_json = json_lists.is_json([text for _, text in head[:3]])
        if self.is_json:
            keys, self._blocks = json_lists.as_table(path, findings)
            if not keys:
                findings.raise_any()
            self.header = keys
            self.names, self.separator, head = assign_roles(keys, roles), "\t", self._peek()
        else:
            self.separator = self._find_header(head) or choose_separator([t for _, t in head], separates)
            if multiline and self.header and self.separator in ",;":
                self._blocks = join_records(self._blocks, self.separator, len(self.header))
                head = self._peek()
        rows = [split_loosely(text, self.separator) for line, text in head if line > self._header_line]
        widths = Counter(map(len, rows))
        self.width = len(self.names or ()) or max(widths, key=lambda w: (widths[w], w), default=0)
        self.sample = [row for row in rows if len(row) == self.width]
        if columns is not None:
            self.names = assign_roles(list(columns), roles)
            if missing := [role for role in list(roles)[:2] if role not in self.names]:
                raise UserError(f"{path}: the column names {', '.join(columns)} lack {missing[0]!r}")
        self.check_names()

    def check_names(self) -> None:
        """Raise if two of `names` are equal."""
        if repeated := [name for name, count in Counter(self.names or ()).items() if name and count > 1]:
            raise UserError(f"{self.path}: two columns are named {repeated[0]!r}")

    def mostly(self, column: int, test: Callable[[str], bool]) -> bool:
        """Return whether most sampled values of a column, in lower case, pass. One typo must not count."""
        if column >= self.width:
            return False
        return 2 * sum(test(row[column].lower()) for row in self.sample) > len(self.sample)

    def skip_unknown_header(self) -> list[str]:
        """Skip the first row if it has words above columns of numbers or labels. Return those words."""
        rows = [(line, split_loosely(text, self.separator)) for line, text in self._head[:_TITLE_LINES]]
        at = next((at for at, (_, row) in enumerate(rows) if len(row) == self.width), None)
        if self._header_line or len(self.sample) < 2 or at is None:
            return []
        (line, first), rest = rows[at], self.sample[1:]
        typed = [c for c in range(self.width) if 2 * sum(_is_typed(row[c]) for row in rest) > len(rest)]
        # A first trial with a mistyped label or score must not pass for a header.
        recurs = any(cell == row[c] for row in rest for c, cell in enumerate(first))
        like_ids = recurs or not all(re.fullmatch(r"[^\W\d][\w .()/%-]*", cell) for cell in first)
        like_ids |= len(typed) == 1 and bool(suggestion(first[typed[0]].lower(), PLAIN_LABELS))
        like_ids |= len(typed) == 1 and any(re.search(r"\d\d", cell) for cell in first)
        if not typed or like_ids or any(_is_typed(first[c]) for c in typed):
            return []
        self._skip_title(self._head[:at], self.separator, self.width, line)
        log.warning("%s:%d: taken for a header: %s", self.path, line, " ".join(first))
        self._header_line, self.sample = line, rest
        return first

    def skip_first_row(self) -> None:
        """Take the first row for a header, whose names the caller replaces."""
        self._header_line, text = self._head[0]
        self.header, self.sample = split_loosely(text, self.separator), self.sample[1:]
        log.warning("%s:%d: taken for a header: %s", self.path, self._header_line, " ".join(self.header))

    def get_header_text(self) -> str | None:
        """Return the header's line as it is in the file, or None if there is none."""
        return dict(self._head).get(self._header_line)

    def fault(self, line: int, kind: str, cause: str) -> None:
        """Note a fault in a line of this file."""
        self.findings.add(self.path, line, kind, cause)

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yield the number and the text of each data line."""
        return chain.from_iterable(_numbered(*self._content(*block)) for block in self._blocks)

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the number and the fields of each data line, however many fields it has."""
        for block in self._blocks:
            yield from ((line, text.split(MARK)) for line, text in _numbered(*self._marked(*block)) if text)

    def read_line_blocks(self) -> Iterator[tuple[np.ndarray, bytes]]:
        """Yield blocks of data lines: their (lines,) numbers, and their text."""
        return merge_small_blocks(self._content(*block) for block in self._blocks)

    def read_field_blocks(self) -> Iterator[pl.DataFrame]:
        """Yield blocks of data lines as the columns `line` and `text`, which has `MARK` between fields."""
        for numbers, marked in merge_small_blocks(self._marked(*block) for block in self._blocks):
            block = pl.DataFrame([pl.Series("line", numbers), split_lines(marked)])
            yield block if (has_text := block["text"] != "").all() else block.filter(has_text)

    def read_record_blocks(self, required: Names, optional: Names = ()) -> Iterator[pl.DataFrame]:
        """Yield blocks with `line` and these columns, found by name or else in order; '' if absent.

        Lines that lack a `required` field, or have too many fields, are reported and left out.
        """
        names = self.names or [*required, *optional]
        if missing := [name for name in required if name not in names]:
            raise UserError(f"{self.path}: no column is named {missing[0]!r}")
        width = max(len(names), self.width if self.names else 0)
        for block in self.read_field_blocks():
            records, is_valid = split_records(block, names, required, optional, width)
            if not is_valid.all():
                for line, text in block.filter(~is_valid).iter_rows():
                    self._report_record(line, text.split(MARK), names, required, width)
                records = records.filter(is_valid)
            yield records

    def read_records(self, required: Names, optional: Names = ()) -> pl.DataFrame:
        """Return all blocks of `read_record_blocks` as one table."""
        if blocks := list(self.read_record_blocks(required, optional)):
            return pl.concat(blocks)
        return pl.DataFrame(schema={"line": pl.UInt32, **dict.fromkeys([*required, *optional], pl.String)})

    def records(self, required: Names, optional: Names = ()) -> Iterator[tuple[int, list[str]]]:
        """Yield the line number and the fields of each row of `read_record_blocks`."""
        for block in self.read_record_blocks(required, optional):
            yield from ((line, cells) for line, *cells in block.iter_rows())

    def _report_record(self, line: int, cells: list[str], names: Names, required: Names, width: int) -> None:
        if self.names and len(cells) == width:
            missing = next(name for name in required if not cells[names.index(name)])
            self.fault(line, "lines with an empty field", f"expected a value for {missing!r}")
        else:
            cause = f"expected `{' '.join(name or '-' for name in names)}`"
            self._wrong_fields(line, f"{cause}, found {sum(map(bool, cells))} field(s)")

    def frames(self, default: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Yield blocks of rows with `LINE` and the named columns. `default` names them if nobody did."""
        names = self.names or default
        if self.width > COLUMN_LIMIT:
            raise UserError(f"{self.path}: has more than the limit of {COLUMN_LIMIT:,} columns")
        if self.width and len(names) > self.width:
            wanted = " ".join(name or "-" for name in names)
            raise UserError(f"{self.path}: has {self.width} column(s), too few for `{wanted}`")
        named = [pl.nth(at).alias(name) for at, name in enumerate(names) if name not in ("", LINE)]
        # A header of our own keeps polars from judging the width or the compression by the user's bytes.
        header = MARK.join(map(str, range(self.width))).encode() + b"\n"
        for block in self._blocks if self.width else ():
            numbers, marked = self._marked(*block)
            frame = pl.read_csv(
                header + marked,
                separator=MARK,
                quote_char=None,
                infer_schema=False,
                truncate_ragged_lines=True,
            )
            marks = np.count_nonzero(np.frombuffer(marked, np.uint8) == ord(MARK))
            regular = marks == len(frame) * (self.width - 1) and not any(frame.null_count().row(0))
            frame = frame.select(pl.Series(LINE, numbers), *named)
            yield frame if regular else frame.fill_null("").filter(self._check_widths(numbers, marked))

    def _marked(self, first: int, block: bytes) -> tuple[np.ndarray, bytes]:
        numbers, content = self._content(first, block)

        def broken(at: int, error: Exception) -> None:
            self.fault(int(numbers[at]), "lines with broken quotes", f"the quotes are broken ({error})")

        return numbers, fields.mark_fields(content, self.separator, broken)

    def _check_widths(self, numbers: np.ndarray, marked: bytes) -> np.ndarray:
        """Return which lines have the table's width, not counting empty fields past it. Report the others."""
        fits = np.zeros(len(numbers), bool)
        for at, (line, text) in enumerate(_numbered(numbers, marked)):
            count = text.count(MARK) + 1
            fits[at] = count >= self.width > text.rstrip(MARK).count(MARK)
            if text and not fits[at]:
                self._wrong_fields(line, f"has {count} field(s) where the table has {self.width}")
        return fits

    def _wrong_fields(self, line: int, cause: str) -> None:
        hint = "; if the line is a title, start it with '# '" if line == 1 else ""
        self.fault(line, "lines with the wrong number of fields", cause + hint)

    def _peek(self) -> list[tuple[int, str]]:
        seen, head = [], list[tuple[int, str]]()
        for block in self._blocks:
            head += islice(_numbered(*self._content(*block)), _SAMPLE_LINES - len(head))
            if head:
                seen.append(block)
            if len(head) == _SAMPLE_LINES:
                break
        self._blocks = chain(seen, self._blocks)
        return head

    def _content(self, first: int, block: bytes) -> tuple[np.ndarray, bytes]:
        """Drop title, header, comments, Markdown fences and empty lines. Return the rest, with numbers."""
        data = np.frombuffer(block, np.uint8)
        starts = np.append(0, np.flatnonzero(data == ord("\n"))[:-1] + 1)
        numbers = np.arange(first, first + len(starts), dtype=np.uint32)
        keep = numbers > self._header_line
        doubtful = keep & np.isin(data[starts], list(_FILLER + b"#`\n"), kind="table")
        if keep.all() and not doubtful.any():
            return numbers, block
        lines = block.splitlines(keepends=True)
        for at in np.flatnonzero(doubtful).tolist():
            text = lines[at].lstrip(b" \t")
            keep[at] = not text.startswith((b"#", b"```")) and text.lstrip(_FILLER) != b"\n"
            if text.startswith(b"#") and text.decode()[1].isalnum() and not self._warned_of_comment:
                self._warned_of_comment = True
                log.warning(
                    "%s:%d: lines that start with # are comments; quote such an id", self.path, first + at
                )
        return numbers[keep], b"".join(compress(lines, keep.tolist()))

    def _find_header(self, head: list[tuple[int, str]]) -> str | None:
        """Take note of the header, if there is one, and give its separator."""
        required = set(list(self._roles)[:2])
        for at, (line, text) in enumerate(head[:_TITLE_LINES]):
            for separator in (*fields.DELIMITERS, fields.BLANKS):
                cells = split_loosely(text, separator)[: COLUMN_LIMIT + 1]
                names = assign_roles(cells, self._roles)
                if required <= set(names) and not any(map(_is_value, cells)):
                    self._skip_title(head[:at], separator, len(names), line)
                    self.names, self._header_line, self.header = names, line, cells
                    body = [text for _, text in head[at + 1 :]]
                    if 2 * sum(separator in text for text in body) >= len(body):
                        return separator
                    return choose_separator(body, unless_blanks_do)
        return None

    def _skip_title(self, title: list[tuple[int, str]], separator: str, width: int, header: int) -> None:
        for line, text in title:
            if sum(map(bool, split_loosely(text, separator))) == width:
                raise UserError(
                    f"{self.path}:{line}: looks like data, but lies above the header in line {header}; "
                    "start whichever is no data with '# '"
                )
        if title:
            log.warning("%s: skipped %d line(s) above the header in line %d", self.path, len(title), header)


def _numbered(numbers: np.ndarray, block: bytes) -> Iterator[tuple[int, str]]:
    return zip(numbers.tolist(), block.decode().split("\n")[:-1], strict=True)


def _is_typed(cell: str) -> bool:
    return is_number(cell) or cell.lower() in LABELS or cell.lower() == SPOOF


def _is_value(cell: str) -> bool:
    """No column is called `0.5` or `nontarget`, whereas ids can be called `model` and `test`."""
    return is_number(cell) or LABELS.get(cell.lower()) is False
