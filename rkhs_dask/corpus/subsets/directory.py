"""Subsets of audio files and directories: a table of paths, with the columns of any metadata files."""

import json
import logging
import os
from collections import defaultdict
from collections.abc import Container, Sequence
from pathlib import Path
from typing import Any

from rkhs_dask.corpus.audio.files import is_url
from rkhs_dask.corpus.manifests.metadata import read_metadata_rows
from rkhs_dask.corpus.manifests.validation import ValidationErrors
from rkhs_dask.corpus.manifests.words import assign_roles
from rkhs_dask.corpus.recipes.audio_directory import METADATA_ROLES, locate_metadata_audio
from rkhs_dask.corpus.recipes.files import find_metadata_files
from rkhs_dask.corpus.recipes.times import is_cut_column
from rkhs_dask.corpus.subsets.delimited import quote_cell
from rkhs_dask.corpus.subsets.request import GenderValues, SubsetRequest, cast_label, warn_of_omissions

log = logging.getLogger(__name__)

type _Row = dict[str, Any]


def list_paths(
    source: Path | Sequence[str], output_directory: Path, split_names: Sequence[str]
) -> list[Path]:
    """Return a CSV file for each of `split_names`; JSON lines if a metadata file is not CSV."""
    extension = _choose_extension(list_metadata(source))
    return [output_directory / (split + extension) for split in split_names]


def write_splits(request: SubsetRequest) -> None:
    """Write a row for each recording, or each of its rows in the metadata files."""
    metadata_paths = list_metadata(request.source)
    entries = list(request.manifest.iter_entries())
    rows, columns, omitted_lines = read_metadata(metadata_paths, {entry.source.location for entry in entries})
    for path, lines in omitted_lines.items():
        warn_of_omissions(path, lines, "row(s) that name no recording")
    keys = dict(zip(assign_roles(columns, METADATA_ROLES), columns, strict=True))
    for role in ("path", "speaker") if columns else ("path", "speaker", "gender"):
        columns += [] if role in keys else [keys.setdefault(role, role)]
    has_channels = any(entry.source.channel is not None for entry in entries)
    columns += ["channel"] * (has_channels and "channel" not in columns)
    if cut_columns := list(filter(is_cut_column, columns)):
        message = "%s: in a table, %s would cut the audio; to read the splits, name them `-` in `columns=`"
        log.warning(message, metadata_paths[0], ", ".join(map(repr, cut_columns)))
    path_key, speaker_key, gender_key = keys["path"], keys["speaker"], keys.get("gender", "")
    labels = (row.get(speaker_key) for file_rows in rows.values() for row in file_rows)
    example = next((label for label in labels if label is not None), None)
    genders = GenderValues(
        (entry.speaker, row.get(gender_key))
        for entry in entries
        if entry.speaker and not ((assignment := request.assignments.get(entry.id)) and assignment.speaker)
        for row in rows.get(entry.source.location, ())
    )
    extension = _choose_extension(metadata_paths)
    with request.open_splits(lambda split: request.output_directory / (split + extension)) as files:
        for file in files.values():
            file.write(_format_csv(columns) if extension == ".csv" else "")
        for entry in entries:
            if not (assignment := request.assignments.get(entry.id)):
                continue
            for row in rows.get(entry.source.location) or [{}]:
                row[path_key] = entry.source.location
                if (channel := entry.source.channel) is not None:
                    row["channel"] = "AB"[channel] if channel < 2 else str(channel)
                if speaker := assignment.speaker or entry.speaker:
                    if assignment.speaker or row.get(speaker_key) in (None, ""):
                        row[speaker_key] = cast_label(speaker, example, request.source)
                    if assignment.speaker and gender_key in row:
                        row[gender_key] = genders.resolve(speaker, row[gender_key])
                files[assignment.split].write(
                    _format_csv([row.get(column) for column in columns])
                    if extension == ".csv"
                    else json.dumps(row, ensure_ascii=False, default=str) + "\n"
                )


def list_metadata(source: Path | Sequence[str]) -> list[Path]:
    """Return the metadata files under the directories of `source`."""
    paths = [source] if isinstance(source, Path) else [Path(path) for path in source if not is_url(path)]
    return [file for path in paths if path.is_dir() for file in find_metadata_files(path)]


def _choose_extension(metadata_paths: Sequence[Path]) -> str:
    return ".csv" if all(path.suffix.lower() == ".csv" for path in metadata_paths) else ".jsonl"


def read_metadata(
    paths: Sequence[Path], locations: Container[str]
) -> tuple[dict[str, list[_Row]], list[str], dict[Path, list[int]]]:
    """Return the rows of the metadata files `paths` by `locations`, all columns, and the other lines.

    A column with a role, such as the speaker, takes the name that it has in the first file.
    """
    rows, columns, first_keys = defaultdict(list), dict[str, None](), dict[str, str]()
    omitted_lines = defaultdict(list)
    for path in paths:
        file_rows = list(read_metadata_rows(path, ValidationErrors(), keep_nested=True))
        keys = list(dict.fromkeys(key for _, row in file_rows for key in row))
        roles = zip(keys, assign_roles(keys, METADATA_ROLES), strict=True)
        names = {
            key: first_keys.setdefault(role, key) if role in METADATA_ROLES else key for key, role in roles
        }
        columns |= dict.fromkeys(names.values())
        directory = os.path.abspath(path.parent)  # noqa: PTH100
        for line, typed_row in file_rows:
            row = {names[key]: value for key, value in typed_row.items()}
            location = locate_metadata_audio(directory, str(row.get(first_keys.get("path", ""), "")).strip())
            if location in locations:
                rows[location].append(row)
            else:
                omitted_lines[path].append(line)
    return rows, list(columns), omitted_lines


def _format_csv(values: Sequence[Any]) -> str:
    return ",".join("" if value is None else quote_cell(value, ",") for value in values) + "\n"
