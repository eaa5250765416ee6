"""RTTM and WhisperX files as a source: each speaker turn is a segment of its recording."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from rkhs_dask.corpus.audio.files import SUFFIXES
from rkhs_dask.corpus.manifests.rttm import RTTM_SUFFIX, TurnRecord, is_rttm, read_rttm_records
from rkhs_dask.corpus.manifests.timed_lines import list_files
from rkhs_dask.corpus.manifests.validation import ValidationErrors
from rkhs_dask.corpus.manifests.whisperx import read_whisperx_document, read_whisperx_records
from rkhs_dask.corpus.manifests.words import channel_number
from rkhs_dask.corpus.recipes.protocol import Utterance
from rkhs_dask.corpus.recipes.times import probe_file
from rkhs_dask.corpus.recipes.turn_audio import AudioLocator
from rkhs_dask.errors import UserError
from rkhs_dask.turns import SPEAKER_MARKER

log = logging.getLogger(__name__)

_LOCAL_LABEL = re.compile(
    r"(?i)speaker[ _-]?(\d{1,3}|[a-z])|(spkr?|sp|s|cluster|guest|unknown)?[ _-]?\d{1,2}|(spkr?[ _-]?)?[a-z]"
    r"|speaker|speech|unknown|unk|agent|caller|customer|host|guest|interviewer|interviewee"
)
"""Labels that number the speakers of one recording, or name a role. Longer numbers are ids in corpora."""


class TurnRow(NamedTuple):
    """A record of `file`, and its segment. That is None for a turn of no duration."""

    file: Path
    recording_id: str
    record: TurnRecord
    utterance: Utterance | None


def is_turn_source(path: Path) -> bool:
    """Return whether `path` is an RTTM file, a WhisperX JSON file, or a directory with RTTM and no audio."""
    if not path.is_dir():
        return is_rttm(path) or read_whisperx_document(path) is not None
    # `walk` lists a link to a directory among the files. Such a link may lead to audio.
    entries = (parent / name for parent, _, names in path.walk() for name in names)
    has_audio = any(entry.suffix.lower() in SUFFIXES or entry.is_dir() for entry in entries)
    return not has_audio and bool(list_files(path, RTTM_SUFFIX))


def read_turn_source(path: Path, root: Path | None = None) -> list[Utterance] | None:
    """Return a segment for each distinct turn of `path`, or None unless `is_turn_source`.

    The audio is searched in `root`, or else near each file. A local label becomes `RECORDING/LABEL`.
    """
    if not is_turn_source(path):
        return None
    rows = read_turn_rows(path, root)
    for file, file_rows in groupby(rows, attrgetter("file")):
        if lines := [row.record.line for row in file_rows if row.utterance is None]:
            log.warning("%s:%d: skipped %d turn(s) with a duration of 0", file, min(lines), len(lines))
    if not (utterances := list(dict.fromkeys(row.utterance for row in rows if row.utterance))):
        raise UserError(f"{path}: contains no speaker turns")
    return utterances


def read_turn_rows(path: Path, root: Path | None = None) -> list[TurnRow]:
    """Return all records of the turn source `path`, by file and recording. `root` holds the audio."""
    errors, locator, rows = ValidationErrors(), AudioLocator(root), list[TurnRow]()
    for file in list_files(path, RTTM_SUFFIX) if path.is_dir() else [path]:
        recordings = read_rttm_records(file) if is_rttm(file) else read_whisperx_records(file) or {}
        for recording_id, records in recordings.items():
            try:
                if records:
                    utterances = _build_utterances(
                        recording_id, locator.find_audio(recording_id, file), records
                    )
                    rows += [
                        TurnRow(file, recording_id, *pair) for pair in zip(records, utterances, strict=True)
                    ]
            except UserError as error:
                errors.add(file, records[0].line, "recordings without audio", str(error))
    errors.raise_any()
    return rows


def qualify_label(recording_id: str, label: str) -> str:
    """Return the speaker for `label` in the recording `recording_id`."""
    return f"{recording_id}/{label}" if _LOCAL_LABEL.fullmatch(label) else label


def _build_utterances(
    recording_id: str, audio: Path, records: Sequence[TurnRecord]
) -> Iterator[Utterance | None]:
    """Yield the segment of each of `records`, or None if it has no duration."""
    header = probe_file(audio)
    is_multichannel = header is not None and header.channels > 1
    channels = resolve_channels({record.channel for record in records}) if is_multichannel else {}
    labels_by_segment = defaultdict(set)
    for turn, _, channel_field in records:
        labels_by_segment[channels.get(channel_field), turn.start, turn.end].add(turn.speaker)
    for turn, _, channel_field in records:
        start, end, label = turn.start, turn.end, turn.speaker
        channel = channels.get(channel_field)
        name = str(audio) + f"{SPEAKER_MARKER}{label}" * (len(labels_by_segment[channel, start, end]) > 1)
        speaker = qualify_label(recording_id, label)
        utterance = Utterance(
            name, audio, speaker, str(audio), None, channel, (start, end), mix=is_multichannel
        )
        yield utterance if start < end else None


def resolve_channels(fields: set[str]) -> dict[str, int]:
    """Return the channel index for each of one recording's channel `fields`, or nothing if all are mixed.

    RTTM counts from 1, and most tools write 1 or 0 for the whole file.
    """
    if fields in ({"0"}, {"1"}):
        return {}
    first_number = 0 if "0" in fields else 1
    return {
        field: number - first_number * field.isdigit()
        for field in fields
        if (number := channel_number(field)) is not None
    }
