"""Subsets of a CSV, TSV or blank-separated table. Cells that need no change are copied as they are typed."""

import re
from collections.abc import Iterator
from functools import cache

from rkhs_dask.corpus.manifests.fields import BLANKS, split_loosely
from rkhs_dask.corpus.manifests.multiline import LINE_BREAK
from rkhs_dask.corpus.manifests.table import Table
from rkhs_dask.corpus.recipes.manifest import open_manifest
from rkhs_dask.corpus.recipes.manifest_paths import PathLocator
from rkhs_dask.corpus.subsets.request import GenderValues, RowTarget, RowTargets, SubsetRequest

_QUOTED = r'"(?:[^"]|"")*+"'


def write_delimited(request: SubsetRequest, table: Table, targets: RowTargets) -> None:
    """Write the rows of `table`, which has been read, to the splits of their `targets`."""
    names, header, separator = list(table.names or ()), table.get_header_text(), table.separator
    is_relabelled = any(target.new_speaker for (target,) in targets.values())
    if is_relabelled and "speaker" not in names:
        names += [""] * (table.width - len(names)) + ["speaker"]
        header = header and header.rstrip(f" \t{separator}") + f"{separator}speaker"
    indices = {name: index for index, name in enumerate(names)}
    genders = GenderValues(
        (target.speaker, _unquote(cells[indices["gender"]], separator))
        for target, cells in (_read_cells(request, targets) if is_relabelled and "gender" in names else ())
        if not target.new_speaker and indices["gender"] < len(cells)
    )
    locator = PathLocator(request.path)
    with request.open_splits() as files:
        for file in files.values():
            file.write(f"{header}\n" if header else "")
        for target, cells in _read_cells(request, targets):
            if target.split is None:
                continue
            row = _Row(cells, indices, separator)
            row.set("path", locator.make_absolute(row.get("path")))
            if target.new_speaker:
                row.set("speaker", target.new_speaker)
                row.set("gender", genders.resolve(target.new_speaker, row.get("gender")))
            if target.needs_channel_letter:
                row.set("channel", "B")
            files[target.split].write(separator.join(cells).replace(LINE_BREAK, "\n") + "\n")


class _Row:
    """Reads and replaces the raw `cells` of a line by column name."""

    def __init__(self, cells: list[str], indices: dict[str, int], separator: str) -> None:
        self._cells, self._indices, self._separator = cells, indices, separator

    def get(self, name: str) -> str:
        index = self._indices.get(name, len(self._cells))
        return _unquote(self._cells[index], self._separator) if index < len(self._cells) else ""

    def set(self, name: str, value: str) -> None:
        if value != self.get(name):
            self._cells += [""] * (self._indices[name] + 1 - len(self._cells))
            self._cells[self._indices[name]] = quote_cell(value, self._separator)


def quote_cell(value: str, separator: str) -> str:
    """Return `value`, in quotes if it would otherwise be split or be taken for a comment."""
    pattern = '^["#]' if separator == "\t" else '^#|[",;\t ]' if separator == BLANKS else '^#|[",;\t\r\n]'
    return '"' + value.replace('"', '""') + '"' if re.search(pattern, value) else value


def _unquote(cell: str, separator: str) -> str:
    return "".join(split_loosely(cell, separator)) if '"' in cell else cell.strip(" \t")


def _read_cells(request: SubsetRequest, targets: RowTargets) -> Iterator[tuple[RowTarget, list[str]]]:
    """Yield the target and the raw cells of each row of the source."""
    table = open_manifest(request.path, request.columns, strict=False)
    for line, text in table.lines():
        if line in targets:
            yield targets[line][0], _split_raw(text, table.separator)


def _split_raw(text: str, separator: str) -> list[str]:
    """Split `text` where `mark_fields` does, but leave quotes and padding in the cells."""
    if separator == "\t" or (separator != BLANKS and '"' not in text):
        return text.split(separator)
    return _compile_cell(separator).findall(text + separator)


@cache
def _compile_cell(separator: str) -> re.Pattern[str]:
    if separator == BLANKS:
        return re.compile(rf"{_QUOTED}|[^ \t]+")
    return re.compile(rf"( *+{_QUOTED}|[^{separator}]*+){separator}")
