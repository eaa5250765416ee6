"""Recordings as Python objects of other libraries: `datasets`, torchcodec, pyannote and SciPy.

None of these libraries is imported. Their objects are recognised by their keys and methods.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rkhs_dask.errors import BadRecording, UserError
from rkhs_dask.vector_math import to_numpy

_SAMPLE_KEYS = {"waveform": "sample_rate", "array": "sampling_rate"}
"""The key of the samples and that of their rate, for pyannote and for `datasets`."""
_FILE_KEYS = ("audio", "bytes", "path")
_INT16_SCALE = 2**15


@dataclass(frozen=True, eq=False)
class AnnotatedAudio:
    """A path, bytes, an open file or `(samples, rate)`, with the name and the channel that came with it."""

    audio: Any
    name: str | None = None
    """For messages only. It is never opened."""
    channel_index: int | None = None


def is_audio_object(value: object) -> bool:
    """Return whether `value` is one recording's audio, in any form that `normalize_audio` takes."""
    if isinstance(value, Mapping):
        return any(key in value for key in (*_SAMPLE_KEYS, *_FILE_KEYS))
    is_file = isinstance(value, str | os.PathLike | bytes | AnnotatedAudio) or hasattr(value, "read")
    return is_file or _is_sample_pair(value) or hasattr(value, "get_all_samples")


def normalize_audio(value: Any) -> Any:
    """Return `value` as a path, bytes, an open file, `(samples, rate)` or an `AnnotatedAudio` of those.

    A tensor becomes an array. Any other value, and the result of an earlier call, is returned unchanged.
    """
    if isinstance(value, Mapping):
        return _normalize_mapping(value)
    if _is_sample_pair(value):
        return _normalize_samples(*(value if _is_number(value[1]) else value[::-1]))
    if hasattr(value, "get_all_samples"):
        return _decode_samples(value)
    return to_numpy(value) if hasattr(value, "__array__") and not is_audio_object(value) else value


def split_annotations(value: Any) -> tuple[Any, int | None]:
    """Return the audio of the normalized `value`, and its channel index or None."""
    return (value.audio, value.channel_index) if isinstance(value, AnnotatedAudio) else (value, None)


def _is_number(value: object) -> bool:
    return np.isscalar(value) or getattr(value, "ndim", None) == 0


def _is_sample_pair(value: Any) -> bool:
    """Return whether `value` is `(samples, rate)`, or SciPy's `(rate, samples)`."""
    if not (isinstance(value, tuple) and len(value) == 2):
        return False
    return any(
        _is_number(rate)
        and not isinstance(rate, str | bytes)
        and (isinstance(samples, list | tuple) or getattr(samples, "ndim", 0) > 0)
        for samples, rate in (value, value[::-1])
    )


def _normalize_mapping(mapping: Mapping[str, Any]) -> Any:
    key = next((key for key in (*_SAMPLE_KEYS, *_FILE_KEYS) if mapping.get(key) is not None), None)
    if key is None:
        raise UserError(
            "an audio dictionary needs a value for 'array', 'waveform', 'audio', 'bytes' or 'path'; "
            f"its keys are {list(mapping)[:10]}"
        )
    if rate_key := _SAMPLE_KEYS.get(key):
        if mapping.get(rate_key) is None:
            raise UserError(f"an audio dictionary with {key!r} also needs {rate_key!r}")
        audio = _normalize_samples(mapping[key], mapping[rate_key])
    elif is_audio_object(mapping[key]):
        audio = normalize_audio(mapping[key])
    else:
        raise UserError(f"{key!r} of an audio dictionary must be one recording, not {type(mapping[key])}")
    inner = audio if isinstance(audio, AnnotatedAudio) else AnnotatedAudio(audio)
    channel = mapping.get("channel")
    if channel is not None and not (isinstance(channel, int | np.integer) and channel >= 0):
        raise UserError(f"'channel' of an audio dictionary is an index from 0, and cannot be {channel!r}")
    channel_index = inner.channel_index if channel is None else int(channel)
    name = inner.name or mapping.get("uri") or mapping.get("path")
    name = None if name is None or isinstance(inner.audio, str | os.PathLike) else str(name)
    return (
        inner.audio
        if name is None and channel_index is None
        else AnnotatedAudio(inner.audio, name, channel_index)
    )


def _decode_samples(decoder: Any) -> AnnotatedAudio:
    """Decode a torchcodec `AudioDecoder`. `datasets` puts the file's name into its metadata."""
    name = getattr(getattr(decoder, "metadata", None), "path", None)
    try:
        decoded = decoder.get_all_samples()
    except (RuntimeError, ValueError) as error:
        raise BadRecording(f"{name or 'the audio decoder'}: cannot be decoded: {error}") from error
    return AnnotatedAudio(_normalize_samples(decoded.data, decoded.sample_rate), name and str(name))


def _normalize_samples(samples: Any, rate: Any) -> tuple[np.ndarray, int]:
    """Return `samples` as floats or as integers on the scale of int16, and `rate` as an integer."""
    rate_array = to_numpy(rate)
    if rate_array.ndim or rate_array.dtype.kind not in "iuf" or not float(rate_array).is_integer():
        raise UserError(f"the sample rate must be a whole number of Hz, not {rate!r}")
    array = to_numpy(samples)
    if array.dtype == np.uint8:
        array = (array.astype(np.int16) - 128) << 8
    elif array.dtype == np.int8:
        array = array.astype(np.int16) << 8
    elif array.dtype.name == "int32" and _exceeds_int16(array):
        array = np.multiply(array, 2.0**-31, dtype=np.float32)
    return array, int(rate_array)


def _exceeds_int16(samples: np.ndarray) -> bool:
    """Smaller int32 `samples` are 16-bit values in a wider type: as 32-bit audio they would be silence."""
    return bool(samples.max(initial=0) >= _INT16_SCALE or samples.min(initial=0) < -_INT16_SCALE)
