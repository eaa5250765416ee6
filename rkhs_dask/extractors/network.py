"""Embeddings from a pretrained ONNX network, one for each window of a recording's speech."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, StrictFloat

from rkhs_dask import quality
from rkhs_dask.augmentation.channel import augment_energies
from rkhs_dask.compiled.jit import start_numba
from rkhs_dask.errors import BadRecording
from rkhs_dask.extractors.base import Extractor, Speech
from rkhs_dask.extractors.campplus import detect_non_speech, is_campplus
from rkhs_dask.extractors.fbank import NetworkInput
from rkhs_dask.extractors.windows import Window, select_evenly, split_into_chunks
from rkhs_dask.networks.runtime import Runtime
from rkhs_dask.settings import Arrays
from rkhs_dask.vad.detection import NO_VOICE, SpeechActivity, detect_speech_activity

CHUNK_SECONDS = 120
"""Speech is detected in chunks of this length, or of twice `window_seconds` if that is more."""
PAUSE_THRESHOLD = 0.05
"""For `detect_speech`. It is low, because a network makes use of weak sounds too."""
KEPT_SECONDS = 4.0
"""Pauses are dropped only as far as this much audio is left. Short clips do better with theirs."""


class LoadedNetwork(NamedTuple):
    """What `Network.prepare` returns."""

    runtime: Runtime
    is_campplus: bool


class EmbeddedSpeech(NamedTuple):
    """What `Network.embed_speech` returns."""

    speech: Speech
    is_speech: np.ndarray
    """For each window that the network ran on, whether `speech` has it."""
    coverage: float
    """The share of all windows that the network ran on."""


type EmbedInputs = Callable[[Sequence[np.ndarray]], np.ndarray]
"""A function from the network's inputs to their (inputs, size) embeddings."""


def load_network(front_end: NetworkInput, state: Arrays) -> LoadedNetwork:
    """Load the graph of `state`, which takes the features of `front_end`."""
    with ThreadPoolExecutor(1) as pool:  # ONNX Runtime releases the GIL while it optimises the graph
        future = pool.submit(Runtime, state["graph"].tobytes())
        start_numba()
    runtime = future.result()
    return LoadedNetwork(runtime, is_campplus(front_end, runtime))


def run_network(embed_inputs: EmbedInputs, inputs: Sequence[np.ndarray]) -> np.ndarray:
    """Return `embed_inputs(inputs)`. Raise `BadRecording` if the network fails."""
    try:
        return embed_inputs(inputs)
    except Exception as error:  # ONNX Runtime's errors have no common base
        shapes = " or ".join(list(dict.fromkeys(str(values.shape) for values in inputs))[:3])
        raise BadRecording(
            f"the network fails on a window of shape {shapes}: {error}", transient=True
        ) from None


class Network(NetworkInput, Extractor):
    """Each frame is the embedding of about `window_seconds` of speech.

    A recording with more speech than `max_speech` gives windows from all along it, up to that many seconds.
    `extract` consists of the steps `detect_speech`, `cut_windows` and `embed_windows`.
    """

    version: ClassVar[int] = 2
    costly: ClassVar[bool] = True
    network: str | None = None
    """A file, folder or hub name. A job replaces it by the network's digest, and fills in the input."""
    precision: Literal["int8", "float32"] = "int8"
    window_seconds: Annotated[StrictFloat, Field(ge=0.5, le=120)] = 4.0
    max_speech: Annotated[StrictFloat, Field(ge=0)] = 24.0
    """With 0, all of it is used."""
    drop_pauses: bool = True
    voice_only: bool = True
    min_speech: Annotated[StrictFloat, Field(ge=0)] = 0.2
    input_size: int = 1
    """The length of an embedding."""

    @property
    def width(self) -> int:
        return self.input_size

    @property
    def frame_rate(self) -> float:
        return 1 / self.window_seconds

    def unread(self) -> set[str]:
        prefixes = ("input_", "fbank_") if self.front_end == "waveform" else "input_"
        return {name for name in type(self).model_fields if name.startswith(prefixes)}

    def prepare(self, state: Arrays) -> LoadedNetwork:
        return load_network(self, state)

    @classmethod
    def extract(
        cls,
        extractors: Sequence[Self],
        blocks: Iterable[np.ndarray],
        channel: int = 0,
        prepared: Sequence[Any] = (),
    ) -> list[Speech | BadRecording]:
        (network,), (loaded,) = extractors, prepared
        result = network.embed_speech(blocks, channel, loaded)
        return [result if isinstance(result, BadRecording) else result.speech]

    def embed_speech(
        self,
        blocks: Iterable[np.ndarray],
        channel: int,
        loaded: LoadedNetwork,
        embed_inputs: EmbedInputs | None = None,
    ) -> EmbeddedSpeech | BadRecording:
        """Return the result of `extract` for one recording. `embed_inputs` is as for `embed_windows`."""
        quality_rows: list[np.ndarray] = []
        errors: list[BadRecording] = []
        windows: Iterable[Window] = self._stream_windows(blocks, channel, quality_rows, errors)
        window_count = 0
        if self.max_speech:
            windows, window_count = select_evenly(windows, math.ceil(self.max_speech / self.window_seconds))
        embeddings, spans = self.embed_windows(windows, loaded.runtime, embed_inputs)
        if not len(embeddings):
            return errors[0]
        if not np.isfinite(embeddings).all():
            return BadRecording("the network gives no finite embedding for it")
        is_speech = np.ones(len(embeddings), bool)
        if self.voice_only and loaded.is_campplus:
            is_speech = ~detect_non_speech(embeddings)
        if not is_speech.any():
            return BadRecording(NO_VOICE)
        measures = quality.pooled(np.array(quality_rows))
        measures[quality.RECORDINGS] = 1
        if loaded.is_campplus:  # its embeddings are the better evidence, also under music
            measures[quality.NON_SPEECH] = 0
        measures[quality.SECONDS] = (
            min(measures[quality.SECONDS], self.max_speech or math.inf) * is_speech.mean()
        )
        speech = Speech(embeddings[is_speech], measures, spans[is_speech])
        return EmbeddedSpeech(speech, is_speech, len(embeddings) / (window_count or len(embeddings)))

    def detect_speech(self, samples: np.ndarray) -> SpeechActivity:
        """Return which frames of `samples` are speech. Raise `BadRecording` if under `min_speech` are."""
        return detect_speech_activity(
            samples,
            self.sample_rate,
            self.spectrum(),
            self.fbank_hop_ms,
            PAUSE_THRESHOLD,
            self.voice_only,
            self.min_speech,
        )

    def cut_windows(
        self, samples: np.ndarray, activity: SpeechActivity, offset: float = 0.0, channel: int = 0
    ) -> list[Window]:
        """Cut the speech in `samples` into consecutive windows of about `window_seconds`.

        `activity` is the result of `detect_speech(samples)`. `offset` is the time of the first sample in
        seconds. A `channel` other than 0 seeds `augment_energies`.
        """
        spectrum, mask = self.spectrum(), self._select_frames(activity)
        if self.front_end == "waveform":
            frame_indices = (np.arange(len(samples)) - (spectrum.window - spectrum.hop) // 2) // spectrum.hop
            mask = mask.take(frame_indices, mode="clip")
            values, values_per_second, hop, first_start = samples[mask], float(self.sample_rate), 1, 0.0
        else:
            energies = (
                augment_energies(activity.energies, spectrum, channel) if channel else activity.energies
            )
            values, values_per_second = self.logs(energies[:, mask]), 1000 / self.fbank_hop_ms
            hop, first_start = spectrum.hop, spectrum.frame_offset
        if not len(values):
            return []
        exact_count = len(values) / (self.input_length or self.window_seconds * values_per_second)
        count = math.ceil(exact_count) if self.input_length else round(exact_count) or 1

        def compute_time(index: int) -> float:
            return offset + min(max(first_start + int(index) * hop, 0), len(samples)) / self.sample_rate

        return [
            Window(window_values, compute_time(indices[0]), compute_time(indices[-1] + 1))
            for window_values, indices in zip(
                np.array_split(values, count), np.array_split(np.flatnonzero(mask), count), strict=True
            )
        ]

    def embed_windows(
        self, windows: Iterable[Window], runtime: Runtime, embed_inputs: EmbedInputs | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the embeddings (windows, size) of `windows`, and their spans (windows, 3).

        Only `runtime.batch_size` windows are held at a time. Raise `BadRecording` if the network fails.
        `embed_inputs` replaces `runtime.embed_windows`.
        """
        embeddings: list[np.ndarray] = []
        spans = []
        for batch in batched(windows, runtime.batch_size, strict=False):
            inputs = [self.window(window.values) for window in batch]
            embeddings.extend(run_network(embed_inputs or runtime.embed_windows, inputs))
            spans += [(window.start, window.end, 1) for window in batch]
        matrix = np.array(embeddings) if embeddings else np.empty((0, self.width), np.float32)
        return matrix, np.array(spans, np.float32).reshape(-1, 3)

    def _select_frames(self, activity: SpeechActivity) -> np.ndarray:
        """Return the (frames,) mask of the network's input: speech, and as many pauses as are kept."""
        if not (self.drop_pauses and activity.voice_mask.any()):
            return activity.voice_mask
        energy, kept_count = activity.energies[-1], round(KEPT_SECONDS * 1000 / self.fbank_hop_ms)
        min_energy = np.sort(energy[activity.voice_mask])[-kept_count:][0]
        return activity.speech_mask | (activity.voice_mask & (energy >= min_energy))

    def _stream_windows(
        self,
        blocks: Iterable[np.ndarray],
        channel: int,
        quality_rows: list[np.ndarray],
        errors: list[BadRecording],
    ) -> Iterator[Window]:
        """Yield the windows of `blocks`. Each chunk appends to `quality_rows`, or else to `errors`."""
        chunk_size = round(max(CHUNK_SECONDS, 2 * self.window_seconds) * self.sample_rate)
        for index, samples in enumerate(split_into_chunks(blocks, chunk_size)):
            try:
                activity = self.detect_speech(samples)
            except BadRecording as error:
                errors.append(error.with_traceback(None))  # a traceback would keep the chunk alive
                continue
            quality_rows.append(activity.quality)
            yield from self.cut_windows(samples, activity, index * chunk_size / self.sample_rate, channel)
