"""Screening a recording for a second speaker, from the activations that its embedding needs anyway.

It finds the part that differs most from the rest, and the passage that is most like overlapped speech. That
costs a few percent of the embedding, where diarization costs twice as much as the embedding.
"""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from rkhs_dask import quality
from rkhs_dask.calibration.builtin import load_parameters
from rkhs_dask.diarization.clusters import compute_reliability
from rkhs_dask.errors import BadRecording
from rkhs_dask.extractors.base import Speech
from rkhs_dask.extractors.network import LoadedNetwork, Network
from rkhs_dask.networks.interface import EARLY_FRAMES, HEAD_BIAS, HEAD_WEIGHTS, LAST_FRAMES
from rkhs_dask.networks.runtime import Runtime
from rkhs_dask.vector_math import unit_length

EMBEDDING_SIZE = 192
RECORD = np.dtype(
    [
        ("similarity", "<f4"),  # the cosine of the two sides, corrected for their lengths; or NO_PART
        ("seconds", "<f4", 2),  # the embedded audio of each side. The first, the part, is the shorter
        ("passage", "<f4", 2),  # the times of the part's longest run; estimates where pauses were dropped
        ("overlap", "<f4"),  # the highest log odds of overlapped speech in any passage
        ("coverage", "<f4"),  # the share of the speech that was embedded, which `max_speech` limits
        ("sides", "i1", (2, EMBEDDING_SIZE)),  # the embeddings of the sides, at any scale
    ]
)
NO_PART = 2.0
"""The similarity of a recording that is too short to split."""

FRAME_SECONDS, CHUNK_FRAMES = 0.02, 25
MIN_PART_CHUNKS, MIN_SCATTERED_CHUNKS, OVERLAP_CHUNKS = 2, 4, 3
INNER_PART_PENALTY, SCATTERED_PART_PENALTY = 0.15, 0.05
"""These are added to the similarity of the parts that have more chances to differ than a start or an end."""
MAX_SPEECH = 60.0
"""The number of parts grows with the square of the embedded speech, so `max_speech` may not exceed this."""
PARAMETERS_PATH = Path(__file__).with_suffix(".npz")
"""`benchmarks/archive/fit_overlap.py` writes it."""


class Activations(NamedTuple):
    """What the network gives for one window besides its embedding, as (channels, frames) arrays."""

    early_frames: np.ndarray
    last_frames: np.ndarray


class SpeakerScreen(Network):
    """Its one frame is the bytes of a RECORD. It shares the pass of the `Network` with its settings."""

    version = 1

    @property
    def width(self) -> int:
        return RECORD.itemsize

    @property
    def pass_key(self) -> object:
        return self.only(Network)

    def is_supported(self, loaded: LoadedNetwork) -> bool:
        """Return whether the screen works with these settings and the network `loaded`."""
        return (
            0 < self.max_speech <= MAX_SPEECH
            and loaded.is_campplus
            and loaded.runtime.interface.has_activations
        )

    @classmethod
    def extract(
        cls,
        extractors: Sequence[Self],
        blocks: Iterable[np.ndarray],
        channel: int = 0,
        prepared: Sequence[Any] = (),
    ) -> list[Speech | BadRecording]:
        """`extractors` may start with the screen's `Network`, which gets its usual result."""
        screen, loaded, chunks = extractors[-1], prepared[-1], list[tuple[np.ndarray, np.ndarray]]()

        def embed_inputs(inputs: Sequence[np.ndarray]) -> np.ndarray:
            embeddings, activations = zip(
                *(run_window(loaded.runtime, values) for values in inputs), strict=True
            )
            chunks.extend(_pool_chunks(loaded.runtime, window) for window in activations)
            return np.array(embeddings)

        result = screen.embed_speech(blocks, channel, loaded, embed_inputs)
        if isinstance(result, BadRecording):
            return [result] * len(extractors)
        speech, is_speech, coverage = result
        assert speech.spans is not None
        record = _screen_chunks([chunks[index] for index in np.flatnonzero(is_speech)], speech.spans)
        record["coverage"] = coverage
        screened = Speech(record[None].view(np.int8)[None], quality.of_length(0))
        return [*[speech] * (len(extractors) - 1), screened]


def decode_screens(frames: Sequence[np.ndarray]) -> np.ndarray:
    """Return the (recordings,) RECORDs in the `frames` of a `SpeakerScreen`."""
    return np.concatenate(frames).view(RECORD)[:, 0]


def run_window(runtime: Runtime, values: np.ndarray) -> tuple[np.ndarray, Activations]:
    """Return the embedding and the activations of one window, whose network input is `values`."""
    embedding, early, last = runtime.compute_outputs(
        values[None], [runtime.interface.output, EARLY_FRAMES, LAST_FRAMES]
    )
    return embedding.ravel(), Activations(early[0], last[0])


def compute_overlap_features(early_frames: np.ndarray) -> np.ndarray:
    """Return the means and deviations of (channels, frames) `early_frames` in each run of OVERLAP_CHUNKS."""
    return _compute_statistics(early_frames, OVERLAP_CHUNKS)


@lru_cache(maxsize=1024)
def _create_shares(frame_count: int, chunks_per_run: int) -> np.ndarray:
    """Return the (runs, frames) weights that average each run of consecutive chunks of about CHUNK_FRAMES."""
    chunk_count, indices = max(round(frame_count / CHUNK_FRAMES), 1), np.arange(frame_count)
    bounds, width = (
        np.arange(chunk_count + 1)[:, None] * frame_count // chunk_count,
        min(chunks_per_run, chunk_count),
    )
    starts, stops = bounds[:-width], bounds[width:]
    return (((indices >= starts) & (indices < stops)) / (stops - starts)).astype(np.float32)


def _compute_statistics(frames: np.ndarray, chunks_per_run: int) -> np.ndarray:
    """Return the (runs, 2 * channels) means and deviations of (channels, frames) `frames`."""
    shares = _create_shares(frames.shape[1], chunks_per_run)
    means = shares @ frames.T
    return np.concatenate([means, np.sqrt(np.maximum(shares @ np.square(frames).T - means * means, 0))], 1)


def _pool_chunks(runtime: Runtime, activations: Activations) -> tuple[np.ndarray, np.ndarray]:
    """Return a window's (chunks, size) embeddings, with their seconds as lengths, and its odds of overlap."""
    (weights, bias), overlap_weights = _load_head(runtime), _load_overlap_weights()
    units = unit_length(_compute_statistics(activations.last_frames, 1) @ weights + bias)
    odds = compute_overlap_features(activations.early_frames) @ overlap_weights[:-1] + overlap_weights[-1]
    return units * (
        FRAME_SECONDS / _create_shares(activations.last_frames.shape[1], 1).max(1, keepdims=True)
    ), odds


def _screen_chunks(windows: Sequence[tuple[np.ndarray, np.ndarray]], spans: np.ndarray) -> np.ndarray:
    """Return the RECORD for the results of `_pool_chunks`, whose windows have the times `spans`."""
    vectors = np.concatenate([chunks for chunks, _ in windows])
    record = np.zeros((), RECORD)
    record["similarity"], record["overlap"] = NO_PART, max(odds.max() for _, odds in windows)
    if len(vectors) < 2 * MIN_PART_CHUNKS:
        return record
    (masks, penalties), products = _list_parts(vectors), vectors @ vectors.T
    seconds = np.sqrt(products.diagonal())
    part_seconds, part_products = masks @ seconds, masks @ products
    part_energies, with_whole = np.vecdot(part_products, masks), part_products.sum(1)
    rest_energies = products.sum() - 2 * with_whole + part_energies
    reliabilities = compute_reliability(part_seconds) * compute_reliability(seconds.sum() - part_seconds)
    similarities = (with_whole - part_energies) / np.sqrt(part_energies * rest_energies * reliabilities)
    best = (similarities + penalties).argmin()
    mask = masks[best] if 2 * part_seconds[best] <= seconds.sum() else 1 - masks[best]
    sides = np.array([mask, 1 - mask])
    record["similarity"], record["seconds"] = similarities[best] + penalties[best], sides @ seconds
    record["sides"] = np.rint(127 * (sums := sides @ vectors) / abs(sums).max(1, keepdims=True))

    edges = np.flatnonzero(np.diff(mask, prepend=0, append=0))
    longest = 2 * (edges[1::2] - edges[::2]).argmax()
    bounds = np.cumsum([0, *(len(chunks) for chunks, _ in windows)])
    # A window's end comes just before the next one's start, which a pause may follow.
    positions = np.stack([bounds[:-1], bounds[1:] - 1e-6], 1).ravel()
    record["passage"] = np.interp(edges[longest : longest + 2] - [0, 1e-6], positions, spans[:, :2].ravel())
    return record


def _list_parts(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (parts, chunks) masks of the ways to split the chunks' `vectors`, and their penalties.

    A part is a run of chunks or, as where speakers alternate, one end of their principal direction.
    """
    count, (masks, penalties) = len(vectors), _list_runs(len(vectors))
    if count < 2 * MIN_SCATTERED_CHUNKS:
        return masks, penalties
    smoothed = unit_length((np.tri(count, k=1) - np.tri(count, k=-2)) @ vectors)
    smoothed -= smoothed.mean(0)
    ranks = np.linalg.eigh(smoothed @ smoothed.T)[1][:, -1].argsort().argsort()
    scattered = ranks < np.arange(MIN_SCATTERED_CHUNKS, count - MIN_SCATTERED_CHUNKS + 1)[:, None]
    return np.vstack([masks, scattered]), np.append(penalties, [SCATTERED_PART_PENALTY] * len(scattered))


@lru_cache(maxsize=64)
def _list_runs(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `_list_parts` for the runs of up to half of `count` chunks."""
    indices, (starts, stops) = np.arange(count), np.triu_indices(count + 1, MIN_PART_CHUNKS)
    is_shorter = 2 * (stops - starts) <= count
    starts, stops = starts[is_shorter, None], stops[is_shorter, None]
    masks = ((indices >= starts) & (indices < stops)).astype(np.float32)
    return masks, INNER_PART_PENALTY * ((starts > 0) & (stops < count)).ravel()


@lru_cache(maxsize=2)
def _load_head(runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights and the bias from statistics to an embedding without the channel's directions."""
    weights, bias = runtime.compute_outputs(np.zeros((1, 50, 80), np.float32), [HEAD_WEIGHTS, HEAD_BIAS])
    projection = load_parameters()["projection"].astype(np.float32)
    return weights @ projection, bias @ projection


@cache
def _load_overlap_weights() -> np.ndarray:
    with np.load(PARAMETERS_PATH) as file:
        return file["overlap_weights"]
