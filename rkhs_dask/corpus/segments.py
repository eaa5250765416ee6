"""The distinct audio of a job, as two tables: the recordings, which are files, and segments of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from rkhs_dask.corpus.source_columns import FIRST_PRECOMPUTED_KIND, SourceBatch
from rkhs_dask.corpus.tables import SOURCE_SCHEMA, Manifest


def number_rows(table: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct rows of `table` in order of appearance.

    Return the index of each distinct row's first occurrence, and the (rows,) number of each row.
    """
    first = table.with_row_index().select(pl.col("index").min().over(table.columns)).to_series().to_numpy()
    is_first = first == np.arange(len(table))
    return np.flatnonzero(is_first), (np.cumsum(is_first, dtype=np.int32) - 1)[first]


@dataclass(frozen=True)
class SegmentTable:
    """A row's index is its id. `recordings` has the columns `location` and `kind`.

    `segments` has `recording_id`, the other columns of SOURCE_SCHEMA, and `matrix_id`: the segment that holds
    its precomputed matrix, or else its own id.
    """

    recordings: pl.DataFrame
    segments: pl.DataFrame

    @classmethod
    def from_manifests(cls, manifests: Sequence[Manifest]) -> tuple[SegmentTable, list[np.ndarray]]:
        """Return the distinct sources of `manifests`, and for each manifest the (entries,) segment ids."""
        tables = [manifest.table.select(*SOURCE_SCHEMA) for manifest in manifests]
        matrices = {
            index: manifest.matrices
            for index, manifest in enumerate(manifests)
            if manifest.matrices is not None
        }
        tables += matrices.values()
        table, segment_ids = cls.from_sources(pl.concat(tables))
        ids = np.split(segment_ids, np.cumsum([len(part) for part in tables])[:-1])
        matrix_ids = np.arange(len(table), dtype=np.int32)
        for index, matrix_segment_ids in zip(matrices, ids[len(manifests) :], strict=True):
            matrix_ids[ids[index]] = matrix_segment_ids
        return cls(table.recordings, table.segments.with_columns(matrix_id=matrix_ids)), ids[: len(manifests)]

    @classmethod
    def from_sources(cls, sources: pl.DataFrame) -> tuple[SegmentTable, np.ndarray]:
        """Return the distinct rows of `sources`, which has SOURCE_SCHEMA, and the segment id of each row."""
        first_rows, segment_ids = number_rows(sources)
        segments = sources[first_rows] if len(first_rows) < len(sources) else sources
        first_segments, recording_ids = number_rows(segments.select("location", "kind"))
        recordings = segments.select("location", "kind")[first_segments].cast({"location": pl.String})
        segments = segments.drop("location", "kind").with_columns(
            recording_id=recording_ids, matrix_id=pl.int_range(pl.len(), dtype=pl.Int32)
        )
        return cls(recordings, segments), segment_ids

    def __len__(self) -> int:
        return len(self.segments)

    @cached_property
    def sources(self) -> SourceBatch:
        """All segments by id. Its `location_indices` are the recording ids."""
        segments, recording_ids = self.segments, self.segments["recording_id"].to_numpy()
        first_options, option_indices = number_rows(segments.select("options"))
        return SourceBatch(
            self.recordings["location"].to_list(),
            recording_ids,
            self.recordings["kind"].to_physical().to_numpy().astype(np.uint8)[recording_ids],
            segments["channel"].fill_null(-1).to_numpy(),
            segments["start"].to_numpy(),
            segments["end"].to_numpy(),
            segments["offset"].to_numpy(),
            segments["options"][first_options].to_list(),
            option_indices,
        )

    @property
    def matrix_ids(self) -> np.ndarray:
        """The column `matrix_id`."""
        return self.segments["matrix_id"].to_numpy()

    @property
    def is_precomputed(self) -> np.ndarray:
        """For each segment, whether it is a matrix or an embedding, and not audio."""
        return self.sources.kinds >= FIRST_PRECOMPUTED_KIND
