"""Choosing the reader of a file by its first bytes."""

from collections.abc import Callable
from typing import BinaryIO

from rkhs_dask.corpus.audio.formats import sndfile, sphere, wav
from rkhs_dask.corpus.audio.layout import Layout
from rkhs_dask.errors import BadRecording

_READERS: dict[tuple[bytes, ...], Callable[[BinaryIO, int], Layout]] = {
    (sphere.MAGIC,): sphere.layout,
    wav.MAGIC: wav.layout,
}


def read_layout(file: BinaryIO, size: int, as_sph2pipe: bool = False) -> Layout:
    """Read the header of a file of `size` bytes. libsndfile gets the formats without a reader here."""
    if not (head := file.read(8)):
        raise BadRecording("empty: it has no bytes")
    if as_sph2pipe and head.startswith(sphere.MAGIC):
        return sphere.layout(file, size, as_sph2pipe)
    read = next((read for magic, read in _READERS.items() if head.startswith(magic)), sndfile.layout)
    return read(file, size)
