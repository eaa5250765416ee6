"""Running a `SpeakerSplitter` on a table of segments, on the workers and through the cache."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from rkhs_dask import quality
from rkhs_dask.diarization.tracks import Track
from rkhs_dask.engine.tasks import Graph
from rkhs_dask.errors import BadRecording
from rkhs_dask.extractors.base import Extractor, Speech
from rkhs_dask.inference.model_format import open_recognizer
from rkhs_dask.inference.model_snapshot import ModelSnapshot, create_snapshot
from rkhs_dask.inference.recognizer import Recognizer
from rkhs_dask.inference.speaker_splitter import MIN_SPLIT_SECONDS, SpeakerSplitter
from rkhs_dask.pipeline.decoding import extract_rows
from rkhs_dask.pipeline.diarize import DiarizedSegments, move_tracks
from rkhs_dask.pipeline.job import Job
from rkhs_dask.pipeline.memory import estimate_embedding_memory
from rkhs_dask.pipeline.rows import RowTable
from rkhs_dask.pipeline.scan import Scan
from rkhs_dask.pipeline.stages.network import FITTED, add_arrays
from rkhs_dask.settings import Arrays
from rkhs_dask.storage.permissions import Access

MAX_LOCAL_SECONDS, PACK_SECONDS = 1800.0, 600.0
"""The uncached audio that is split in this process, and the audio of one task."""
MODEL_COPIES = 6
"""A loaded model takes about so many times the size of its arrays, of which most are widened from int8."""


class TrackExtractor(Extractor):
    """Each frame is an interval: its track's number, 0 for a turn or 1 for the sample, its start and its end.

    The first frame is zeros, so that a recording of one speaker has a frame too. Raise `version` when the
    results of `SpeakerSplitter` change.
    """

    costly: ClassVar[bool] = True

    @property
    def width(self) -> int:
        return 4

    @property
    def frame_rate(self) -> float:
        return 1.0

    def prepare(self, state: Arrays) -> SpeakerSplitter | None:
        snapshot = ModelSnapshot(state)
        return open_recognizer(snapshot, snapshot.modules).splitter

    @classmethod
    def extract(
        cls,
        extractors: Sequence[Self],
        blocks: Iterable[np.ndarray],
        channel: int = 0,
        prepared: Sequence[Any] = (),
    ) -> list[Speech | BadRecording]:
        (splitter,) = prepared
        rows = [
            (track.number, kind, *interval)
            for track in splitter.split_blocks(blocks)
            for kind, intervals in enumerate([track.segments, track.sample_intervals])
            for interval in intervals
        ]
        return [Speech(np.array([(0, 0, 0, 0), *rows], np.float32), quality.of_length(0))]


def split_segments(
    job: Job, scan: Scan, whole: DiarizedSegments, recognizer: Recognizer, model_access: Access
) -> DiarizedSegments:
    """Return `whole`, in which each segment has one track, with the speakers of those that have several.

    Only transient errors are added. Embedding reports the others, and separates the sides of a call. The
    model's arrays are stored within `model_access`.
    """
    if not (splitter := recognizer.splitter):
        return whole
    segment_ids = np.array(list(whole.tracks), int)
    segment_ids = segment_ids[scan.metadata.seconds[segment_ids] >= MIN_SPLIT_SECONDS]
    if not len(segment_ids):
        return whole
    rows, snapshot = RowTable.in_file_order(scan, segment_ids), create_snapshot(splitter.file)
    worker_bytes, driver_bytes = estimate_embedding_memory(recognizer, rows.seconds)
    model_bytes = MODEL_COPIES * sum(array.nbytes for array in snapshot.values())
    job.fit_workers(lambda: (worker_bytes + model_bytes, driver_bytes + model_bytes))

    def compute_tracks() -> DiarizedSegments:
        state = add_arrays(graph := Graph(job.store), FITTED, snapshot, model_access)
        extractor = TrackExtractor(sample_rate=splitter.front_end.sample_rate)
        frames = extract_rows(
            job,
            graph,
            rows,
            extractor,
            state,
            lambda: splitter,
            pack_seconds=PACK_SECONDS,
            max_local_seconds=MAX_LOCAL_SECONDS,
        )
        split_rows = np.flatnonzero(frames.counts > 1)
        intervals = frames.table.select(split_rows).iter_frames() if len(split_rows) else ()
        tracks = {
            segment_id: move_tracks(_decode_tracks(np.asarray(table)), scan.table.sources[segment_id])
            for segment_id, table in zip(rows.segment_ids[split_rows].tolist(), intervals, strict=True)
        }
        errors = {segment_id: error for segment_id, error in frames.errors.items() if error.transient}
        return DiarizedSegments(whole.tracks | tracks, whole.errors | errors, {})

    return job.retry_damaged(compute_tracks)


def _decode_tracks(frames: np.ndarray) -> list[Track]:
    """Return the tracks in the `frames` of a `TrackExtractor`."""
    numbers, is_sample, intervals = frames[:, 0], frames[:, 1] == 1, frames[:, 2:].astype(float).round(3)
    return [
        Track(intervals[is_own & ~is_sample], intervals[is_own & is_sample], number=number)
        for number in range(1, int(numbers.max()) + 1)
        for is_own in [numbers == number]
    ]
