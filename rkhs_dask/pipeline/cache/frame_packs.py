"""The worker's side of the stage `frames`: decoding rows once, and packing each extractor's output."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from rkhs_dask import quality
from rkhs_dask.corpus.embeddings import read_embeddings
from rkhs_dask.corpus.records import Copy, Source
from rkhs_dask.engine.worker_state import Lazy
from rkhs_dask.errors import BadRecording
from rkhs_dask.extractors.base import Extractor, Speech
from rkhs_dask.extractors.precomputed import Precomputed
from rkhs_dask.inference.extraction import extract_source, extract_sources
from rkhs_dask.pipeline.cache.packs import describe_pack
from rkhs_dask.pipeline.rows import InputBatch
from rkhs_dask.precision import ByteFrames, StoredFrames
from rkhs_dask.storage.inline import encode_array
from rkhs_dask.storage.store import Entry

LOCATION_MARKER = "\0"
"""Stands for the file's location in a stored error, since the same content may have several."""


def extract_packs(
    inputs: InputBatch, keys: np.ndarray, extractors: Mapping[Extractor, Lazy[Any] | None]
) -> list[Entry]:
    """Return a pack of the rows `inputs`, whose content keys are `keys`, for each of `extractors`.

    `extractors` gives each one's prepared state, if it has any.
    """
    first = next(iter(extractors))
    if len(extractors) == 1 and isinstance(first, Precomputed) and inputs.copies is None:
        return [_pack_matrices(inputs, keys, first)]
    prepared = {extractor: state.get() for extractor, state in extractors.items() if state}
    sources = inputs.to_sources()
    results = extract_sources(sources, list(extractors), [None] * len(sources), prepared)
    return [_pack_results(sources, keys, results.pop(0)) for _ in extractors]


def _pack_matrices(inputs: InputBatch, keys: np.ndarray, extractor: Precomputed) -> Entry:
    """Embeddings are read a file at a time. Only other matrices are handled one by one."""
    quality_row, results = extractor.speech(np.zeros((1, 0))).quality, dict[int, Speech]()
    for indices, vectors in read_embeddings(inputs.batch):
        if extractor.fault(vectors[:1].shape):
            continue
        if len(indices) == len(keys):
            digests = np.fromiter(map(xxh3_64_intdigest, vectors), np.uint64, len(keys))
            quality_rows = np.broadcast_to(quality_row, (len(keys), quality.WIDTH))
            return Entry({"frames": vectors}, _describe_rows(keys, np.ones(len(keys)), digests, quality_rows))
        results |= {
            index: Speech(row, quality_row)
            for index, row in zip(indices.tolist(), vectors[:, None], strict=True)
        }
    sources = inputs.to_sources()
    return _pack_results(
        sources,
        keys,
        [
            results.get(index) or extract_source(source, [extractor])[extractor]
            for index, source in enumerate(sources)
        ],
    )


def _pack_results(
    sources: Sequence[Source | Copy], keys: np.ndarray, results: list[Speech | BadRecording]
) -> Entry:
    errors = {
        offset: result if isinstance(result, BadRecording) else BadRecording("the extractor gives no frames")
        for offset, result in enumerate(results)
        if isinstance(result, BadRecording) or not len(result.frames)
    }
    no_speech = Speech(np.zeros((0, 1), np.float32), quality.of_length(0))
    speech = [no_speech if isinstance(result, BadRecording) else result for result in results]
    attributes = _describe_rows(
        keys,
        np.array([len(row.frames) for row in speech]),
        np.array([_hash_frames(row.frames) for row in speech], np.uint64),
        np.array([row.quality for row in speech]),
        np.array([0 if row.spans is None else len(row.spans) for row in speech]),
    )
    attributes |= describe_pack(keys, [offset for offset, error in errors.items() if error.transient])
    attributes["errors"] = {
        offset: str(error).replace(_get_location(sources[offset]), LOCATION_MARKER)
        for offset, error in errors.items()
    }
    frames = [row.frames for row in speech if len(row.frames)] or [no_speech.frames]
    stored = [values.codes if isinstance(values, ByteFrames) else values for values in frames]
    arrays = {"frames": np.concatenate(stored) if stored[1:] else stored[0]}
    if ranges := [values.ranges for values in frames if isinstance(values, ByteFrames)]:
        arrays["ranges"] = np.array(ranges)
    if spans := [row.spans for row in speech if row.spans is not None]:
        arrays["spans"] = np.concatenate(spans)
    return Entry(arrays, attributes)


def _describe_rows(
    keys: np.ndarray,
    counts: np.ndarray,
    digests: np.ndarray,
    quality_rows: np.ndarray,
    span_counts: np.ndarray | None = None,
) -> dict[str, Any]:
    return describe_pack(keys) | {
        "counts": encode_array(counts.astype(np.int32)),
        "digests": encode_array(digests),
        "quality": encode_array(quality_rows.astype(np.float32, copy=False)),
        "span_counts": encode_array(
            np.zeros(len(keys), np.int32) if span_counts is None else span_counts.astype(np.int32)
        ),
        "errors": {},
    }


def _get_location(source: Source | Copy) -> str:
    return (source.sources[0] if isinstance(source, Copy) else source).location


def _hash_frames(frames: StoredFrames) -> int:
    if isinstance(frames, ByteFrames):
        return _hash_frames(frames.codes) ^ _hash_frames(frames.ranges)
    return xxh3_64_intdigest(np.ascontiguousarray(frames).data)
