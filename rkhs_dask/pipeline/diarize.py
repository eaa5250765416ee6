"""Diarizing a table of segments, through the cache. A long segment is cut into chunks for the workers."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from rkhs_dask.corpus.intervals import map_to_file
from rkhs_dask.corpus.records import Source
from rkhs_dask.diarization.extractor import CHUNK_SECONDS
from rkhs_dask.diarization.speakers import CountLimits
from rkhs_dask.diarization.tracks import Track
from rkhs_dask.engine.tasks import Graph
from rkhs_dask.errors import BadRecording
from rkhs_dask.inference.diarizer import Diarizer
from rkhs_dask.mappings.blocks import grouped
from rkhs_dask.pipeline.decoding import extract_rows
from rkhs_dask.pipeline.job import Job
from rkhs_dask.pipeline.memory import estimate_diarization_memory
from rkhs_dask.pipeline.rows import RowTable
from rkhs_dask.pipeline.scan import Scan
from rkhs_dask.pipeline.stages import turns
from rkhs_dask.pipeline.stages.network import NETWORK, add_arrays

MAX_LOCAL_SECONDS = 7200.0
"""Up to so much uncached audio runs on threads of this process. The networks release the GIL."""
PACK_SCALE_SECONDS = 8.0
"""A task gets the geometric mean of this and the job's audio. Small tasks balance a small job, and large ones
decode a long file that cannot seek only a few times."""
GROUP_SECONDS, MAX_LOCAL_GROUPS = 4 * 3600.0, 2
"""The audio that one task clusters, and the number of those tasks that run in this process."""


class DiarizedSegments(NamedTuple):
    """What `diarize_segments` returns, by segment id."""

    tracks: dict[int, list[Track]]
    """With times from the start of the file. A segment without speech has none."""
    errors: dict[int, BadRecording]
    overlaps: dict[int, np.ndarray]
    """The (intervals, 2) times, within the segment, at which two people speak, for those that have any."""


def diarize_segments(
    job: Job, scan: Scan, segment_ids: np.ndarray, diarizer: Diarizer, limits: CountLimits
) -> DiarizedSegments:
    """Diarize the segments `segment_ids` of `scan`, computing only what the work directory of `job` lacks.

    Channels that differ, as the sides of a call do, are diarized apart unless the segment chooses one.
    """
    header_errors, sources = scan.metadata.errors, scan.table.sources
    distinct_ids = np.unique(segment_ids).tolist()
    chunks = {
        segment_id: _split_source(sources[segment_id], scan.metadata.seconds[segment_id])
        for segment_id in distinct_ids
        if segment_id not in header_errors
    }
    tracks, errors, overlaps = _diarize_channels(
        job, scan, {key: [parts] for key, parts in chunks.items()}, diarizer, limits
    )
    sides = {
        segment_id: [
            [chunk._replace(channel=channel) for chunk in chunks[segment_id]] for channel in range(count)
        ]
        for segment_id, count in scan.find_calls(errors).items()
    }
    side_tracks, side_errors, side_overlaps = _diarize_channels(job, scan, sides, diarizer, limits)
    errors = {key: error for key, error in errors.items() if key not in sides} | side_errors
    return DiarizedSegments(
        {key: move_tracks(speakers, sources[key]) for key, speakers in (tracks | side_tracks).items()},
        errors | {key: header_errors[key] for key in distinct_ids if key in header_errors},
        overlaps | side_overlaps,
    )


def _split_source(source: Source, seconds: float) -> list[Source]:
    """Return the chunks that the extractor would cut `source` into, or `source` if they cannot be named."""
    count = math.ceil(seconds / CHUNK_SECONDS) - 1
    if count < 2 or source.kind != "audio" or source.intervals:
        return [source]
    starts = [source.start + index * CHUNK_SECONDS for index in range(count)]
    return [
        source._replace(start=start, end=end)
        for start, end in zip(starts, [*starts[1:], source.end], strict=True)
    ]


def move_tracks(tracks: list[Track], source: Source) -> list[Track]:
    """Return `tracks`, whose times are within `source`, with times from the start of the file."""
    if not (source.start or source.intervals):
        return tracks
    return [
        track._replace(turns=map_to_file(track.turns, source), sample=map_to_file(track.sample, source))
        for track in tracks
    ]


def _diarize_channels(
    job: Job,
    scan: Scan,
    chunks: Mapping[int, Sequence[Sequence[Source]]],
    diarizer: Diarizer,
    limits: CountLimits,
) -> DiarizedSegments:
    """Diarize segments that are given by id as `chunks`: for each channel, the sources of its chunks."""
    if not chunks:
        return DiarizedSegments({}, {}, {})
    chunk_scan, chunk_ids = scan.emit_segments(chain.from_iterable(chain.from_iterable(chunks.values())))
    rows = RowTable.in_file_order(chunk_scan, chunk_ids)
    segment_ids = np.array(list(chunks))
    shapes = np.array([(len(channels), len(channels[0])) for channels in chunks.values()])
    owners, chunk_rows = np.repeat(np.arange(len(chunks)), shapes.prod(1)), rows.find_rows(chunk_ids)
    job.fit_workers(lambda: estimate_diarization_memory(diarizer, len(rows)))

    def compute_tracks() -> DiarizedSegments:
        state = add_arrays(graph := Graph(job.store), NETWORK, diarizer.arrays)
        frames = extract_rows(
            job,
            graph,
            rows,
            diarizer.extractor,
            state,
            lambda: diarizer.networks,
            pack_seconds=math.sqrt(PACK_SCALE_SECONDS * max(rows.seconds.sum(), 1)),
            max_local_seconds=MAX_LOCAL_SECONDS,
        )
        is_bad = np.isin(chunk_ids, list(frames.errors))
        errors = {
            int(segment_ids[owner]): frames.errors[chunk_id]
            for owner, chunk_id in zip(owners[is_bad].tolist(), chunk_ids[is_bad].tolist(), strict=True)
        }
        good = np.flatnonzero(~np.isin(segment_ids, list(errors)))
        seconds = np.bincount(owners, rows.seconds[chunk_rows])[good]
        groups = [good[indices] for indices in grouped((seconds.cumsum() // GROUP_SECONDS).astype(int))]
        refs = [
            graph.add_task(
                turns.STAGE,
                turns.compute_tracks,
                frames.table.select(chunk_rows[np.isin(owners, group)]),
                shapes[group],
                limits,
            )
            for group in groups
        ]
        job.store_entries(graph, refs, len(refs) <= MAX_LOCAL_GROUPS)
        loaded = chain.from_iterable(map(turns.load_tracks, refs))
        results = dict(zip(segment_ids[good].tolist(), loaded, strict=True))
        return DiarizedSegments(
            {key: tracks for key, (tracks, _) in results.items()},
            errors,
            {key: overlaps for key, (_, overlaps) in results.items() if len(overlaps)},
        )

    return job.retry_damaged(compute_tracks)
