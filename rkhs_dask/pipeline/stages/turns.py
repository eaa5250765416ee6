"""The stage `turns`: clustering the cached subsegments of each recording into its speakers' tracks."""

from itertools import islice

import numpy as np

from rkhs_dask.diarization.extractor import concatenate_chunks
from rkhs_dask.diarization.speakers import CountLimits
from rkhs_dask.diarization.tracks import NO_INTERVALS, Track, find_overlaps, find_tracks
from rkhs_dask.engine.tasks import Ref, Stage
from rkhs_dask.pipeline.cache.selection import Selection
from rkhs_dask.settings import Arrays
from rkhs_dask.storage.store import Entry

STAGE = Stage("turns", 1, 2, runs="bag")


def compute_tracks(subsegments: Selection, shapes: np.ndarray, limits: CountLimits) -> Entry:
    """Return some recordings' tracks and overlaps. `shapes` (recordings, 2) counts channels and chunks.

    `subsegments` has a row for each chunk of each channel of each recording, in that order of nesting.
    """
    chunks, descriptions, intervals = map(np.asarray, subsegments.iter_frames()), [], [NO_INTERVALS]
    overlaps = []
    for index, (channel_count, chunk_count) in enumerate(shapes.tolist()):
        channels = [concatenate_chunks(list(islice(chunks, chunk_count))) for _ in range(channel_count)]
        overlaps.append(find_overlaps(channels, tracks := find_tracks(channels, limits)))
        for turns, sample, channel, _ in tracks:
            descriptions.append((index, -1 if channel is None else channel, len(turns), len(sample)))
            intervals += [turns, sample]
    arrays: Arrays = {
        "tracks": np.array(descriptions, np.int32).reshape(-1, 4),
        "intervals": np.concatenate(intervals),
        "overlaps": np.concatenate(overlaps),
        "overlap_counts": np.array(list(map(len, overlaps)), np.int32),
    }
    return Entry(arrays, {"recording_count": len(shapes)})


def load_tracks(ref: Ref) -> list[tuple[list[Track], np.ndarray]]:
    """Return the tracks and the overlaps of each recording of an entry from `compute_tracks`."""
    entry, start = ref.load(), 0
    intervals = entry.arrays["intervals"]
    tracks: list[list[Track]] = [[] for _ in range(entry.attributes["recording_count"])]
    for index, channel, turn_count, sample_count in entry.arrays["tracks"].tolist():
        middle, stop = start + turn_count, start + turn_count + sample_count
        tracks[index].append(
            Track(
                intervals[start:middle],
                intervals[middle:stop],
                None if channel < 0 else channel,
                len(tracks[index]) + 1,
            )
        )
        start = stop
    overlaps = np.split(entry.arrays["overlaps"], entry.arrays["overlap_counts"].cumsum()[:-1])
    return list(zip(tracks, overlaps, strict=True))
