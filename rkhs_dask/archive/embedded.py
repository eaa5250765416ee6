"""The embeddings of an archive, on which searching, identification, grouping and auditing work."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rkhs_dask.diarization.tracks import Track, label_turns
from rkhs_dask.extractors.base import Extractor
from rkhs_dask.inference.embeddings import EmbeddingBatch
from rkhs_dask.inference.recognizer import Recognizer
from rkhs_dask.inference.track_batch import TrackBatch
from rkhs_dask.turns import SPEAKER_MARKER, Turn

type Observations = dict[type[Extractor], list[np.ndarray]]
"""Each row's frames from the extractors that observe the embedding's pass, such as `Fingerprint`."""


@dataclass(frozen=True)
class EmbeddedArchive:
    """The usable recordings `names` of an archive.

    `batch`, `recordings`, `tracks` and `observations` have a row for each speaker of each recording.
    """

    names: list[str]
    batch: EmbeddingBatch
    recordings: np.ndarray
    """The ascending indices in `names`."""
    tracks: list[Track]
    recognizer: Recognizer
    skipped: dict[str, str]
    """By name, why each other recording is unusable."""
    observations: Observations = field(default_factory=dict)

    @cached_property
    def speaker_counts(self) -> np.ndarray:
        """The (recordings,) number of rows of each."""
        return np.bincount(self.recordings, minlength=len(self.names))

    @cached_property
    def row_names(self) -> list[str]:
        """Each row's recording, followed by `#speaker=N` if that has several."""
        if len(self.names) == len(self.recordings):
            return self.names
        has_several = (self.speaker_counts > 1).tolist()
        return [
            self.names[index] + f"{SPEAKER_MARKER}{track.number}" * has_several[index]
            for index, track in zip(self.recordings.tolist(), self.tracks, strict=True)
        ]

    @property
    def turns(self) -> dict[str, list[Turn]]:
        """The turns of the recordings that have several speakers, by name."""
        indices = np.flatnonzero(self.speaker_counts > 1).tolist()
        return {self.names[index]: label_turns(self.get_speakers(index).tracks) for index in indices}

    def get_rows(self, recording: int) -> range:
        """Return the rows of the recording `names[recording]`."""
        return range(*np.searchsorted(self.recordings, [recording, recording + 1]).tolist())

    def get_speakers(self, recording: int) -> TrackBatch:
        """Return the speakers of the recording `names[recording]`."""
        rows = self.get_rows(recording)
        return TrackBatch(self.batch.select(rows), self.tracks[rows.start : rows.stop])
