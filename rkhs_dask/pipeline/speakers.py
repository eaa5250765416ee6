"""Embedding each speaker of a table of segments, by emitting a segment for each."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from rkhs_dask.archive.embedded import Observations
from rkhs_dask.corpus.records import Source
from rkhs_dask.diarization.speakers import MIN_SPLIT_SECONDS, CountLimits
from rkhs_dask.diarization.tracks import WHOLE_TRACK, Track, list_sides
from rkhs_dask.errors import BadRecording
from rkhs_dask.inference.diarizer import Diarizer
from rkhs_dask.inference.embeddings import EmbeddingBatch
from rkhs_dask.inference.recognizer import Recognizer
from rkhs_dask.pipeline.diarize import DiarizedSegments, diarize_segments
from rkhs_dask.pipeline.embed import embed_segments
from rkhs_dask.pipeline.job import Job
from rkhs_dask.pipeline.scan import Scan
from rkhs_dask.storage.permissions import Access

MIXED = -1


class EmbeddedTracks(NamedTuple):
    """What `embed_tracks` returns. All but `errors` have a row for each embedded speaker."""

    owners: np.ndarray
    """The ascending indices in `segment_ids` of the speakers' segments."""
    tracks: list[Track]
    batch: EmbeddingBatch
    observations: Observations
    errors: dict[int, BadRecording]
    """By segment id, for the segments without any row."""


def find_speakers(
    job: Job, scan: Scan, segment_ids: np.ndarray, diarizer: Diarizer | None
) -> DiarizedSegments:
    """Return `diarize_segments`, with one turn throughout for the segments that it cannot split."""
    metadata, is_audio = scan.metadata, ~scan.table.is_precomputed[segment_ids]
    can_split = (metadata.seconds[segment_ids] >= MIN_SPLIT_SECONDS) & is_audio & bool(diarizer)
    whole_ids = segment_ids[~can_split & (scan.table.sources.kinds[segment_ids] == 0)]
    starts = scan.table.sources.starts[whole_ids]
    spans = np.column_stack([starts, starts + metadata.seconds[whole_ids]])[:, None]
    whole = {segment_id: [Track(span)] for segment_id, span in zip(whole_ids.tolist(), spans, strict=True)}
    if not (diarizer and can_split.any()):
        return DiarizedSegments(whole, {}, {})
    diarized = diarize_segments(job, scan, segment_ids[can_split], diarizer, CountLimits())
    return diarized._replace(tracks=whole | diarized.tracks)


def get_track_source(source: Source, track: Track) -> Source:
    """Return the part of `source` from which the speaker `track` is embedded."""
    if track.channel == MIXED:
        return source._replace(mix=True)
    source = source if track.channel is None else source._replace(channel=track.channel)
    return (
        source.with_intervals(track.sample_intervals)._replace(open_end=False)
        if len(track.sample)
        else source
    )


def embed_tracks(
    job: Job,
    scan: Scan,
    segment_ids: np.ndarray,
    recognizer: Recognizer,
    diarized: DiarizedSegments,
    model_access: Access,
    with_observations: bool = False,
) -> EmbeddedTracks:
    """Embed each of the tracks `diarized`, and the other segments of `segment_ids` whole.

    A call that was not diarized gives a row for each channel, or `with_observations` one for their mean,
    whose track has the `channel` MIXED.
    """
    embed = partial(embed_segments, job, recognizer=recognizer, model_access=model_access)
    split = {key: tracks for key, tracks in diarized.tracks.items() if tracks and len(tracks[0].sample)}
    is_whole = ~np.isin(segment_ids, [*split, *diarized.errors])
    owners, tracks, parts, errors = [], [], [], dict(diarized.errors)
    if is_whole.any() or not split:
        parts.append(
            whole := embed(scan, segment_ids[is_whole], observe="return" if with_observations else "store")
        )
        owners.append(np.flatnonzero(is_whole & ~np.isin(segment_ids, list(whole.errors))))
        tracks = _list_whole_tracks(diarized.tracks, whole.segment_ids)
        calls = scan.find_calls(whole.errors)
        errors |= {key: error for key, error in whole.errors.items() if key not in calls}
        for key, count in calls.items():
            (track,) = _list_whole_tracks(diarized.tracks, np.array([key]))
            split[key] = [track._replace(channel=MIXED)] if with_observations else list_sides(track, count)
    if not split:
        return EmbeddedTracks(owners[0], tracks, parts[0].batch, parts[0].observations, errors)

    indices = np.flatnonzero(np.isin(segment_ids, list(split))).tolist()
    items = [
        (index, int(segment_ids[index]), track) for index in indices for track in split[segment_ids[index]]
    ]
    sources = (get_track_source(scan.table.sources[key], track) for _, key, track in items)
    track_scan, track_ids = scan.emit_segments(sources)
    parts.append(emitted := embed(track_scan, track_ids, observe="return" if with_observations else "never"))
    failures = [emitted.errors.get(track_id) for track_id in track_ids.tolist()]
    embedded = [item for item, error in zip(items, failures, strict=True) if not error]
    embedded_keys = {key for _, key, _ in embedded}
    for (_, key, _), error in zip(items, failures, strict=True):
        if error and (error.transient or key not in embedded_keys):
            errors.setdefault(key, error)
    all_owners = np.concatenate([*owners, np.array([index for index, *_ in embedded], int)])
    tracks += [track for *_, track in embedded]
    order = np.argsort(all_owners, kind="stable")
    order = order[~np.isin(segment_ids[all_owners[order]], list(errors))]
    observed = {
        kind: [row for part in parts for row in part.observations[kind]] for kind in emitted.observations
    }
    return EmbeddedTracks(
        all_owners[order],
        [tracks[row] for row in order.tolist()],
        EmbeddingBatch.concatenate([part.batch for part in parts]).select(order),
        {kind: [frames[row] for row in order.tolist()] for kind, frames in observed.items()},
        errors,
    )


def _list_whole_tracks(tracks: Mapping[int, Sequence[Track]], segment_ids: np.ndarray) -> list[Track]:
    if not tracks:
        return [WHOLE_TRACK] * len(segment_ids)
    return [(tracks.get(key) or [WHOLE_TRACK])[0] for key in segment_ids.tolist()]
