"""Uncompressed samples lying one frame after another, as in WAV and SPHERE files."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
from desphere.g711 import ALAW_TABLE, ULAW_TABLE

from rkhs_dask.corpus.audio.layout import spans, truncated

BYTE_CODINGS = {
    "ulaw": np.array(ULAW_TABLE, np.float32) / 32768,
    "alaw": np.array(ALAW_TABLE, np.float32) / 32768,
    "u1": np.arange(-128, 128, dtype=np.float32) / 128,
}


@dataclass(frozen=True, slots=True)
class Pcm:
    """A decoder for interleaved samples that start at the byte `offset` of a file."""

    offset: int
    channels: int
    coding: str
    """A key of `BYTE_CODINGS`, or byte order, kind and width as NumPy writes them, such as `<i2`."""
    shift: int = 0
    """The high bits of each integer that are only padding."""

    @property
    def width(self) -> int:
        """Bytes per sample."""
        return 1 if self.coding in BYTE_CODINGS else int(self.coding[-1])

    def read(self, file: BinaryIO, first: int, stop: int) -> Iterator[np.ndarray]:
        """Decode the frames from `first` to `stop` as float32 (frames, channels) blocks."""
        return map(self.decode, self.blocks(file, first, stop))

    def blocks(self, file: BinaryIO, first: int, stop: int) -> Iterator[bytes]:
        """Yield the undecoded bytes of the frames from `first` to `stop`, block by block."""
        stride = self.width * self.channels
        for start, count in spans(first, stop, self.channels):
            file.seek(self.offset + start * stride)
            data = file.read(count * stride)
            if len(data) < count * stride:
                raise truncated(start + len(data) // stride, stop, "samples")
            yield data

    def decode(self, data: bytes) -> np.ndarray:
        """Convert bytes to float32 (frames, channels). Integers are scaled to [-1, 1)."""
        if self.coding in BYTE_CODINGS:
            samples = BYTE_CODINGS[self.coding].take(np.frombuffer(data, np.uint8))
        elif "f" in self.coding:
            with np.errstate(over="ignore", invalid="ignore"):
                samples = np.frombuffer(data, self.coding).astype(np.float32)
        else:
            integers = self._widened(data) if self.width == 3 else np.frombuffer(data, self.coding)
            integers = integers << self.shift if self.shift else integers
            samples = np.multiply(integers, 2.0 ** (1 - 8 * integers.itemsize), dtype=np.float32)
        return samples.reshape(-1, self.channels)

    def _widened(self, data: bytes) -> np.ndarray:
        triples = np.frombuffer(data, np.uint8).reshape(-1, 3)
        words = np.zeros((len(triples), 4), np.uint8)
        words[:, 1:] = triples if self.coding[0] == "<" else triples[:, ::-1]
        return words.view("<i4")
