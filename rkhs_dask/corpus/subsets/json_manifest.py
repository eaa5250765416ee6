"""Subsets of a JSON manifest of NeMo, lhotse, SpeechBrain or WeSpeaker, or of flat objects."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from rkhs_dask.corpus.manifests.commands import as_plain_source, replace_input_path
from rkhs_dask.corpus.manifests.json_documents import Entry, Layout, read_entries
from rkhs_dask.corpus.manifests.json_lists import (
    Record,
    find_lhotse_recordings,
    get_recordings_sidecar,
    is_json,
    is_lhotse_cut,
    is_lhotse_supervision,
)
from rkhs_dask.corpus.manifests.table import Table
from rkhs_dask.corpus.manifests.text import iterate_lines
from rkhs_dask.corpus.manifests.validation import ValidationErrors
from rkhs_dask.corpus.recipes.manifest_paths import PathLocator
from rkhs_dask.corpus.subsets.request import GenderValues, RowTarget, RowTargets, SubsetRequest, cast_label
from rkhs_dask.errors import UserError

_BRACKETS = {"lines": ("", "\n", "\n"), "array": ("[\n", ",\n", "\n]\n"), "object": ("{\n", ",\n", "\n}\n")}
"""What precedes, separates and follows the entries of each layout."""
_encode = json.JSONEncoder(ensure_ascii=False).encode


def has_recordings_sidecar(path: Path) -> bool:
    """Return whether the table `path` holds lhotse's supervisions."""
    if not is_json(
        list(islice((text for _, text in iterate_lines(path) if text.strip()[:1] not in "#`"), 3))
    ):
        return False
    entries = islice(read_entries(path, ValidationErrors())[1], 1)
    return any(isinstance(entry.value, dict) and is_lhotse_supervision(entry.value) for entry in entries)


def write_json(request: SubsetRequest, table: Table, targets: RowTargets) -> None:
    """Write the entries of `table` to the splits of their `targets`, in the layout of the source."""
    keys, locator = dict(zip(table.names or (), table.header, strict=False)), PathLocator(request.path)
    editor, splits_by_recording = _RowEditor(request.path, keys, targets), defaultdict[str, set[str]](set)
    layout, entries = read_entries(request.path, ValidationErrors())
    with request.open_splits() as files:
        writers = {split: _EntryWriter(file, layout) for split, file in files.items()}
        for number, record, key in entries:
            if splits := {target.split for target in targets[number] if target.split is not None}:
                _make_paths_absolute(record, keys["path"], locator)
                rows = [editor.edit(*pair) for pair in zip(_list_rows(record), targets[number], strict=True)]
                if is_lhotse_supervision(record):
                    splits_by_recording[str(record["recording_id"])] |= splits
            for split in splits:
                if is_lhotse_cut(record):
                    pairs = zip(rows, targets[number], strict=True)
                    record["supervisions"] = [row for row, target in pairs if target.split == split and row]
                writers[split].write(Entry(number, record, key))
        for writer in writers.values():
            writer.finish()
    if splits_by_recording:
        _write_recordings(request, splits_by_recording, locator)


def _write_recordings(request: SubsetRequest, splits: dict[str, set[str]], locator: PathLocator) -> None:
    """Write lhotse's recordings beside each split's supervisions. `splits` is keyed by recording id."""
    layout, entries = read_entries(find_lhotse_recordings(request.path), ValidationErrors())
    with request.open_splits(lambda split: get_recordings_sidecar(request.get_output_path(split))) as files:
        writers = {split: _EntryWriter(file, layout) for split, file in files.items()}
        for entry in entries:
            if isinstance(entry.value, dict) and (recording_id := str(entry.value.get("id"))) in splits:
                _make_paths_absolute(entry.value, "", locator)
                for split in splits[recording_id]:
                    writers[split].write(entry)
        for writer in writers.values():
            writer.finish()


class _EntryWriter:
    """Writes entries to `file`, one on each line, within the brackets of `layout`."""

    def __init__(self, file: TextIO, layout: Layout) -> None:
        self._file, (self._prefix, self._separator, self._suffix) = file, _BRACKETS[layout]

    def write(self, entry: Entry) -> None:
        key = "" if entry.key is None else f"{_encode(entry.key)}: "
        self._file.write(f"{self._prefix}{key}{_encode(entry.value)}")
        self._prefix = self._separator

    def finish(self) -> None:
        self._file.write(self._suffix)


def _list_rows(record: Record) -> list[Record]:
    """Return the objects that hold the fields of each row of `record`: its supervisions, or itself."""
    if not is_lhotse_cut(record):
        return [record]
    return list(record.get("supervisions") or [_EmptySupervision(record)])


class _EmptySupervision(dict[str, Any]):
    """The row of a cut without supervisions. It is written only if it gets a speaker."""

    def __init__(self, cut: Record) -> None:
        recording_id, channel = cut["recording"]["id"], cut.get("channel") or 0
        self.update(
            id=cut["id"], recording_id=recording_id, start=0, duration=cut["duration"], channel=channel
        )
        self._field_count = len(self)

    def __bool__(self) -> bool:
        return len(self) > self._field_count


def _find_holder(row: Record, key: str | None) -> Record:
    """Return `row`, or lhotse's `custom` within it if only that has `key`."""
    custom = row.get("custom")
    return custom if key not in row and isinstance(custom, dict) and key in custom else row


class _RowEditor:
    """Applies a `RowTarget` to a row. `keys` gives the JSON key of each role."""

    def __init__(self, path: Path, keys: dict[str, str], targets: RowTargets) -> None:
        self._path, self._keys, self._speaker_example = path, keys, None
        is_relabelled = any(target.new_speaker for row_targets in targets.values() for target in row_targets)
        self._genders = GenderValues(self._read_genders(targets) if is_relabelled else ())

    def _read_genders(self, targets: RowTargets) -> Iterator[tuple[str, Any]]:
        """Yield the speaker and the gender of each unchanged row, and note the type of the speakers."""
        for number, record, _ in read_entries(self._path, ValidationErrors())[1]:
            for row, target in zip(_list_rows(record), targets[number], strict=True):
                if target.speaker and not isinstance(self._speaker_example, str):
                    self._speaker_example = self._get_value(row, "speaker")
                if not target.new_speaker:
                    yield target.speaker, self._get_value(row, "gender")

    def _get_value(self, row: Record, role: str) -> Any:
        return _find_holder(row, key := self._keys.get(role, "")).get(key)

    def edit(self, row: Record, target: RowTarget) -> Record:
        """Change `row` in place, and return it."""
        if target.new_speaker:
            if "sources" in row:
                raise UserError(
                    f"{self._path}: lhotse's recordings have no speaker; use cuts or supervisions"
                )
            default_key = "label" if "audio_filepath" in row else "spk" if "key" in row else "speaker"
            key = self._keys.get("speaker", default_key)
            _find_holder(row, key)[key] = cast_label(target.new_speaker, self._speaker_example, self._path)
            if gender := self._get_value(row, "gender"):
                key = self._keys["gender"]
                _find_holder(row, key)[key] = self._genders.resolve(target.new_speaker, gender)
        if target.needs_channel_letter and "recording_id" not in row and self._keys["channel"] in row:
            row[self._keys["channel"]] = "B"
        return row


def _make_paths_absolute(record: Record, path_key: str, locator: PathLocator) -> None:
    """Change the audio paths of `record` in place. `path_key` is the key of a flat object."""
    if "audio_filepath" in record:
        for key, value in record.items():  # NeMo has others, such as `rttm_filepath`
            if key.endswith("_filepath") and isinstance(value, str):
                path = locator.make_absolute(value)
                record[key] = path if key == "audio_filepath" or Path(path).is_file() else value
    elif is_lhotse_cut(record) or "sources" in record:
        for source in record.get("recording", record)["sources"]:
            if source["type"] == "file":
                source["source"] = locator.make_absolute(source["source"])
            elif source["type"] == "command" and (plain := as_plain_source(source["source"].rstrip("| "))):
                path = locator.make_absolute(plain.location)
                source["source"] = replace_input_path(source["source"], plain.location, path)
    elif isinstance(audio := record.get("wav"), dict):
        audio["file"] = locator.make_absolute(audio["file"])
    elif path_key in record:
        record[path_key] = locator.make_absolute(str(record[path_key]))
