"""The table of each recording's measures, its findings, and the limits that users set on it."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from rkhs_dask.archive.findings import Finding, Kind
from rkhs_dask.archive.inspection import Inspection
from rkhs_dask.corpus.source_columns import decode_text, encode_text
from rkhs_dask.errors import UserError, suggestion
from rkhs_dask.extractors.measures import (
    CLIPPING_THRESHOLD,
    MEASURE_NAMES,
    MUSIC_THRESHOLD,
    PASSAGE_SECONDS,
    Measures,
)

SIGNAL_MEASURES = ("speech_seconds", "snr_db", "bandwidth_hz", "clipping", "music")
SPEAKER_MEASURES = ("speakers", "overlap_seconds")
MEASURES = (*SIGNAL_MEASURES, *SPEAKER_MEASURES, "similarity")
"""The numeric columns. `similarity` is with the label's other recordings, and about 1 for a typical one."""
FULL_CLIPPING = 0.1
"""The share of clipped samples at which that finding has the score 1."""


def read_signal_measures(inspection: Inspection) -> dict[str, np.ndarray]:
    """Return the (recordings,) values of each of MEASURE_NAMES. They are NaN without audio."""
    frames, count = inspection.whole.observations.get(Measures), len(inspection.whole.names)
    values = np.concatenate(frames) if frames else np.full((count, len(MEASURE_NAMES)), np.nan)
    return dict(zip(MEASURE_NAMES, values.astype(float).round(5).T, strict=True))


def create_measure_table(inspection: Inspection, similarities: np.ndarray) -> pl.DataFrame:
    """Return the columns `recording`, `label` and MEASURES. An unknown value is null."""
    names, signal = inspection.whole.names, read_signal_measures(inspection)
    unknown = 0 if Measures in inspection.whole.observations else np.nan
    overlaps = {name: np.diff(times).sum() for name, times in inspection.overlaps.items()}
    labels = map(inspection.source_labels.get, names)
    columns = {name: signal[name] for name in SIGNAL_MEASURES} | {
        "speakers": inspection.speaker_counts + float(unknown),
        "overlap_seconds": np.array([overlaps.get(name, unknown) for name in names], float).round(2),
        "similarity": similarities.astype(float).round(3),
    }
    table = pl.DataFrame(columns, nan_to_null=True).cast({"speakers": pl.Int32})
    return table.select(
        pl.Series("recording", list(map(encode_text, names)), pl.String),
        pl.Series("label", [label and encode_text(label) for label in labels], pl.String),
        pl.all(),
    )


def find_music_and_clipping(inspection: Inspection) -> Iterator[Finding]:
    """Yield the recordings with music or clipping. Whether those matter is for the user's limits to say."""
    signal = read_signal_measures(inspection)
    checks: list[tuple[Kind, float, np.ndarray]] = [
        ("music", MUSIC_THRESHOLD, signal["music"]),
        ("clipping", CLIPPING_THRESHOLD, np.sqrt(signal["clipping"] / FULL_CLIPPING).clip(0, 1)),
    ]
    for kind, threshold, scores in checks:
        for row in np.flatnonzero(signal[kind] >= threshold).tolist():
            start, name = float(np.nan_to_num(signal[f"{kind}_start"][row])), inspection.whole.names[row]
            detail = f"{signal[kind][row]:.2%} of the samples" if kind == "clipping" else None
            yield Finding(
                kind, "keep", name, score=scores[row], start=start, end=start + PASSAGE_SECONDS, detail=detail
            )


def check_limits(minimum: Mapping[str, float], maximum: Mapping[str, float]) -> None:
    """Raise `UserError` unless both have a finite number for some of MEASURES, which leaves a range."""
    for name, limit in (*minimum.items(), *maximum.items()):
        if name not in MEASURES:
            hint = suggestion(name, MEASURES) or f"; choose from {', '.join(MEASURES)}"
            raise UserError(f"there is no measure named {name!r}{hint}")
        if not isinstance(limit, int | float | np.number) or not math.isfinite(limit):
            raise UserError(f"the limit on {name} must be a number, not {limit!r}")
    for name in minimum.keys() & maximum.keys():
        if minimum[name] > maximum[name]:
            raise UserError(f"the minimum of {name}, {minimum[name]:g}, exceeds its maximum")


def find_limit_violations(
    table: pl.DataFrame, minimum: Mapping[str, float], maximum: Mapping[str, float]
) -> Iterator[tuple[str, str]]:
    """Yield a name and a reason for each value in `table` past a limit. An unknown one fails a minimum."""
    for limits, sign, word in ((minimum, 1, "below"), (maximum, -1, "above")):
        for name, limit in limits.items():
            if table[name].null_count() == len(table):
                raise UserError(f"{name} is unknown for every recording of this source, so it takes no limit")
            is_violation = (sign * pl.col(name) < sign * limit).fill_null(sign > 0)
            for recording, value in table.filter(is_violation).select("recording", name).iter_rows():
                reason = f"{name} is unknown" if value is None else f"{name} is {value:g}, {word} {limit:g}"
                yield decode_text(recording), reason
