"""`embed`: a vector for each recording of a list, computed in this process."""

import logging
import os
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rkhs_dask.corpus.audio.objects import is_audio_object
from rkhs_dask.errors import BadRecording, ModelReplaced, UserError
from rkhs_dask.inference.audio_input import Audio, buffer_recording, get_recording_name, to_channel_index
from rkhs_dask.inference.model_format import open_recognizer
from rkhs_dask.inference.network_recognizer import NetworkName, load_network_recognizer
from rkhs_dask.inference.recognizer import Recognizer
from rkhs_dask.report.text import escape_unprintable
from rkhs_dask.storage.model_file import ModelFile

MIN_SPEECH_SECONDS = 0.2
MAX_LISTED_FAILURES = 20
_QUEUED_PER_THREAD = 4

log = logging.getLogger("rkhs_dask")


class Failure(NamedTuple):
    """Why the recording `name` could not be embedded."""

    name: str
    cause: str


class BadRecordings(BadRecording):
    """Some recordings could not be embedded. `failures` has them by index, and `vectors` has all rows."""

    def __init__(self, failures: dict[int, Failure], vectors: np.ndarray) -> None:
        lines = [_describe_failure(*item) for item in list(failures.items())[:MAX_LISTED_FAILURES]]
        if len(failures) > len(lines):
            lines.append(f"and {len(failures) - len(lines):,} more; `failures` of this error has them all")
        if len(failures) < len(vectors):
            lines.append(
                "The others are embedded: `vectors` of this error has a row for each recording, with NaN for "
                "these. In a notebook that is `sys.last_exc.vectors`. `skip_bad=True` returns it."
            )
        title = f"{len(failures):,} of {len(vectors):,} recording(s) cannot be embedded:"
        super().__init__("\n".join([title, *lines]))
        self.failures, self.vectors = failures, vectors

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self.failures, self.vectors)


def embed(
    recordings: Iterable[Audio],
    network: NetworkName = None,
    *,
    model: str | os.PathLike[str] | None = None,
    front_end: str | None = None,
    precision: str = "int8",
    channel: int | None = None,
    skip_bad: bool = False,
    allow_modules: Collection[str] = (),
) -> np.ndarray:
    """Return (recordings, size) vectors from `network`, by default CAM++, or from the model file `model`.

    A recording is a path, `(samples, rate)`, `(rate, samples)`, a file's bytes, an open file, or an audio
    object of `datasets` or pyannote. Row n belongs to recording n, and is NaN if that is bad. Bad recordings
    raise `BadRecordings`, which holds all rows; with `skip_bad` each gives a warning instead.
    This runs in this process and caches no embedding; `Archive` is for large jobs. `precision` is the
    network's: `int8` or `float32`. `channel` counts from 1.
    """
    if is_audio_object(recordings):
        raise UserError("expected a list of one or more recordings")
    if network is not None and model is not None:
        raise UserError("give a network or a model file, not both")
    to_channel_index(channel)
    if model is None:
        recognizer = load_network_recognizer(network, front_end, precision)
    else:
        recognizer = open_recognizer(ModelFile(Path(model)), allow_modules)
    vectors, failures = _embed_recordings(recognizer, recordings, channel)
    if not len(vectors):
        raise UserError("expected a list of one or more recordings")
    if failures and not skip_bad:
        raise BadRecordings(failures, vectors)
    for index, failure in failures.items():
        log.warning("the row is NaN for %s", _describe_failure(index, failure))
    return vectors


def _embed_recordings(
    recognizer: Recognizer, recordings: Iterable[Audio], channel: int | None
) -> tuple[np.ndarray, dict[int, Failure]]:
    """Return a row for each of `recordings`, and the failures by index. Few are held in memory at a time."""

    def embed_recording(recording: Audio) -> np.ndarray | Failure:
        try:
            recording = buffer_recording(recording)
            batch = recognizer.embed(recording, channel, MIN_SPEECH_SECONDS)
            recognizer.check_duration(get_recording_name(recording), batch, MIN_SPEECH_SECONDS)
        except ModelReplaced:
            raise
        except (UserError, OSError, ValueError) as error:  # a closed file raises ValueError
            name = get_recording_name(recording)
            return Failure(name, str(error).removeprefix(f"{name}: "))
        return recognizer.get_vectors(batch)[0]

    size, thread_count = recognizer.get_vector_size(), os.process_cpu_count() or 1
    recognizer.load_networks()
    with ThreadPoolExecutor(thread_count) as pool:
        results = list(pool.map(embed_recording, recordings, buffersize=_QUEUED_PER_THREAD * thread_count))
    nan_row = np.full(size, np.nan, np.float32)
    failures = {index: result for index, result in enumerate(results) if isinstance(result, Failure)}
    return np.array([nan_row if isinstance(result, Failure) else result for result in results]), failures


def _describe_failure(index: int, failure: Failure) -> str:
    return escape_unprintable(f"recordings[{index}], {failure.name}: {failure.cause}")
