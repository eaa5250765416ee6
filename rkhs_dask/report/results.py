"""The folder `results/`: it holds the complete results of the last run, or none."""

import json
import logging
import uuid
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO

from rkhs_dask.storage.folder import Folder
from rkhs_dask.storage.inputs import InputFiles
from rkhs_dask.storage.permissions import PUBLIC

Metrics = dict[str, dict[str, dict[str, Any]]]
Writers = Mapping[str, Callable[[BinaryIO], object]]

METRICS = "metrics.json"
SKIPPED, SKIPPED_FOR_NOW = " with skipped recordings", " with skipped recordings, to be tried again"
"""Endings of an identity, so that such results never answer a run that allows no skipping."""
WRITER_THREADS = 2
_MANIFEST = ".manifest"

log = logging.getLogger("rkhs_dask")


class Results:
    """The result files of a run, listed in a manifest in their folder. No other or edited file is removed."""

    def __init__(self, work: Folder, name: str = "results") -> None:
        self._work, self._folder = work, work / name
        try:
            manifest = json.loads(self._folder.read(_MANIFEST) or b"")
            self._identity, self._checksums = manifest["identity"], dict(manifest["files"])
        except ValueError, TypeError, KeyError:
            self._identity, self._checksums = None, {}
        if any(name.startswith("/") or ".." in name.split("/") for name in self._checksums):
            self._identity, self._checksums = None, {}

    @property
    def exist(self) -> bool:
        """Whether the folder holds the results of a finished run."""
        return self._identity is not None

    def find_input(self, inputs: InputFiles, names: Iterable[str] = ()) -> str | None:
        """Return one of `inputs` that would be displaced by removing these results and writing `names`."""
        paths = (f"{self._folder}/{name}" for name in (*self._checksums, *names))
        return next((path for path in paths if path in inputs), None)

    def current(self, identity: str) -> Metrics | None:
        """Return the metrics if all files are as a run with this identity wrote them, and None otherwise."""
        unchanged = (self._folder.checksum(name) == checksum for name, checksum in self._checksums.items())
        if self._identity != identity or not all(unchanged):
            return None
        return dict(json.loads(self._folder.read(METRICS) or b""))

    def retire(self) -> None:
        """Move the last results to `previous-results/`, so that they cannot pass for this run's."""
        if self.exist:
            previous = Results(self._work, "previous-results")
            previous._clear()
            previous._claim(self._checksums)
            previous._save(None, self._checksums)
            self._save(None, self._checksums)
            for name in reversed(self._checksums):
                self._folder.move(name, previous._folder)
        self._clear()
        self.set_aside([METRICS, "report.html"])

    def publish(self, writers: Writers, identity: str) -> None:
        """Write the files, the last after all others. Then record their checksums and `identity`."""
        self._claim(writers)
        *names, last_name = writers
        with ThreadPoolExecutor(WRITER_THREADS) as pool:
            checksums = list(pool.map(lambda name: self._write_file(name, writers[name]), names))
        checksums.append(self._write_file(last_name, writers[last_name]))
        self._save(identity, dict(zip(writers, checksums, strict=True)))

    def _write_file(self, name: str, write: Callable[[BinaryIO], object]) -> str | None:
        with self._folder.writing(name) as file:
            write(file)
        return self._folder.checksum(name)

    def replace(self, writers: Writers) -> None:
        """Remove the last results, and write these."""
        self._clear()
        self.publish(writers, "")

    def _claim(self, names: Iterable[str]) -> None:
        self.set_aside(names)
        self._save(None, dict.fromkeys(names))

    def set_aside(self, names: Iterable[str]) -> bool:
        """Move any files of these names out of the way, with a warning. Return whether there were any."""
        aside = self._work / f"set-aside-{uuid.uuid4().hex[:8]}"
        found = [name for name in names if self._folder.size(name) is not None]
        for name in found:
            self._folder.move(name, aside)
            path = self._folder / name
            log.warning(
                "%s was in the way, and no run on record wrote it as it is; it is now in %s", path, aside
            )
        return bool(found)

    def _clear(self) -> None:
        self.set_aside(filter(self._is_edited, self._checksums) if self._checksums else [_MANIFEST])
        for name in [*reversed(self._checksums), _MANIFEST]:
            self._folder.remove(name)
        self._identity, self._checksums = None, {}

    def _is_edited(self, name: str) -> bool:
        try:
            return self._checksums[name] not in (None, self._folder.checksum(name))
        except PermissionError:  # another user's private result, which may have been edited
            return True

    def _save(self, identity: str | None, checksums: dict[str, Any]) -> None:
        self._identity, self._checksums = identity, checksums
        manifest = json.dumps({"identity": identity, "files": checksums}).encode()
        self._folder.with_access(PUBLIC).write(_MANIFEST, manifest)  # the next run may be another user's
