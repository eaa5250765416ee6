"""Reading a recording and passing it to extractors: the one path that batch runs and model files share."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from rkhs_dask.corpus.audio.files import blaming
from rkhs_dask.corpus.audio.reader import stream
from rkhs_dask.corpus.precomputed import FRAME_RATE, as_matrix, read_matrix
from rkhs_dask.corpus.records import Copy, Source
from rkhs_dask.errors import BadRecording
from rkhs_dask.extractors.base import Extractor, Speech
from rkhs_dask.extractors.precomputed import Precomputed
from rkhs_dask.extractors.tap import TapExtractor, TappedBlocks
from rkhs_dask.inference.copy_reader import CopyReader, draw_excerpt

Outcomes = dict[Extractor, Speech | BadRecording]
Prepared = Mapping[Extractor, Any]
"""The result of `prepare`, for the extractors that have stored arrays."""
BlockReader = Callable[[int], Iterator[np.ndarray]]
"""A function from a sample rate to a recording's blocks of mono float32 samples."""


def extract_sources(
    sources: Sequence[Source | Copy],
    extractors: Sequence[Extractor],
    matrices: Sequence[Source | None],
    prepared: Prepared,
) -> list[list[Speech | BadRecording]]:
    """Return the results of `extract_source`, indexed by extractor and then by source.

    `matrices` has one item per source. Consecutive copies of a recording decode it only once.
    """
    copy_reader = CopyReader([source for source in sources if isinstance(source, Copy)])
    outcomes = [
        extract_source(source, extractors, matrix, prepared, copy_reader)
        for source, matrix in zip(sources, matrices, strict=True)
    ]
    return [[by_extractor[extractor] for by_extractor in outcomes] for extractor in extractors]


def extract_source(
    source: Source | Copy,
    extractors: Sequence[Extractor],
    matrix: Source | None = None,
    prepared: Prepared | None = None,
    copy_reader: CopyReader | None = None,
) -> Outcomes:
    """Return each extractor's speech in `source`, or its error.

    `Precomputed` extractors read `matrix`, or `source` if that is None.
    """
    if isinstance(source, Copy):
        read_blocks = partial((copy_reader or CopyReader([source])).read_blocks, source)
        name, channel = source.sources[0].location, source.channel
    else:
        read_blocks, name, channel = partial(stream, source), source.location, 0
    precomputed = {
        extractor: _extract_precomputed(matrix or source, extractor)
        for extractor in extractors
        if isinstance(extractor, Precomputed)
    }
    return extract_audio(read_blocks, name, extractors, channel, prepared) | precomputed


def extract_audio(
    read_blocks: BlockReader,
    name: str,
    extractors: Sequence[Extractor],
    channel: int = 0,
    prepared: Prepared | None = None,
) -> Outcomes:
    """Return the speech or the error of each of the `extractors` that reads audio. Errors start with `name`.

    Extractors with the same `pass_key` share a pass over the audio.
    Each `TapExtractor` shares the first pass at its sample rate. `channel` is passed to `extract`.
    """
    groups: dict[object, list[Extractor]] = defaultdict(list)
    taps: dict[int, list[TapExtractor]] = defaultdict(list)
    for extractor in extractors:
        if isinstance(extractor, TapExtractor):
            taps[extractor.sample_rate].append(extractor)
        elif extractor.reads_audio:
            groups[extractor.pass_key].append(extractor)
    outcomes: Outcomes = {}
    for group in groups.values():
        blocks = _read_lazily(read_blocks, sample_rate := group[0].sample_rate)
        if sharing := taps.pop(sample_rate, None):
            tapped = TappedBlocks(blocks, sharing)
            outcomes |= _extract_group(group, tapped, name, channel, prepared or {})
            outcomes.update(zip(sharing, tapped.finish(), strict=True))
        else:
            outcomes |= _extract_group(group, blocks, name, channel, prepared or {})
    for sample_rate, sharing in taps.items():
        tapped = TappedBlocks(_read_lazily(read_blocks, sample_rate), sharing)
        outcomes.update(zip(sharing, tapped.finish(), strict=True))
    return outcomes


def extract_array(array: np.ndarray, name: str, extractor: Precomputed) -> Speech:
    """Return `array`, which holds frames or an embedding, as speech. Raise if `extractor` rejects it."""
    with blaming(name):
        matrix = as_matrix(array)
    _check_shape(matrix, name, extractor)
    return extractor.speech(matrix)


def _read_lazily(read_blocks: BlockReader, sample_rate: int) -> Iterator[np.ndarray]:
    """Yield the blocks, so that an error on opening the audio is raised like one on decoding it."""
    yield from read_blocks(sample_rate)


def _extract_group(
    group: Sequence[Extractor], blocks: Iterator[np.ndarray], name: str, channel: int, prepared: Prepared
) -> Outcomes:
    try:
        results = group[-1].extract(group, blocks, channel, [prepared.get(extractor) for extractor in group])
    except BadRecording as error:
        return dict.fromkeys(group, error)
    return {
        extractor: type(result)(f"{name}: {result}") if isinstance(result, BadRecording) else result
        for extractor, result in zip(group, results, strict=True)
    }


def _extract_precomputed(source: Source | Copy, extractor: Precomputed) -> Speech | BadRecording:
    try:
        if isinstance(source, Source):
            return extractor.speech(_read_checked_matrix(source, extractor))
        rng = np.random.default_rng(source.seed)
        matrices = (_read_checked_matrix(original, extractor) for original in source.sources)
        excerpts = [draw_excerpt(matrix, source.seconds or 0, FRAME_RATE, rng) for matrix in matrices]
        return extractor.speech(np.vstack(excerpts))
    except BadRecording as error:
        return error


def _read_checked_matrix(source: Source, extractor: Precomputed) -> np.ndarray:
    _check_shape(matrix := read_matrix(source), source.location, extractor)
    return matrix


def _check_shape(matrix: np.ndarray, name: str, extractor: Precomputed) -> None:
    if cause := extractor.fault(matrix.shape):
        raise BadRecording(f"{name}: {cause}")
