"""Running extractors on one recording in this process, from any form in which users pass it."""

import io
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import numpy as np

from rkhs_dask.corpus.audio.files import is_url, read_whole
from rkhs_dask.corpus.audio.objects import AnnotatedAudio, is_audio_object, normalize_audio, split_annotations
from rkhs_dask.corpus.audio.reader import from_file, from_samples, stream
from rkhs_dask.corpus.records import Intervals, Source
from rkhs_dask.errors import BadRecording, UserError
from rkhs_dask.extractors.base import Extractor, Speech
from rkhs_dask.extractors.precomputed import Precomputed
from rkhs_dask.inference.embeddings import Embedding
from rkhs_dask.inference.extraction import Prepared, extract_array, extract_audio, extract_source


class AudioDecoder(Protocol):
    """torchcodec's `AudioDecoder`, which `datasets` returns."""

    def get_all_samples(self) -> Any:
        """Return an object with the (channels, samples) `data` and their `sample_rate`."""


Audio = (
    str | os.PathLike[str] | bytes | BinaryIO | tuple[np.ndarray, int] | tuple[int, np.ndarray]
    | Mapping[str, Any] | AudioDecoder | AnnotatedAudio | np.ndarray | Embedding
)  # fmt: skip
"""A file's path, its bytes or the open file; samples and their rate; an audio object of `datasets` or
pyannote; or a stored embedding. A model of precomputed frames takes an array or a `.npy` file. A mixed one
takes `X.wav` with `X.npy` beside it."""


def get_recording_name(recording: Audio) -> str:
    """Return the absolute path or URL of `recording`, or a description if it has neither."""
    if isinstance(recording, AnnotatedAudio):
        return recording.name or get_recording_name(recording.audio)
    if isinstance(recording, str | os.PathLike):
        return str(recording) if is_url(str(recording)) else str(Path(recording).absolute())
    if isinstance(recording, tuple):
        return "the samples"
    if isinstance(recording, np.ndarray | Embedding):
        return "the array" if isinstance(recording, np.ndarray) else "the embedding"
    if isinstance(recording, bytes) or hasattr(recording, "read"):
        return str(getattr(recording, "name", "the file in memory"))
    return f"the {type(recording).__name__}"


def to_channel_index(channel: int | None) -> int | None:
    """Convert a user's `channel`, which counts from 1, to an index. Raise `UserError` if it is invalid."""
    if channel is not None and not (isinstance(channel, Integral) and channel >= 1):
        raise UserError(f"channels are counted from 1, so `channel` cannot be {channel!r}")
    return None if channel is None else channel - 1


def buffer_recording(recording: Audio) -> Audio:
    """Return `recording` as `normalize_audio` does, and as bytes if it is a file that cannot be read again.

    The other functions of this module take the result.
    """
    if isinstance(recording := normalize_audio(recording), AnnotatedAudio):
        return replace(recording, audio=buffer_recording(recording.audio))
    is_pipe = hasattr(recording, "read") and not getattr(recording, "seekable", bool)()
    return read_whole(recording) if is_pipe else recording


def extract_speech(
    recording: Audio, prepared: Prepared, channel: int | None, intervals: Intervals = ()
) -> dict[Extractor, Speech]:
    """Run each extractor of `prepared` on `recording`, or on its joined `intervals` if there are any.

    Raise `BadRecording` if any extractor finds no speech.
    """
    extractors, name, index = list(prepared), get_recording_name(recording), to_channel_index(channel)
    reads_audio = [extractor.reads_audio for extractor in extractors]
    if all(reads_audio):
        outcomes = extract_audio(
            create_reader(recording, index, intervals), name, extractors, prepared=prepared
        )
    elif isinstance(recording, np.ndarray) and not any(reads_audio):
        outcomes = {
            extractor: extract_array(recording, name, extractor)
            for extractor in extractors
            if isinstance(extractor, Precomputed)
        }
    elif not isinstance(split_annotations(recording)[0], str | os.PathLike):
        raise UserError("a recording is a path for this model")
    else:
        index = _resolve_channel(recording, index)
        matrix = Source(os.path.splitext(name)[0] + ".npy" if any(reads_audio) else name, "npy")  # noqa: PTH122
        outcomes = extract_source(Source(name, channel=index), extractors, matrix, prepared)
    speech = {}
    for extractor in extractors:
        if isinstance(outcome := outcomes[extractor], BadRecording):
            raise outcome
        speech[extractor] = outcome
    return speech


def create_reader(
    recording: Any, channel_index: int | None, intervals: Intervals = ()
) -> Callable[[int], Iterator[np.ndarray]]:
    """Return a function from a sample rate to the blocks of samples of `recording`, or of its `intervals`."""
    name, channel_index = get_recording_name(recording), _resolve_channel(recording, channel_index)
    if not is_audio_object(recording := split_annotations(recording)[0]):
        raise UserError(
            "a recording is a path, or (samples, rate), or a file's bytes, or an open file, "
            "or an audio object of `datasets` or pyannote"
        )
    if isinstance(recording, tuple):
        return partial(from_samples, recording[0], recording[1], channel=channel_index, intervals=intervals)
    source = Source(name, channel=channel_index)
    source = source.with_intervals(intervals) if intervals else source
    if isinstance(recording, str | os.PathLike):
        return partial(stream, source)
    content = recording if isinstance(recording, bytes) else read_whole(recording)
    return partial(from_file, io.BytesIO(content), source)


def _resolve_channel(recording: Audio, channel_index: int | None) -> int | None:
    """Return `channel_index`, or else the one that came with `recording`. Raise if they differ."""
    if (annotated_index := split_annotations(recording)[1]) is None:
        return channel_index
    if channel_index not in (None, annotated_index):
        raise UserError(
            f"the dictionary's 'channel' is {annotated_index}, counted from 0, which contradicts the "
            "argument `channel`, counted from 1; give only one"
        )
    return annotated_index
