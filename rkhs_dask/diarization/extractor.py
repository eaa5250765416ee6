"""The extractor whose frames are a recording's subsegments, each with a speaker embedding."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import soxr

from rkhs_dask import quality
from rkhs_dask.calibration.builtin import load_parameters
from rkhs_dask.diarization.subsegments import (
    CONFIDENCE,
    EMBEDDING,
    END,
    START,
    compute_embedded_seconds,
    find_subsegments,
)
from rkhs_dask.errors import BadRecording
from rkhs_dask.extractors.base import Extractor, Speech
from rkhs_dask.extractors.campplus import detect_non_speech
from rkhs_dask.extractors.fbank import NetworkInput
from rkhs_dask.extractors.network import LoadedNetwork, load_network, run_network
from rkhs_dask.extractors.windows import split_into_chunks
from rkhs_dask.networks.segmentation import SAMPLE_RATE, SegmentationRuntime
from rkhs_dask.settings import Arrays
from rkhs_dask.vector_math import unit_length

CHUNK_SECONDS = 120
"""A recording is analysed in independent chunks of this length. The last is up to twice as long."""
BATCH_SIZE = 4
MIN_INPUT_SECONDS = 0.5
"""Networks other than CAM++ may fail on less, so shorter subsegments are repeated for them."""


class DiarizationNetworks(NamedTuple):
    """What `SubsegmentExtractor.prepare` returns."""

    speaker: LoadedNetwork
    segmentation: SegmentationRuntime


class SubsegmentExtractor(NetworkInput, Extractor):
    """Each frame is a row of `subsegments`. A recording without speech gives one row of zeros."""

    costly: ClassVar[bool] = True
    input_size: int = 1
    """The length of an embedding."""

    @property
    def width(self) -> int:
        return EMBEDDING.start + self.input_size

    @property
    def frame_rate(self) -> float:
        return 1.0

    def prepare(self, state: Arrays) -> DiarizationNetworks:
        return DiarizationNetworks(
            load_network(self, state), SegmentationRuntime(state["segmentation"].tobytes())
        )

    @classmethod
    def extract(
        cls,
        extractors: Sequence[Self],
        blocks: Iterable[np.ndarray],
        channel: int = 0,
        prepared: Sequence[Any] = (),
    ) -> list[Speech | BadRecording]:
        (extractor,), (networks,) = extractors, prepared
        return [Speech(extractor.analyse_blocks(blocks, networks), quality.of_length(0))]

    def analyse_blocks(
        self,
        blocks: Iterable[np.ndarray],
        networks: DiarizationNetworks,
        map_chunks: Callable[..., Iterator[np.ndarray]] = map,
    ) -> np.ndarray:
        """Return the subsegments of `blocks` of samples. `map_chunks` may be the `map` of an executor."""
        chunks = split_into_chunks(blocks, CHUNK_SECONDS * self.sample_rate)
        return concatenate_chunks(list(map_chunks(partial(self._analyse_chunk, networks), chunks)))

    def _analyse_chunk(self, networks: DiarizationNetworks, samples: np.ndarray) -> np.ndarray:
        rate, (runtime, is_campplus) = self.sample_rate, networks.speaker
        rows = find_subsegments(
            samples if rate == SAMPLE_RATE else soxr.resample(samples, rate, SAMPLE_RATE),
            networks.segmentation,
        )
        rows = np.pad(rows, [(0, not len(rows)), (0, self.input_size)])
        lengths = np.rint(compute_embedded_seconds(rows) * rate).astype(int)
        firsts = np.maximum(rows[:, [START, END]].mean(1) * rate - lengths / 2, 0).astype(int)
        excerpts = {
            index: samples[firsts[index] :][: lengths[index]]
            for index in np.flatnonzero((lengths > 0) & (firsts + lengths // 2 < len(samples))).tolist()
        }
        is_voice, min_length = (
            np.zeros(len(rows), bool),
            0 if is_campplus else round(MIN_INPUT_SECONDS * rate),
        )
        if indices := list(excerpts):
            inputs = [
                self.whole_input(excerpt if len(excerpt) >= min_length else np.resize(excerpt, min_length))
                for excerpt in excerpts.values()
            ]
            embeddings = run_network(partial(runtime.embed_windows, batch_size=BATCH_SIZE), inputs)
            embeddings = np.nan_to_num(embeddings, posinf=0, neginf=0)
            is_voice[indices] = ~detect_non_speech(embeddings) if is_campplus else embeddings.any(1)
            compensated = embeddings @ load_parameters()["projection"] if is_campplus else embeddings
            rows[indices, EMBEDDING] = unit_length(compensated)
        rows[:, CONFIDENCE] = np.maximum(rows[:, CONFIDENCE], 1e-3) * is_voice
        return rows


def concatenate_chunks(chunks: Sequence[np.ndarray]) -> np.ndarray:
    """Return the subsegments of consecutive `chunks`, with times from the start of the first."""
    rows = np.concatenate(chunks)
    rows[:, [START, END]] += (
        np.repeat(np.arange(len(chunks)), list(map(len, chunks)))[:, None] * CHUNK_SECONDS
    )
    return rows
