"""Subsets of RTTM and WhisperX files. A hidden file beside each output records where its audio is."""

import json
import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from rkhs_dask.corpus.archive import name_turn
from rkhs_dask.corpus.manifests.escapes import escape_key, unescape_name
from rkhs_dask.corpus.manifests.rttm import is_rttm, iterate_rttm_fields, normalize_fields
from rkhs_dask.corpus.manifests.timed_lines import is_decimal
from rkhs_dask.corpus.manifests.whisperx import RECORDING_KEY, read_whisperx_document
from rkhs_dask.corpus.recipes.protocol import Utterance
from rkhs_dask.corpus.recipes.turn_audio import LOCATIONS_NAME, read_audio_locations
from rkhs_dask.corpus.recipes.turn_sources import TurnRow, qualify_label, read_turn_rows, resolve_channels
from rkhs_dask.corpus.subsets.request import (
    SubsetRequest,
    cast_label,
    get_extension,
    open_text,
    warn_of_omissions,
)


class _KeptTurn(NamedTuple):
    """A turn of one split. `label` is its speaker as the file spells it, after any relabelling."""

    row: TurnRow
    utterance: Utterance
    label: str


def list_paths(source: Path, output_directory: Path, split_names: Sequence[str]) -> list[Path]:
    """Return a directory for each of `split_names`, or a file for each and the one of audio locations."""
    if source.is_dir():
        return [output_directory / split for split in split_names]
    paths = [output_directory / (split + get_extension(source)) for split in split_names]
    return [*paths, output_directory / LOCATIONS_NAME]


def write_splits(request: SubsetRequest) -> None:
    """Write the turns of each split. A directory gives a directory, with the files that have any."""
    locations = defaultdict[Path, dict[str, str]](dict)
    for file, rows in groupby(read_turn_rows(request.path), attrgetter("file")):
        turns_by_split, empty_lines = defaultdict(list), []
        for row in rows:
            if row.utterance is None:
                empty_lines.append(row.record.line)
            elif assignment := request.assignments.get(name_turn(row.utterance)):
                turns_by_split[assignment.split].append(
                    _KeptTurn(row, row.utterance, _choose_label(row, assignment.speaker))
                )
        warn_of_omissions(file, empty_lines, "turn(s) with a duration of 0")
        for split, turns in turns_by_split.items():
            path = request.get_output_path(split)
            if request.path.is_dir():
                path = request.output_directory / split / file.relative_to(request.path)
                path.parent.mkdir(parents=True, exist_ok=True)
            text = "".join(_format_rttm(file, turns)) if is_rttm(file) else _format_whisperx(file, turns)
            with open_text(path) as output:
                output.write(text)
            audio_paths = {turn.row.recording_id: turn.utterance.path for turn in turns}
            locations[path.parent] |= {key: os.path.abspath(audio) for key, audio in audio_paths.items()}  # noqa: PTH100
    for directory, by_recording in locations.items():
        (directory / LOCATIONS_NAME).write_text(json.dumps(read_audio_locations(directory) | by_recording))


def _choose_label(row: TurnRow, new_speaker: str | None) -> str:
    """Return the label that reads back as `new_speaker`, without the recording id if it is local."""
    if not new_speaker:
        return row.record.turn.speaker
    label = new_speaker.removeprefix(f"{row.recording_id}/")
    return label if qualify_label(row.recording_id, label) == new_speaker else new_speaker


def _format_rttm(file: Path, turns: Sequence[_KeptTurn]) -> Iterator[str]:
    """Yield the lines of `turns`, and the other records of `file` that describe them."""
    by_line, channel_fields = {turn.row.record.line: turn for turn in turns}, defaultdict(set)
    by_speaker = defaultdict(list)
    for turn in sorted(turns, key=lambda turn: turn.utterance.span[0]):
        channel_fields[turn.row.recording_id].add(turn.row.record.channel)
        by_speaker[turn.row.recording_id, turn.row.record.turn.speaker].append(turn)
    channels = {recording_id: resolve_channels(fields) for recording_id, fields in channel_fields.items()}
    # Without the other channels' turns, a `1` may read as the whole file or as another channel.
    ambiguous_ids = {
        row.recording_id
        for row, utterance, _ in turns
        if utterance.channel not in (None, channels[row.recording_id].get(row.record.channel))
    }
    used_labels = {(turn.row.recording_id, turn.label) for turn in turns}
    for line, typed_fields in iterate_rttm_fields(file):
        record_type, fields = typed_fields[0].upper(), normalize_fields(typed_fields)
        recording_id, speaker = unescape_name(fields[1]), unescape_name(fields[7])
        if line in by_line:
            fields[7], channel = escape_key(by_line[line].label), by_line[line].utterance.channel
            if recording_id in ambiguous_ids and channel is not None:
                fields[2] = str(channel + 1) if channel else "A"
        elif record_type == "SPEAKER" or recording_id not in channels:
            continue
        elif record_type == "SPKR-INFO":
            if (recording_id, speaker) not in used_labels:
                continue
        elif speaker.upper() != "<NA>":
            if not (container := _find_container(by_speaker.get((recording_id, speaker), []), fields[3])):
                continue
            fields[7] = escape_key(container.label)
        yield " ".join(fields) + "\n"


def _find_container(turns: Sequence[_KeptTurn], start_text: str) -> _KeptTurn | None:
    """Return the one of the sorted `turns` in which the time `start_text` lies."""
    start = float(start_text) if is_decimal(start_text) else -1.0
    index = bisect_right(turns, start, key=lambda turn: turn.utterance.span[0]) - 1
    return turns[index] if index >= 0 and start < turns[index].row.record.turn.end else None


def _format_whisperx(file: Path, turns: Sequence[_KeptTurn]) -> str:
    """Return the document of `file` with only `turns`, also in its `word_segments` and its `text`."""
    document = read_whisperx_document(file) or {}
    segments = [_relabel_segment(document["segments"][turn.row.record.line - 1], turn) for turn in turns]
    document |= {"segments": segments, RECORDING_KEY: turns[0].row.recording_id}
    if isinstance(words := document.get("word_segments"), list):
        if any("words" in segment for segment in segments):
            document["word_segments"] = [word for segment in segments for word in segment.get("words") or ()]
        else:
            ordered = sorted(turns, key=lambda turn: turn.utterance.span[0])
            pairs = ((word, _find_container(ordered, str(word.get("start")))) for word in words)
            document["word_segments"] = [_relabel_segment(word, turn) for word, turn in pairs if turn]
    if isinstance(document.get("text"), str):
        document["text"] = " ".join(str(segment.get("text", "")).strip() for segment in segments)
    return json.dumps(document, ensure_ascii=False) + "\n"


def _relabel_segment(segment: dict[str, Any], turn: _KeptTurn) -> dict[str, Any]:
    """Give the label of `turn` to `segment`, and to those of its words that had the same speaker."""
    if turn.label != turn.row.record.turn.speaker:
        old_value = segment.get("speaker")
        segment["speaker"] = cast_label(turn.label, old_value, turn.row.file)
        for word in segment.get("words") or ():
            if isinstance(word, dict) and "speaker" in word and word["speaker"] == old_value:
                word["speaker"] = segment["speaker"]
    return segment
