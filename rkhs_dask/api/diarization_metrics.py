"""The Python interface to what `evaluate` does with RTTM files."""

import logging
import os
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

from rkhs_dask.corpus.manifests.rttm import read_rttm
from rkhs_dask.corpus.manifests.timed_lines import MAX_SECONDS, get_stem
from rkhs_dask.corpus.manifests.uem import read_uem
from rkhs_dask.errors import UserError
from rkhs_dask.evaluation.diarization import score_diarization
from rkhs_dask.evaluation.turn_activity import TimeRanges
from rkhs_dask.turns import Turn

TurnSource = str | os.PathLike[str] | Iterable[Turn] | Mapping[str, Iterable[Turn]]
_DEFAULT_ID = "recording"
_UNMATCHED_WARNINGS = {
    "without_hypothesis": "are not in the hypothesis, so all their speech counts as missed",
    "without_reference": "are not in the reference, so they are not scored",
    "without_uem": "are not in the UEM, so they are not scored",
}

log = logging.getLogger("rkhs_dask")


def evaluate_diarization(
    hypothesis: TurnSource,
    reference: TurnSource,
    *,
    collar: float = 0.0,
    uem: str | os.PathLike[str] | Mapping[str, TimeRanges] | None = None,
    skip_overlap: bool = False,
    linked: bool = False,
) -> dict[str, Any]:
    """Return `der`, `jer` and the other figures of `rkhs-dask evaluate --json`. Rates are fractions.

    `hypothesis` and `reference` are each an RTTM file, a directory of them, the turns of one recording, or
    turns by recording id. `collar` seconds on each side of a reference boundary are not scored. `uem` is a
    file, a directory, or the (start, end) ranges to score by recording id. `skip_overlap` excludes the time
    with several reference speakers. `linked` uses one speaker mapping for all recordings.
    """
    if not (isinstance(collar, Real) and 0 <= collar <= MAX_SECONDS):
        raise UserError(f"`collar=` must be from 0 to {MAX_SECONDS:,} seconds, but is {collar!r}")
    hypothesis_turns, reference_turns = (
        _load_turns(hypothesis, "hypothesis"),
        _load_turns(reference, "reference"),
    )
    if hypothesis_turns.keys().isdisjoint(reference_turns):
        if _lacks_id(hypothesis, hypothesis_turns):
            hypothesis_turns = _adopt_ids(hypothesis_turns, "hypothesis", reference_turns)
        elif _lacks_id(reference, reference_turns):
            reference_turns = _adopt_ids(reference_turns, "reference", hypothesis_turns)
    if isinstance(uem, str | os.PathLike):
        uem = read_uem(uem)
    for recording_id, time_ranges in (uem or {}).items():
        for start, end in time_ranges:
            _check_times(start, end, f"the UEM of {recording_id!r}")
    metrics = score_diarization(
        hypothesis_turns,
        reference_turns,
        collar=float(collar),
        uem=uem,
        skip_overlap=skip_overlap,
        linked=linked,
    )
    for key, consequence in _UNMATCHED_WARNINGS.items():
        if recording_ids := metrics[key]:
            log.warning("%d recording(s), first %r, %s", len(recording_ids), recording_ids[0], consequence)
    return metrics


def _load_turns(source: TurnSource, name: str) -> dict[str, list[Turn]]:
    if isinstance(source, str | os.PathLike):
        return read_rttm(source)
    by_recording = source if isinstance(source, Mapping) else {_DEFAULT_ID: source}
    try:
        turns = {
            recording_id: [Turn(turn.start, turn.end, str(turn.speaker)) for turn in recording_turns]
            for recording_id, recording_turns in by_recording.items()
        }
    except AttributeError, TypeError:
        raise UserError(
            f"the {name} must be a path, or turns with `start`, `end` and `speaker`, "
            "in a list or by recording id"
        ) from None
    for recording_id, recording_turns in turns.items():
        for turn in recording_turns:
            _check_times(turn.start, turn.end, f"the {name} of {recording_id!r}")
    return turns


def _check_times(start: float, end: float, origin: str) -> None:
    if not (isinstance(start, Real) and isinstance(end, Real) and 0 <= start <= end <= 2 * MAX_SECONDS):
        raise UserError(f"{origin} has the invalid time range from {start!r} to {end!r} seconds")


def _lacks_id(source: TurnSource, turns: dict[str, list[Turn]]) -> bool:
    """Return whether `source`, which was read into `turns`, is a plain list or a single empty file."""
    if isinstance(source, str | os.PathLike):
        return not Path(source).is_dir() and turns == {get_stem(Path(source)): []}
    return not isinstance(source, Mapping)


def _adopt_ids(
    turns: dict[str, list[Turn]], name: str, other: dict[str, list[Turn]]
) -> dict[str, list[Turn]]:
    """Return the one recording of `turns` under the ids of `other`."""
    (recording_turns,) = turns.values()
    if recording_turns and len(other) > 1:
        raise UserError(
            f"the {name} is one list of turns, but is compared with {len(other):,} recordings; "
            "pass a dict by recording id"
        )
    return dict.fromkeys(other, recording_turns) or turns


def write_diarization_metrics(
    metrics: Mapping[str, Any], directory: Path, sources: Iterable[Path]
) -> list[str]:
    """Write the table of `metrics` to `directory`, and return the files' names. `sources` were evaluated."""
    from rkhs_dask.report.diarization_table import describe_scoring, tabulate_diarization
    from rkhs_dask.report.evaluation_output import encode_files, write_files

    files = encode_files(metrics, [tabulate_diarization(metrics)], describe_scoring(metrics))
    inputs = [
        path
        for source in sources
        for path in (source.rglob("*") if source.is_dir() else [source])
        if path == source or path.suffix.lower() in (".rttm", ".uem")
    ]
    write_files(directory, files, inputs)
    return list(files)
