"""The stage `headers`: each segment's length and rate, and the errors that show before any decoding."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from rkhs_dask.config.presets import Traits
from rkhs_dask.corpus.audio.files import is_url
from rkhs_dask.corpus.headers import HEADER_DTYPE, read_headers
from rkhs_dask.corpus.precomputed import FRAME_RATE, read_matrix
from rkhs_dask.corpus.segments import SegmentTable
from rkhs_dask.corpus.shards.locations import MEMBER_PATTERN
from rkhs_dask.corpus.source_columns import decode_text
from rkhs_dask.engine.scheduling import RunCalls
from rkhs_dask.errors import BadRecording, UserError
from rkhs_dask.extractors.precomputed import Precomputed
from rkhs_dask.pipeline.cache.content_keys import KEY_COLUMNS, find_keys, to_key_table
from rkhs_dask.pipeline.cache.scan_cache import ScanCache
from rkhs_dask.storage.folder import Folder

FILE_SECONDS, REMOTE_FILE_SECONDS, MATRIX_SECONDS, CALL_SECONDS = 1e-4, 2e-3, 4e-6, 0.25
"""The estimated cost of a header, and the amount of it for one call."""
_SCHEMA = pl.Schema(
    dict.fromkeys(KEY_COLUMNS, pl.UInt64) | {"seconds": pl.Float64, "rate": pl.Int32, "channels": pl.Int32}
)

log = logging.getLogger("rkhs_dask")


@dataclass(frozen=True)
class AudioMetadata:
    """What the headers say, by segment id. The values of a segment whose header has an error are 0."""

    seconds: np.ndarray
    rates: np.ndarray
    channel_counts: np.ndarray
    warnings: dict[int, str]
    """What is wrong with the segments that are read all the same."""
    errors: dict[int, BadRecording]
    matrix_width: int | None
    """The width of the precomputed frames, if there are any."""
    has_embeddings: bool
    """Whether most precomputed matrices have one row."""


def scan_headers(table: SegmentTable, keys: np.ndarray, work: Folder, run_calls: RunCalls) -> AudioMetadata:
    """Read the headers of the segments of `table` whose `keys` are not cached in `work`."""
    cache = ScanCache(work)
    known = cache.read_table("headers", _SCHEMA)
    cached_rows = find_keys(known.select(KEY_COLUMNS).to_numpy(), keys)
    headers, is_cached = np.zeros(len(table), HEADER_DTYPE), cached_rows >= 0
    headers[is_cached] = known.drop(KEY_COLUMNS).to_numpy(structured=True)[cached_rows[is_cached]]
    warnings, errors = _read_on_workers(table, np.flatnonzero(~is_cached), headers, run_calls)

    is_new = ~is_cached
    is_new[[*warnings, *errors]] = False  # these are read at every run
    if is_new.any():
        new = to_key_table(keys[is_new]).hstack(pl.DataFrame(headers[is_new]))
        cache.write_table("headers", pl.concat([known, new]))

    row_counts = np.rint(headers["seconds"] * FRAME_RATE) * table.is_precomputed
    has_embeddings = bool(2 * np.sum(row_counts == 1) > np.count_nonzero(row_counts))
    for segment_id in np.flatnonzero(row_counts > 1).tolist() if has_embeddings else ():
        cause = Precomputed(input_embeddings=True).fault((int(row_counts[segment_id]), 1))
        errors[segment_id] = BadRecording(f"{table.sources[segment_id].location}: {cause}")
    width = _sample_width(table, np.flatnonzero(row_counts))
    seconds, rates, channel_counts = (headers[name].copy() for name in ("seconds", "rate", "channels"))
    return AudioMetadata(seconds, rates, channel_counts, warnings, errors, width, has_embeddings)


def _read_on_workers(
    table: SegmentTable, segment_ids: np.ndarray, headers: np.ndarray, run_calls: RunCalls
) -> tuple[dict[int, str], dict[int, BadRecording]]:
    """Fill in `headers[segment_ids]`, and return the warnings and the errors by segment id."""
    warnings, errors, sources = dict[int, str](), dict[int, BadRecording](), table.sources

    def record_result(
        ids: np.ndarray, result: tuple[np.ndarray, dict[int, str], dict[int, BadRecording]]
    ) -> None:
        headers[ids] = result[0]
        warnings.update({int(ids[index]): warning for index, warning in result[1].items()})
        errors.update({int(ids[index]): error for index, error in result[2].items()})

    if len(segment_ids):
        segment_ids = segment_ids[np.argsort(sources.location_indices[segment_ids], kind="stable")]
        file_cost = REMOTE_FILE_SECONDS if is_url(sources[segment_ids[0]].location) else FILE_SECONDS
        costs = np.where(table.is_precomputed[segment_ids], MATRIX_SECONDS, file_cost)
        is_member = table.recordings["location"].str.contains(MEMBER_PATTERN).to_numpy()
        costs[is_member[sources.location_indices[segment_ids]]] = 0  # this process has the shards' indexes
        batches = np.split(segment_ids, np.flatnonzero(np.diff(costs.cumsum() // CALL_SECONDS)) + 1)
        calls = [partial(read_headers, sources.select(ids)) for ids in batches]
        for ids, result in zip(batches, run_calls("headers", calls, costs.sum()), strict=True):
            record_result(ids, result)
    if retried := [segment_id for segment_id, error in errors.items() if error.transient]:
        for segment_id in retried:  # a worker may lack what the driver sees
            del errors[segment_id]
        record_result(np.array(retried), read_headers(sources.select(np.array(retried))))
    return warnings, errors


def _sample_width(table: SegmentTable, segment_ids: np.ndarray) -> int | None:
    """Return the most common width among a few matrices. One of another width is then a bad recording."""
    widths = []
    for segment_id in segment_ids[:: len(segment_ids) // 5 + 1].tolist():
        with suppress(BadRecording):
            widths.append(read_matrix(table.sources[segment_id]).shape[1])
    return int(np.bincount(widths).argmax()) if widths else None


def derive_traits(table: SegmentTable, metadata: AudioMetadata, manifests: list[np.ndarray]) -> Traits:
    """Return the traits of a corpus without a background. `manifests` has the segment ids of each."""
    is_precomputed = table.is_precomputed[np.concatenate(manifests)]
    if is_precomputed.any() != is_precomputed.all():
        raise UserError(
            "some data directories hold audio and others precomputed frames; use one kind throughout"
        )
    is_audio, rates = not is_precomputed.any(), []
    for segment_ids in manifests if is_audio else ():
        if len(segment_ids):
            readable = metadata.rates[segment_ids][metadata.channel_counts[segment_ids] > 0]
            rates.append(np.quantile(readable, 0.05, method="lower") if len(readable) else 0)
    return Traits(
        sample_rate=int(min(rates, default=0)),
        background_recordings=0,
        background_speakers=0,
        labelled=False,
        median_seconds=0.0,
        audio=is_audio,
        width=metadata.matrix_width,
        embeddings=metadata.has_embeddings,
    )


def log_file_warnings(table: SegmentTable, warnings: Mapping[int, str]) -> None:
    """Log each distinct value of `warnings`, which is by segment id, with the files that it is about."""
    locations: dict[str, dict[str, None]] = {}
    for segment_id, warning in sorted(warnings.items()):
        location = table.sources.locations[table.sources.location_indices[segment_id]]
        locations.setdefault(warning, {})[decode_text(location)] = None
    for warning, distinct in locations.items():
        files = list(distinct)
        examples = ", ".join(files[:3] + ["…"] * (len(files) > 3))
        log.warning("%d file(s) %s: %s", len(files), warning, examples, extra={"recordings": files})
