"""Finding the audio files that a table of recordings names."""

import os
import re
from functools import cache
from pathlib import Path

# pathlib takes several times as long as os.path, which shows at 100,000 recordings.
# ruff: noqa: PTH100, PTH112, PTH117, PTH118, PTH120

_DATA_ROOT = re.compile(r"^(\$\{?data_(root|folder)\}?|\{data_(root|folder)\})/*")
"""SpeechBrain's placeholder."""


class PathLocator:
    """Resolves the paths of the table `table_path`: under `root` if given, or else to the first that exists.

    Common Voice keeps its files in `clips/`, and NeMo and lhotse count from the current directory.
    """

    def __init__(self, table_path: Path, root: Path | None = None) -> None:
        self._default_base = str(table_path.parent if root is None else root)
        self._bases = (self._default_base, str(table_path.parent / "clips"), "") if root is None else ()
        self._get_bases = cache(self._find_bases)

    def locate(self, typed_path: str) -> str:
        """Return the path for `typed_path`. The file system is consulted only if there is a choice."""
        typed_path = _DATA_ROOT.sub("", typed_path)
        if os.path.isabs(typed_path):
            return typed_path
        candidates = (os.path.join(base, typed_path) for base in self._get_bases(os.path.dirname(typed_path)))
        return next(filter(os.path.isfile, candidates), None) or os.path.join(self._default_base, typed_path)

    def make_absolute(self, typed_path: str) -> str:
        """Return the absolute path for `typed_path`."""
        return os.path.abspath(self.locate(typed_path))

    def _find_bases(self, directory: str) -> tuple[str, ...]:
        """Return the bases that contain `directory`, or none if only the default base does."""
        bases: dict[str, str] = {}
        for base in self._bases:
            if os.path.isdir(path := os.path.join(base, directory) or os.curdir):
                bases.setdefault(os.path.realpath(path), base)
        return () if list(bases.values()) == [self._default_base] else tuple(bases.values())
