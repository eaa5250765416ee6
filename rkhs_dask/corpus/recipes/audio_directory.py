"""The recordings under a directory, with speakers from its metadata files or else from its subdirectories."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rkhs_dask.corpus.manifests import words
from rkhs_dask.corpus.manifests.metadata import Rows, read_metadata_rows
from rkhs_dask.corpus.manifests.speakers import lookalikes
from rkhs_dask.corpus.manifests.validation import SHOWN, ValidationErrors
from rkhs_dask.corpus.recipes.files import scan_directory
from rkhs_dask.corpus.recipes.manifest import ROLES
from rkhs_dask.corpus.recipes.protocol import Utterance

log = logging.getLogger(__name__)

METADATA_ROLES = {"path": "filename audiofilename"} | {
    role: ROLES[role] for role in ("speaker", "gender", "session")
}
_SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation", "dev", "eval"}
_CONTAINER_NAMES = {"data", "audio", "audios", "clips", "wav", "wavs"}


def list_audio_directory(root: Path, skip: Path | None = None) -> list[Utterance]:
    """List the audio under `root`, less the directory `skip`. An unknown speaker is the empty string."""
    paths, metadata_paths = scan_directory(root, skip=skip)
    by_directory = label_by_directory(root, paths, has_metadata=bool(metadata_paths))
    by_metadata = label_by_metadata(metadata_paths, paths)
    if not by_metadata:
        return by_directory
    if unlisted := [path for path in paths if path not in by_metadata]:
        message = "%d recording(s), first %s, have no speaker in %s, and stay unlabelled"
        log.warning(message, len(unlisted), unlisted[0], metadata_paths[0].name)
    if any(
        u.speaker and u.path in by_metadata and by_metadata[u.path].speaker != u.speaker for u in by_directory
    ):
        log.warning("%s: the speakers are those of %s, not the subfolders", root, metadata_paths[0].name)
    return [by_metadata.get(u.path) or replace(u, speaker="") for u in by_directory]


def label_by_directory(root: Path, paths: Sequence[Path], has_metadata: bool) -> list[Utterance]:
    """A speaker's subdirectories are sessions, if there are two or more; otherwise each recording is one."""
    root_depth = len(root.parts)
    directories = [path.parts[root_depth:-1] for path in paths]
    while _are_splits({"".join(parts[:1]).lower() for parts in directories}, has_metadata):
        directories = [parts[1:] for parts in directories]
    sessions: dict[tuple[str, ...], set[tuple[str, ...]]] = {}
    for parts in directories:
        sessions.setdefault(parts[:1], set()).add(parts[1:])
    return [
        Utterance("", path, "".join(parts[:1]), str(path.parent if len(sessions[parts[:1]]) > 1 else path))
        if () not in sessions
        else Utterance("", path, "", str(path))
        for path, parts in zip(paths, directories, strict=True)
    ]


def _are_splits(names: set[str], has_metadata: bool) -> bool:
    """Return whether sibling directories organise a data set. `Val` or `dev` alone may be a person."""
    if has_metadata and names <= _CONTAINER_NAMES:
        return True
    return names <= _SPLIT_NAMES and not names <= {"val", "dev"}


def label_by_metadata(
    metadata_paths: Sequence[Path],
    paths: Sequence[Path],
    read_rows: Callable[[Path, ValidationErrors], Rows] = read_metadata_rows,
) -> dict[Path, Utterance]:
    """Return those of `paths` that a metadata file gives a speaker. `read_rows` reads each of these."""
    findings, utterances = ValidationErrors(), dict[Path, Utterance]()
    by_absolute_path = {os.path.abspath(path): path for path in paths} if metadata_paths else {}  # noqa: PTH100
    for metadata_path in metadata_paths:
        missing, speaker_lines = [], dict[str, int]()
        directory = os.path.abspath(metadata_path.parent)  # noqa: PTH100
        for line, row in _select_labelled_rows(list(read_rows(metadata_path, findings))):
            name, speaker, gender, session = (row.pop(role, "") for role in METADATA_ROLES)
            path = by_absolute_path.get(locate_metadata_audio(directory, name))
            speaker_lines.setdefault(speaker, line)
            if path is None:
                missing.append((line, name))
                continue
            utterance = Utterance("", path, speaker, session or str(path), words.GENDERS.get(gender.lower()))
            first = utterances.setdefault(path, replace(utterance, conditions=tuple(row.items())))
            if first.speaker != speaker:
                cause = f"{name!r} has the speaker {speaker!r} here, and {first.speaker!r} in an earlier row"
                findings.add(metadata_path, line, "repeated files", cause)
        for line, cause in lookalikes(speaker_lines)[:SHOWN]:
            log.warning("%s:%d: %s; they count as two", metadata_path, line, cause)
        if missing:
            message = "%s:%d: no recording is named %r; %d row(s) name none, and are left out"
            log.warning(message, metadata_path, *missing[0], len(missing))
    findings.raise_any()
    return utterances


def locate_metadata_audio(directory: str, file_name: str) -> str:
    """Return the absolute path for the `file_name` of a metadata file in the absolute `directory`."""
    return os.path.normpath(os.path.join(directory, file_name.replace("\\", "/")))  # noqa: PTH118


def _select_labelled_rows(rows: list[tuple[int, dict[str, Any]]]) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the rows that have a speaker, with text for every column, under its role's name if it has one."""
    columns = list(dict.fromkeys(column for _, row in rows for column in row))
    names = dict(zip(columns, words.assign_roles(columns, METADATA_ROLES), strict=True))
    for line, row in rows:
        cells = {name: _format_cell(row.get(column)) for column, name in names.items() if name}
        if cells.get("speaker") and "path" in cells:
            yield line, cells


def _format_cell(value: object) -> str:
    return "" if value is None or isinstance(value, dict | list) else " ".join(str(value).split("\n")).strip()
