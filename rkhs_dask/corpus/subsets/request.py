"""What the writers of all formats share: the request, the open files of its splits, and relabelling."""

import gzip
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from rkhs_dask.corpus.manifests.timed_lines import get_stem
from rkhs_dask.corpus.manifests.words import GENDERS, UNSTATED_GENDERS
from rkhs_dask.corpus.tables import Manifest
from rkhs_dask.errors import UserError

log = logging.getLogger(__name__)


class Assignment(NamedTuple):
    """The split of a recording, and its new speaker or None."""

    split: str
    speaker: str | None


class RowTarget(NamedTuple):
    """What becomes of a table's row, whose label is `speaker`. `split` is None if it is removed."""

    split: str | None
    speaker: str
    new_speaker: str | None
    needs_channel_letter: bool
    """Whether it has the second channel and no row of its split has the first, which makes `1` ambiguous."""


type RowTargets = dict[int, list[RowTarget]]
"""By line number. A cut of lhotse has a row for each supervision."""


@dataclass(frozen=True)
class SubsetRequest:
    """The arguments of `write_subsets`. `assignments` is keyed by the recordings' decoded names."""

    source: Path | Sequence[str]
    manifest: Manifest
    assignments: dict[str, Assignment]
    output_directory: Path
    columns: Sequence[str] | None = None
    rename_utterances: bool = False

    @cached_property
    def split_names(self) -> list[str]:
        """The distinct splits, in order of first appearance."""
        return list(dict.fromkeys(assignment.split for assignment in self.assignments.values()))

    @property
    def path(self) -> Path:
        """The source, for the formats that have one file or directory."""
        assert isinstance(self.source, Path)
        return self.source

    def get_output_path(self, split: str) -> Path:
        """Return the file for `split`, with the extension of the source."""
        return self.output_directory / (split + get_extension(self.path))

    @contextmanager
    def open_splits(self, get_path: Callable[[str], Path] | None = None) -> Iterator[dict[str, TextIO]]:
        """Yield an open file for each split, by default at `get_output_path`. An error removes them."""
        paths = {split: (get_path or self.get_output_path)(split) for split in self.split_names}
        try:
            with ExitStack() as stack:
                yield {split: stack.enter_context(open_text(path)) for split, path in paths.items()}
        except BaseException:
            for path in paths.values():
                path.unlink(missing_ok=True)
            raise


def get_extension(path: Path) -> str:
    """Return the suffix of `path`, with any `.gz` after it."""
    return path.name.removeprefix(get_stem(path))


def open_text(path: Path) -> TextIO:
    """Open `path` for writing UTF-8, through gzip if its name ends in `.gz`. Surrogates become escapes."""
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "wt", 6, encoding="utf-8", errors="backslashreplace", newline="")
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")


def cast_label(label: str, example: Any, source: object) -> Any:
    """Return `label` with the type of `example`, which is a value of the speaker column of `source`."""
    if isinstance(example, bool) or not isinstance(example, int | float):
        return label
    try:
        if str(value := type(example)(label)) == label:
            return value
    except ValueError:
        pass
    raise UserError(f"{source}: the speakers are numbers such as {example!r}, so none can be named {label!r}")


class GenderValues:
    """The value of the gender column for each speaker, so that a relabelled row agrees with its speaker."""

    def __init__(self, rows: Iterable[tuple[str, Any]]) -> None:
        """`rows` are the speaker and the gender value of each row of the source that is not relabelled."""
        counts = defaultdict[str, Counter[Any]](Counter)
        for speaker, value in rows:
            if _is_gender(value):
                counts[speaker][value] += 1
        self._values = {speaker: values.most_common(1)[0][0] for speaker, values in counts.items()}

    def resolve(self, speaker: str, row_value: Any) -> Any:
        """Return the value for a row that moves to `speaker`. The first sets it for a speaker without one."""
        if not _is_gender(row_value):
            return row_value
        return self._values.setdefault(speaker, row_value)


def _is_gender(value: Any) -> bool:
    """A number is a class label. Other text may be a transcript under a wrong name."""
    if isinstance(value, str):
        return bool(word := value.strip().lower()) and (word in GENDERS or word in UNSTATED_GENDERS)
    return isinstance(value, int | float)


def warn_of_omissions(source: object, lines: Sequence[int], description: str) -> None:
    """Warn that the `lines` of `source` are in no split. `description` is a plural."""
    if lines:
        log.warning("%s:%d: %d %s are in no split", source, min(lines), len(lines), description)
