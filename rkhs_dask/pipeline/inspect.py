"""The job under `audit` and `curate`: embedding and observing each recording, and diarizing some or all."""

from collections.abc import Mapping

import numpy as np

from rkhs_dask.archive.inspection import Inspection, Screening
from rkhs_dask.diarization.speakers import MIN_SPLIT_SECONDS, CountLimits
from rkhs_dask.pipeline.archive_job import ArchiveJob
from rkhs_dask.pipeline.diarize import DiarizedSegments, diarize_segments

MAX_SMALL_SECONDS, MAX_SPLIT_SHARE = 300.0, 0.1
"""All recordings are diarized if they have no more audio than the first, or if more than this share turns out
to have several speakers. The screen misses too many conversations for an archive of those."""


def inspect_archive(job: ArchiveJob, labels: Mapping[str, str], diarize_all: bool) -> Inspection:
    """Return the inspection of the archive of `job`, whose source gives it `labels` by name.

    Without `diarize_all`, only the recordings that the speaker screen leaves in doubt are diarized.
    """
    whole, segment_ids = job.observe()
    diarizer = job.recognizer.diarizer
    if not whole.names:
        return Inspection(whole, whole, labels)
    screening = Screening.from_archive(whole, labels)
    seconds, diarized = job.scan.metadata.seconds[segment_ids], DiarizedSegments({}, {}, {})
    is_call = np.array([track.channel is not None for track in whole.tracks])
    if screening and diarizer:
        is_doubtful = screening.is_doubtful | is_call
        if not diarize_all and seconds.sum() > MAX_SMALL_SECONDS:
            diarized = diarize_segments(job.job, job.scan, segment_ids[is_doubtful], diarizer, CountLimits())
            split_count = sum(len(tracks) > 1 for tracks in diarized.tracks.values())
            diarize_all = split_count + screening.has_change.sum() > MAX_SPLIT_SHARE * len(seconds)
        else:
            diarize_all = True
        if diarize_all:
            short_ids = segment_ids[screening.may_overlap & (seconds < MIN_SPLIT_SECONDS)]
            overlaps = diarize_segments(job.job, job.scan, short_ids, diarizer, CountLimits()).overlaps
            diarized = job.find_speakers()
            diarized.overlaps.update(overlaps)
    else:
        diarized = job.find_speakers()

    is_split = is_call.any() or diarized.errors or any(tracks[1:] for tracks in diarized.tracks.values())
    rows = np.flatnonzero(np.isin(segment_ids, list(diarized.overlaps))).tolist()
    overlaps_by_name = {whole.names[row]: diarized.overlaps[segment_ids[row]] for row in rows}
    return Inspection(whole, job.embed(diarized) if is_split else whole, labels, screening, overlaps_by_name)
