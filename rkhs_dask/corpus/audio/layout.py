"""What every format's header is read into, and the limits that hold for all formats."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from rkhs_dask.errors import BadRecording

BLOCK = 1 << 19
"""Samples in a block, all channels together."""
MAX_HOURS = 12
MAX_HEADER_BYTES = 1 << 20
MAX_CHANNELS = 64
MIN_RATE, MAX_RATE = 1_000, 768_000
GSM_PACKET_BYTES, GSM_PACKET_SAMPLES = 65, 320


@dataclass(frozen=True, slots=True)
class Layout:
    """An audio file's rate in Hz, channel count and length, with the function that decodes it."""

    rate: int
    channels: int
    frames: int
    """Samples in each channel."""
    read: Callable[[BinaryIO, int, int], Iterator[np.ndarray]]
    """Maps the open file, a first and a stop frame to new float32 (frames, channels) blocks."""
    seekable: bool = True
    """False where `read` can only be asked for the whole, which may then differ a little from `frames`."""
    floating: bool = False
    """True where samples are stored as floats, and so may have any scale or not be finite."""
    warning: str = ""
    """What is wrong with a file that is read all the same."""

    def __post_init__(self) -> None:
        if not MIN_RATE <= self.rate <= MAX_RATE:
            raise BadRecording(f"a sample rate of {self.rate} Hz is outside {MIN_RATE} to {MAX_RATE} Hz")
        if not 1 <= self.channels <= MAX_CHANNELS:
            raise BadRecording(f"{self.channels} channels are outside the limits of 1 to {MAX_CHANNELS}")
        if self.frames <= 0:
            raise BadRecording("empty: it holds no samples")
        check_hours(self.frames, self.rate)


def check_hours(frames: int, rate: int) -> None:
    """Refuse audio that is longer than `MAX_HOURS`."""
    if (hours := frames / rate / 3600) > MAX_HOURS:
        raise BadRecording(f"{hours:.1f} hours long, past the limit of {MAX_HOURS} hours; split it")


def spans(first: int, stop: int, channels: int) -> Iterator[tuple[int, int]]:
    """Split a range of frames into blocks. Yield the first frame and the frame count of each."""
    step = BLOCK // channels
    return ((start, min(step, stop - start)) for start in range(first, stop, step))


def truncated(found: int, promised: int, unit: str) -> BadRecording:
    """Make the error for a file that is shorter than its header says."""
    return BadRecording(f"truncated: its header promises {promised:,} {unit} and it holds {found:,}")
