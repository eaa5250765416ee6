"""Manifests in JSON, as rows of a table: NeMo's, lhotse's, SpeechBrain's, WeSpeaker's, or flat objects."""

import json
import math
import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

from rkhs_dask.corpus.intervals import merge_intervals
from rkhs_dask.corpus.manifests.commands import as_plain_source
from rkhs_dask.corpus.manifests.json_documents import read_records
from rkhs_dask.corpus.manifests.timed_lines import get_stem
from rkhs_dask.corpus.manifests.validation import ValidationErrors
from rkhs_dask.corpus.records import Intervals
from rkhs_dask.errors import UserError

Record = dict[str, Any]
INTERVALS_COLUMN = "vad_intervals"
"""The column that holds a row's `Intervals`, as JSON."""
_NEMO_PLACEHOLDERS = ("infer", "unk")
"""What NeMo writes as the `label` of a recording without one."""
_OPENING = re.compile(r'\s*(\[\s*)?(\{\s*("|$)|(?<=\[)\s*$)')


def is_json(first_lines: list[str]) -> bool:
    """Return whether a file that opens with these lines holds JSON objects."""
    return any(map(_OPENING.match, first_lines))


def as_table(path: Path, findings: ValidationErrors) -> tuple[list[str], Iterator[tuple[int, bytes]]]:
    """Return the names of the columns, and blocks of tab-separated rows as `read_blocks` gives them.

    A row has the number of its line; in a document that spans lines, that of its entry.
    """
    recordings = cache(partial(_lhotse_recordings, path, findings))
    rows: list[tuple[int, Record]] = []
    for line, record in read_records(path, findings):
        try:
            rows += [(line, row) for row in _flattened(record, recordings)]
        except _Unusable as error:
            findings.add(path, line, "entries that cannot be used", str(error))
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            cause = (
                f"lacks the field {error}" if isinstance(error, KeyError) else "has a field of the wrong type"
            )
            findings.add(path, line, "entries that cannot be used", f"the entry {cause}")
    names = list(dict.fromkeys(name for _, row in rows for name in row))
    runs: list[tuple[int, list[str]]] = []
    for line, row in rows:
        if not runs or runs[-1][0] + len(runs[-1][1]) != line:
            runs.append((line, []))
        runs[-1][1].append("\t".join(_cell(row.get(name)) for name in names) + "\n")
    return names, ((first, "".join(lines).encode(errors="replace")) for first, lines in runs)


class _Unusable(Exception):
    """One entry cannot be used. The message is the cause."""


def _cell(value: Any) -> str:
    text = "" if value is None else str(value)
    text = text if text.isprintable() else re.sub(r"[\0\t\r\n]", " ", text)
    return '"' + text.replace('"', '""') + '"' if '"' in text or text.startswith("#") else text


def _plain(record: Record, *without: str) -> Record:
    return {k: v for k, v in record.items() if k not in without and not isinstance(v, dict | list)}


def is_lhotse_cut(record: Record) -> bool:
    """Return whether `record` is a cut, which gives a row for each of its supervisions."""
    return str(record.get("type", "")).endswith("Cut") or "supervisions" in record


def is_lhotse_supervision(record: Record) -> bool:
    """Return whether `record` is a supervision, whose recording is in another file."""
    keys = record.keys()
    return keys >= {"recording_id", "start", "duration"} and keys.isdisjoint(
        ("path", "wav", "audio_filepath")
    )


def _flattened(record: Record, recordings: Callable[[], dict[str, Record]]) -> list[Record]:
    if "audio_filepath" in record:
        return [_nemo(record)]
    if is_lhotse_cut(record):
        return _lhotse_cut(record)
    if is_lhotse_supervision(record):
        if record["recording_id"] not in recordings():
            raise _Unusable(f"no recording is named {record['recording_id']!r}")
        return [_lhotse_row(recordings()[record["recording_id"]], record, 0.0)]
    if "sources" in record:
        return [_lhotse_row(record, {"start": 0, "duration": record["duration"]}, 0.0)]
    if isinstance(audio := record.get("wav"), dict):  # SpeechBrain's segment, in samples
        start, stop = audio.get("start", 0), audio.get("stop", 0)
        cut = {"start_samples": start, "stop_samples": None if stop in (0, start) else stop}
        return [{"wav": audio["file"], **cut, **_plain(record, "length", "duration")}]
    if isinstance(record.get("vad"), list):  # WeSpeaker's
        return [_plain(record) | {INTERVALS_COLUMN: json.dumps(_parse_intervals(record["vad"]))}]
    return [_plain(record)]


def _parse_intervals(pairs: list[Any]) -> Intervals:
    """Check and merge pairs of a start and an end in seconds."""
    try:
        intervals = sorted((float(start), float(end)) for start, end in map(_require_list, pairs))
    except TypeError, ValueError:
        raise _Unusable("`vad` must be a list of [start, end] in seconds") from None
    for start, end in intervals:
        if not 0 <= start <= end < math.inf:
            raise _Unusable(f"an interval of `vad` cannot go from {start:g} s to {end:g} s")
    if not (merged := merge_intervals(intervals)):
        raise _Unusable("`vad` selects no audio; remove the entry, or remove `vad` to use the whole file")
    return merged


def _require_list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise TypeError(value)
    return value


def _nemo(record: Record) -> Record:
    """A recording, or a trial between two. NeMo reads the files of a pair whole."""
    others = _plain(record, "audio_filepath", "offset", "duration")
    if isinstance(audio := record["audio_filepath"], list):
        model, test = audio
        return {"model": model, "test": test, **others}
    if str(others.get("label")).strip().lower() in _NEMO_PLACEHOLDERS:
        others["label"] = None
    times = {"offset_s": record.get("offset") or 0, "duration_s": record.get("duration") or None}
    return {"path": audio, **times, **others}


def get_recordings_sidecar(path: Path) -> Path:
    """Return `X.recordings.EXT` for the supervisions `path`, which is `X.EXT`."""
    stem = get_stem(path)
    return path.with_name(f"{stem}.recordings{path.name.removeprefix(stem)}")


def find_lhotse_recordings(path: Path) -> Path:
    """Return the manifest of recordings beside the supervisions `path`."""
    by_lhotse = path.with_name(path.name.replace("supervisions", "recordings"))
    for candidate in (get_recordings_sidecar(path), by_lhotse):
        if candidate != path and candidate.is_file():
            return candidate
    expected = get_recordings_sidecar(path) if by_lhotse == path else by_lhotse
    raise UserError(
        f"{path}: holds lhotse's supervisions, which need their recordings beside them: {expected.name}"
    )


def _lhotse_recordings(path: Path, findings: ValidationErrors) -> dict[str, Record]:
    return {
        str(record.get("id")): record
        for _, record in read_records(find_lhotse_recordings(path), findings)
        if isinstance(record, dict)
    }


def _lhotse_cut(cut: Record) -> list[Record]:
    """A row for each supervision, within the bounds of the cut."""
    if "recording" not in cut:
        raise _Unusable(f"a {cut.get('type', 'cut')} without a recording of its own is not read")
    rows = []
    for supervision in cut.get("supervisions") or [{"start": 0, "duration": cut["duration"]}]:
        start = max(supervision["start"], 0)
        length = min(supervision["start"] + supervision["duration"], cut["duration"]) - start
        own = {"channel": cut.get("channel"), **supervision, "start": start, "duration": length}
        rows.append(_lhotse_row(cut["recording"], own, cut["start"]))
    return rows


def _lhotse_row(recording: Record, supervision: Record, offset: float) -> Record:
    if changes := [one["name"] for one in recording.get("transforms") or () if one["name"] != "Resample"]:
        raise _Unusable(f"its audio is changed by {changes[0]}, which is not done here; save the audio first")
    wanted = supervision.get("channel")
    if isinstance(wanted, list):
        wanted = wanted[0] if len(wanted) == 1 else None
    source = next((one for one in recording["sources"] if wanted is None or wanted in one["channels"]), None)
    if source is None or (wanted is None and len(recording["sources"]) > 1):
        raise _Unusable("no one file of its recording holds its channels")
    path, place = source["source"], source["channels"].index(wanted) if wanted is not None else None
    place = place if len(source["channels"]) > 1 else None
    plain = as_plain_source(path.rstrip("| ")) if source["type"] == "command" else None
    if plain and not (plain.mix or plain.vad):
        path, offset, place = (
            plain.location,
            offset + plain.start,
            place if plain.channel is None else plain.channel,
        )
    elif source["type"] != "file":
        raise _Unusable(f"its audio comes from a {source['type']}, and not from a file")
    others = _plain(supervision, "id", "recording_id", "start", "duration", "channel")
    return (
        _plain(supervision.get("custom") or {})
        | others
        | {
            "path": path,
            "start_s": round(offset + supervision["start"], 9),
            "duration_s": round(supervision["duration"], 9),
            "channel": {0: "A", 1: "B"}.get(place, place) if place is not None else None,
            "session": recording["id"],
        }
    )
