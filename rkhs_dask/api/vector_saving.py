"""Saving an archive's vectors without replacing an input, or a file that another program wrote.

The user names only the vector file. Its sidecar files (`X.scp` or `X.ids`, and `X.utt2spk`) are replaced
only if a hidden record beside them has their checksum, or if they hold nothing that would be lost.
"""

import csv
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from rkhs_dask.corpus.manifests.escapes import unescape_name
from rkhs_dask.corpus.vector_files import is_audio_parquet, read_ids
from rkhs_dask.corpus.vector_output import INDEX_SUFFIXES, check_vector_name, write_vectors
from rkhs_dask.errors import UserError
from rkhs_dask.storage.inputs import InputFiles
from rkhs_dask.storage.output_record import OutputRecord


class VectorOutput:
    """The vector file `path` with its sidecar files, for a command that reads `inputs`."""

    def __init__(self, path: Path, inputs: InputFiles) -> None:
        check_vector_name(path)
        self._path, self._inputs = path, inputs
        self._record = OutputRecord(path.absolute().parent, f".{path.stem}.rkhs-dask")
        self._labels_path = path.with_suffix(".utt2spk")

    def check_overwrites(self, ids: Sequence[str], speakers: Mapping[str, str]) -> set[Path]:
        """Raise UserError if saving `ids` with `speakers` would lose data. Return the sidecars to keep."""
        if self._path in self._inputs:
            raise self._create_error(self._path, "is an input of this command")
        if is_audio_parquet(self._path):  # as when OUT is forgotten after a pattern of shards
            raise self._create_error(self._path, "holds audio")
        if self._path.is_dir():
            raise self._create_error(self._path, "is a directory")
        self._check_index(ids)
        if self._path.suffix == ".parquet" and speakers:  # its own column takes precedence
            return {self._labels_path}
        labels: set[tuple[str, ...]] = {(name, speakers[name]) for name in ids if speakers.get(name)}
        return {self._labels_path} if self._check_labels(labels) else set()

    def write(
        self, ids: Sequence[str], vectors: np.ndarray, speakers: Mapping[str, str], sources: Iterable[object]
    ) -> None:
        """Write the (ids, size) `vectors` with their `speakers`, and remove an obsolete `X.utt2spk`.

        The files are no more readable than the files `sources`.
        """
        kept_paths, directory = (
            self.check_overwrites(ids, speakers),
            self._record.directory.for_sources(sources),
        )
        sidecars = write_vectors(
            self._path, ids, [vectors], speakers, directory.access.create_file, kept_paths
        )
        if sidecars:
            self._record.add((path.name for path in sidecars), directory)

    def _check_index(self, ids: Sequence[str]) -> None:
        if self._path.suffix not in INDEX_SUFFIXES:
            return
        index_path = self._path.with_suffix(INDEX_SUFFIXES[self._path.suffix])
        if index_path in self._inputs:
            raise self._create_error(index_path, "is an input of this command")
        if index_path.exists(follow_symlinks=False) and index_path.name not in self._record:
            old_ids = _read_indexed_ids(self._path)
            # An ark holds its own ids, so its index can be rebuilt from it.
            if index_path.is_symlink() or not old_ids or (index_path.suffix == ".ids" and old_ids - set(ids)):
                raise self._create_error(index_path, "would be replaced, but is not on record as our output")

    def _check_labels(self, labels: set[tuple[str, ...]]) -> bool:
        """Return whether `X.utt2spk` already holds `labels` and must be left as it is."""
        path = self._labels_path
        old_labels = _read_labels(path)
        is_unchanged = bool(labels) and old_labels == labels
        inverse_path = path.with_suffix(".spk2utt")
        if inverse_path.exists() and _invert_labels(_read_labels(inverse_path) or set()) != labels:
            raise self._create_error(inverse_path, "would give the new vectors its speakers")
        if not path.exists(follow_symlinks=False):
            return False
        is_subset = old_labels is not None and old_labels <= labels
        if path in self._inputs:
            cause = "is an input of this command"
        elif not (path.name in self._record or (is_subset and self._is_earlier_output(old_labels or set()))):
            cause = "holds other speakers than the new vectors have, and is not on record as our output"
        elif not is_subset and (siblings := self._list_siblings()):
            cause = f"holds the speakers of {siblings[0]}"
        else:
            return False
        if not is_unchanged:
            raise self._create_error(path, cause)
        return True

    def _is_earlier_output(self, old_labels: set[tuple[str, ...]]) -> bool:
        """Return whether `X.utt2spk` labels exactly the existing vectors, as if written with them."""
        old_ids = {name for name, _ in old_labels}
        return not self._labels_path.is_symlink() and old_ids == _read_indexed_ids(self._path)

    def _list_siblings(self) -> list[Path]:
        """Return the vector files of other formats that share `X.utt2spk`."""
        paths = (self._path.with_suffix(suffix) for suffix in INDEX_SUFFIXES if suffix != self._path.suffix)
        return [path for path in paths if path.exists()]

    def _create_error(self, path: Path, cause: str) -> UserError:
        return UserError(f"cannot write {self._path}: {path} {cause}; choose another name for the output")


def _read_labels(path: Path) -> set[tuple[str, ...]] | None:
    """Return the rows of a `utt2spk` or `spk2utt` file, or None if it cannot be read."""
    with suppress(OSError, ValueError, csv.Error), path.open(encoding="utf-8") as file:
        return {tuple(map(unescape_name, row)) for row in csv.reader(file, delimiter=" ")}
    return None


def _invert_labels(rows: set[tuple[str, ...]]) -> set[tuple[str, ...]]:
    """Return the rows of a `spk2utt` file as those of a `utt2spk` file."""
    return {(name, row[0]) for row in rows for name in row[1:]}


def _read_indexed_ids(path: Path) -> set[str] | None:
    """Return the ids of the vector file `path`, if its index has the form that `write_vectors` gives it."""
    with suppress(OSError, ValueError, ZeroDivisionError, UserError):
        if path.suffix != ".ark":
            return set(map(unescape_name, read_ids(path)[0]))
        rows = [line.split(" ", 1) for line in path.with_suffix(".scp").read_text("utf-8").splitlines()]
        key_sizes = [len(key.encode()) + 1 for key, _ in rows]
        vector_size, remainder = divmod(path.stat().st_size - sum(key_sizes), len(rows))
        offsets = np.cumsum(key_sizes) + vector_size * np.arange(len(rows))
        (location,) = {entry.rpartition(":")[0] for _, entry in rows}
        is_complete = not remainder and [int(row[1].rpartition(":")[2]) for row in rows] == offsets.tolist()
        if is_complete and Path(location).is_absolute() and path.samefile(location):
            return {unescape_name(key) for key, _ in rows}
    return None
