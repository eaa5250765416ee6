"""The interface of an extractor."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field, StrictInt

from rkhs_dask.component import Component
from rkhs_dask.errors import BadRecording, UserError
from rkhs_dask.precision import StoredFrames
from rkhs_dask.quality import SECONDS
from rkhs_dask.settings import Arrays
from rkhs_dask.vad.detection import create_no_speech_error, detect_voice
from rkhs_dask.vad.partials import HOP_SECONDS, get_partials_spectrum


class Speech(NamedTuple):
    """What an extractor finds in one recording."""

    frames: StoredFrames
    """(frames, width) float32 values."""
    quality: np.ndarray
    """The recording's row of `quality`."""
    spans: np.ndarray | None = None
    """The times of the frames, or None if they are unknown: float32 (runs, 3) rows of start seconds, end
    seconds and frame count. Times are relative to the first sample. See `spans.expand_spans`."""


class Extractor(Component):
    """Turns a recording's samples into frames. A subclass gives the property `width`, and `frames`."""

    reads_audio: ClassVar[bool] = True
    costly: ClassVar[bool] = False
    """Whether it takes far longer than decoding. It then works alone, on smaller shards and fewer copies."""
    sample_rate: Annotated[StrictInt, Field(ge=4000, le=96000)] = 8000

    @property
    def width(self) -> int:
        """The number of values in a frame."""
        raise UserError(f"{self.path()} must define `width`, as a method under `@property`")

    @property
    def frame_rate(self) -> float:
        """Frames a second, for estimates of size."""
        return 100

    @property
    def bounded(self) -> bool:
        """Whether frames lie within ±½, so that kernels can take them without scaling."""
        return False

    @property
    def frame_bytes(self) -> int:
        """What one frame takes in the work folder."""
        return 4 * self.width

    @property
    def pass_key(self) -> object:
        """Extractors with equal keys share a pass over the audio, through `extract` of the last one."""
        return self if self.costly else (type(self), self.sample_rate)

    def check(self) -> None:
        """Raise `UserError` if the settings cannot work, before any recording is read."""

    def prepare(self, state: Arrays) -> Any:
        """Return what `extract` needs from the extractor's stored arrays, such as a loaded network."""
        return state

    def frames(self, samples: np.ndarray) -> np.ndarray:
        """Return (frames, width) for mono float32 samples at `sample_rate`."""
        raise NotImplementedError

    @classmethod
    def extract(
        cls,
        extractors: Sequence[Self],
        blocks: Iterable[np.ndarray],
        channel: int = 0,
        prepared: Sequence[Any] = (),
    ) -> list[Speech | BadRecording]:
        """Return each extractor's speech, or why there is none, from one pass over a recording's samples.

        The extractors have one sample rate. A subclass may override this to share work, to save memory,
        or to imitate the random `channel` with that number. `prepared` is by extractor.
        """
        samples = np.concatenate(list(blocks))
        voice, measures = detect_voice(get_partials_spectrum(extractors[0].sample_rate).analyse(samples))
        measures[SECONDS] = voice.near.sum() * HOP_SECONDS
        matrices = [
            np.asarray(extractor.frames(samples) if voice.near.any() else [], np.float32)
            for extractor in extractors
        ]
        return [
            Speech(frames, measures) if len(frames) else create_no_speech_error(voice, "too little speech")
            for frames in matrices
        ]
