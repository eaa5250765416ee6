"""WhisperX's JSON as speaker turns: an object whose `segments` have `start`, `end` and `speaker`."""

from itertools import islice
from pathlib import Path
from typing import Any

from rkhs_dask.corpus.manifests.json_documents import read_records
from rkhs_dask.corpus.manifests.rttm import TurnRecord
from rkhs_dask.corpus.manifests.text import read_blocks
from rkhs_dask.corpus.manifests.timed_lines import get_stem, has_suffix, parse_time_range
from rkhs_dask.corpus.manifests.validation import ValidationErrors
from rkhs_dask.errors import UserError
from rkhs_dask.turns import Turn

RECORDING_KEY = "source_recording"
"""`curate` writes the recording id under this key, because it names its files after the splits."""


def read_whisperx_document(path: Path) -> dict[str, Any] | None:
    """Return the JSON object of `path`, or None if the file has another format."""
    if not has_suffix(path, ".json") or not any(b'"segments"' in block for _, block in read_blocks(path)):
        return None
    match [document for _, document in islice(read_records(path, ValidationErrors()), 2)]:
        case [{"segments": list()} as document] if "audio_filepath" not in document:
            return dict(document)
    return None


def read_whisperx_records(path: Path) -> dict[str, list[TurnRecord]] | None:
    """Return the segments of `path` under its recording id, or None if the file has another format.

    A record's `line` is the segment's number. A segment without a speaker has the empty name.
    """
    if (document := read_whisperx_document(path)) is None:
        return None
    return {str(document.get(RECORDING_KEY) or get_stem(path)): _parse_segments(document["segments"], path)}


def _parse_segments(segments: list[Any], path: Path) -> list[TurnRecord]:
    errors, records = ValidationErrors(), []
    for number, segment in enumerate(segments, 1):
        try:
            if not (isinstance(segment, dict) and {"start", "end"} <= segment.keys()):
                raise UserError("expected an object with `start` and `end`")
            if isinstance(speaker := segment.get("speaker"), dict | list):
                raise UserError("`speaker` must be a string or a number")
            start, end = parse_time_range(str(segment["start"]), str(segment["end"]))
            records.append(
                TurnRecord(Turn(start, end, "" if speaker is None else str(speaker).strip()), number)
            )
        except UserError as error:
            errors.add(path, f"segment {number}", "invalid segments", str(error))
    errors.raise_any()
    return records
