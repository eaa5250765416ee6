"""Checks that a worker on another machine sees the same store and audio as the driver."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np
import polars as pl

from rkhs_dask.corpus.audio.reader import probe
from rkhs_dask.corpus.records import Source
from rkhs_dask.corpus.segments import SegmentTable
from rkhs_dask.corpus.shards.locations import split_location
from rkhs_dask.errors import BadRecording, UserError
from rkhs_dask.storage.folder import Folder

MAX_DIRECTORIES = 32
"""Each worker opens one recording in each of up to so many directories."""
_TOKEN_DIRECTORY = "tokens"


@contextmanager
def create_store_check(store_directory: Folder) -> Iterator[partial[str | None]]:
    """Write a token in `store_directory`, and yield a check that a worker can read it and write beside it."""
    (store_directory / _TOKEN_DIRECTORY).write(token := f"run-{uuid.uuid4().hex}", b"")
    try:
        yield partial(_check_store, store_directory, token)
    finally:
        with suppress(UserError):
            store_directory.remove(_TOKEN_DIRECTORY)


def sample_sources(table: SegmentTable) -> list[Source]:
    """Return a segment from each of up to MAX_DIRECTORIES directories of `table`."""
    directories = table.recordings.with_row_index().filter(pl.col("kind") != "command")
    recording_ids = directories.filter(pl.col("location").str.replace("[^/]*$", "").is_last_distinct())[
        "index"
    ].to_numpy()
    sampled = recording_ids[:: len(recording_ids) // MAX_DIRECTORIES + 1]
    return [
        table.sources[int(np.argmax(table.sources.location_indices == recording_id))]
        for recording_id in sampled
    ]


def create_audio_check(sources: list[Source]) -> partial[str | None]:
    """Return a check that a worker finds the same lengths as this process, for the readable `sources`."""
    lengths = []
    for source in sources:
        with suppress(BadRecording):
            lengths.append((source, _measure_length(source)))
    return partial(_check_audio, lengths)


def _measure_length(source: Source) -> float:
    """Return the seconds of `source`. A member gives the bytes of its shard, whose index may cost a pass."""
    return member[0].size if (member := split_location(source.location)) else probe(source).seconds


def _check_store(store_directory: Folder, token: str) -> str | None:
    tokens = store_directory / _TOKEN_DIRECTORY
    try:
        if tokens.read(token) is None:
            return f"does not see the store {store_directory}; put `work` on a shared file system or on S3"
        tokens.write(f"worker-{uuid.uuid4().hex}", b"")
    except (UserError, OSError) as error:
        return f"cannot read and write the store {store_directory} ({error.__cause__ or error})"
    return None


def _check_audio(lengths: list[tuple[Source, float]]) -> str | None:
    for source, length in lengths:
        try:
            if _measure_length(source) != length:
                return f"sees other audio than this machine at {source.location}"
        except UserError as error:
            return f"does not see the audio ({error})"
    return None
