"""Frames and embeddings made by other tools, in Kaldi archives or `.npy` files."""

import io
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from math import prod
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from rkhs_dask.corpus.audio.files import blaming, opened
from rkhs_dask.corpus.audio.layout import truncated
from rkhs_dask.corpus.audio.spool import Last
from rkhs_dask.corpus.records import Source
from rkhs_dask.errors import BadRecording
from rkhs_dask.vector_math import squeeze_shape

FRAME_RATE = 100
"""Rows a second, Kaldi's default. It only serves to estimate work and to report hours."""
MAX_MATRIX_BYTES = 2 << 30
SPARE_ROWS = 3
"""How far past its matrix a range may end. Kaldi allows the same."""
_KALDI_TYPES = {  # the struct that holds the shape, bytes a value, further bytes a column
    b"FV": ("<xi", 4, 0),
    b"DV": ("<xi", 8, 0),
    b"FM": ("<xixi", 4, 0),
    b"DM": ("<xixi", 8, 0),
    b"CM": ("<8xii", 1, 8),
    b"CM2": ("<8xii", 2, 0),
    b"CM3": ("<8xii", 1, 0),
}
_Entry = tuple[tuple[int, ...], int, Callable[[], np.ndarray]]
"""A matrix's shape, the byte at which it ends, and a function that loads it."""
_last_matrix = Last[np.ndarray]()


def count_rows(source: Source) -> int:
    """Return the number of rows of a source's matrix, from its header where it has one. Pauses count."""
    if source.kind == "row":
        return 1
    shape = _shape(source)
    if source.vad_vector:
        _check_vad(source, shape[0], prod(_shape(source.vad_vector)))
    return _rows_of(shape)


def read_matrix(source: Source) -> np.ndarray:
    """Read a source's matrix as float32 (rows, dimensions), less those that its `vad` drops.

    A vector is one row.
    """
    if source.kind == "row":
        with blaming(f"{source.location}, row {source.offset + 1}"):
            from rkhs_dask.corpus.vector_files import read_rows  # polars is slow to import

            return as_matrix(read_rows(Path(source.location))[source.offset])
    with _located(source) as (shape, load), np.errstate(all="ignore"):
        matrix = as_matrix(load().reshape(shape)[_selection(source, shape)])
    if not source.vad_vector:
        return matrix
    marks = read_matrix(source.vad_vector).ravel()
    _check_vad(source, len(matrix), len(marks))
    if not np.isin(marks, (0, 1)).all():
        raise BadRecording(f"{_name(source.vad_vector)}: a vector of vad.scp holds only 0 and 1")
    if not marks.any():
        raise BadRecording(f"{_name(source)}: no speech: vad.scp marks none of its {len(marks):,} frames")
    return matrix[marks == 1]


def read_ark_entry(source: Source) -> bytes:
    """Return the bytes of the whole matrix or vector of `source`, which lies in a Kaldi archive."""
    with blaming(_name(source)), opened(source.location) as (file, _, _):
        file.seek(source.offset)
        size = _kaldi_entry(file)[1] - source.offset
        file.seek(source.offset)
        content = file.read(size)
    return content if content.startswith(b"\0B") else content.partition(b"]")[0] + b"]\n"


def plain_vector(source: Source) -> tuple[int, int, np.dtype] | None:
    """For an uncompressed binary Kaldi entry of one row, return the bytes of its header and of its values,
    and their type. Otherwise return None."""
    shape = _shape(source)
    with opened(source.location) as (file, _, _):
        file.seek(source.offset)
        kind = file.read(5).removeprefix(b"\0B").rstrip()
    if kind not in (b"FV", b"DV", b"FM", b"DM") or _rows_of(shape) > 1:
        return None
    fields, value_bytes, _ = _KALDI_TYPES[kind]
    return 5 + struct.calcsize(fields), shape[-1] * value_bytes, np.dtype(f"<f{value_bytes}")


def _check_vad(source: Source, rows: int, marks: int) -> None:
    if rows != marks:
        raise BadRecording(f"{_name(source)}: it has {rows:,} frames, and its vector in vad.scp {marks:,}")


def _shape(source: Source) -> tuple[int, ...]:
    with _located(source) as (shape, _):
        return tuple(part.stop - part.start for part in _selection(source, shape))


def _selection(source: Source, shape: tuple[int, ...]) -> tuple[slice, ...]:
    """The source's ranges on each axis. The first axis of a vector is its values."""
    first = round(source.start * FRAME_RATE)
    stop = shape[0] if source.end is None else round(source.end * FRAME_RATE)
    if first >= shape[0] or stop > shape[0] + SPARE_ROWS:
        raise BadRecording(f"the range [{first}:{stop - 1}] is outside its {shape[0]:,} rows")
    columns = [slice(*source.columns or (0, width)) for width in shape[1:]]
    if source.columns and source.columns[1] > sum(shape[1:]):
        raise BadRecording(f"it has no column {source.columns[1] - 1}, counted from 0")
    return slice(first, min(stop, shape[0])), *columns


def _name(source: Source) -> str:
    return f"{source.location}:{source.offset}" if source.kind == "ark" else source.location


def as_matrix(array: np.ndarray) -> np.ndarray:
    """Check that an array is a vector or a matrix of finite numbers. Return float32 (rows, dimensions).

    Further axes of length 1 are dropped.
    """
    _check_type(array.dtype)
    rows = _rows_of(squeeze_shape(array.shape))
    with np.errstate(over="ignore"):
        matrix = np.array(array, np.float32, order="C").reshape(rows, -1)
    if not np.isfinite(matrix).all():
        raise BadRecording("it holds NaN or infinite values")
    return matrix


def _check_type(dtype: np.dtype) -> None:
    if dtype.kind not in "fiu":
        raise BadRecording(f"expected numbers, not values of type {dtype}")


def _rows_of(shape: tuple[int, ...]) -> int:
    if len(shape) not in (1, 2) or min(shape) <= 0:
        raise BadRecording(f"expected a vector or a matrix with values in it, not shape {shape}")
    return shape[0] if len(shape) == 2 else 1


@contextmanager
def _located(source: Source) -> Iterator[tuple[tuple[int, ...], Callable[[], np.ndarray]]]:
    """Yield the shape of the whole matrix, and a function that loads it. One that has ranges is kept."""
    with blaming(_name(source)), opened(source.location) as (file, size, version):
        if source.offset >= size:
            raise BadRecording(f"truncated: the file has only {size:,} bytes")
        file.seek(source.offset)
        shape, end, load = _kaldi_entry(file) if source.kind == "ark" else _npy_entry(file)
        _rows_of(shape)
        if end > size:
            raise truncated(size - source.offset, end - source.offset, "bytes")
        if source.kind == "npy" and end < size:
            raise BadRecording(f"damaged, or several arrays: its header leaves {size - end:,} bytes unread")
        _check_size(end - source.offset)
        file.seek(source.offset)
        yield shape, partial(_last_matrix.get, (_name(source), version), load) if source.end else load


def _check_size(size: int) -> None:
    if size > MAX_MATRIX_BYTES:
        raise BadRecording(f"the matrix is past the limit of {MAX_MATRIX_BYTES >> 30} GiB")


def _npy_entry(file: BinaryIO) -> _Entry:
    try:
        version = npy.read_magic(file)
        if version not in ((1, 0), (2, 0), (3, 0)):
            raise ValueError(f"there is no version {version[0]}.{version[1]}")
        read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
        shape, by_column, dtype = read_header(file)
    except OSError:
        raise
    except Exception as error:  # the header is Python text, and its parser may raise nearly anything
        raise BadRecording(f"not a readable .npy file: {error}") from None
    _check_type(dtype)
    start, length = file.tell(), prod(shape) * dtype.itemsize

    def load() -> np.ndarray:
        file.seek(start)
        values = np.frombuffer(file.read(length), dtype)
        return values.reshape([*map(int, shape)], order="F" if by_column else "C")

    return squeeze_shape(shape), start + length, load


def _kaldi_entry(file: BinaryIO) -> _Entry:
    """kaldiio's general readers also unpickle and run commands, so only its matrix decoder is called."""
    from kaldiio.matio import read_matrix_or_vector

    start = file.tell()
    head = file.read(32)
    if head.lstrip().startswith(b"["):
        file.seek(start + head.index(b"[") + 1)
        return _text_entry(file)
    kind, _, rest = head[2:].partition(b" ")
    if not head.startswith(b"\0B") or kind not in _KALDI_TYPES:
        raise BadRecording("no Kaldi matrix or vector of floats starts here")
    fields, value_bytes, column_bytes = _KALDI_TYPES[kind]
    if len(rest) < struct.calcsize(fields):
        raise BadRecording("truncated: it ends within the matrix's header")
    shape = struct.unpack_from(fields, rest)
    if not kind.startswith(b"C") and set(rest[: struct.calcsize(fields) : 5]) != {4}:
        raise BadRecording("damaged: the size before each count in its header must be 4")
    values = start + len(head) - len(rest) + struct.calcsize(fields)
    end = values + prod(shape) * value_bytes + shape[-1] * column_bytes
    return shape, end, partial(read_matrix_or_vector, file)


def _text_entry(file: BinaryIO) -> _Entry:
    """kaldiio reads a text vector as integers when its first value has no decimal point."""
    text = bytearray()
    while b"]" not in (piece := file.read(1 << 13)):
        if not piece:
            raise BadRecording("truncated: the matrix has no closing bracket")
        text += piece
        _check_size(len(text))
    text += piece.partition(b"]")[0]
    try:
        matrix = np.loadtxt(io.BytesIO(text), ndmin=2) if text.strip() else np.empty(0)
    except ValueError as error:
        raise BadRecording(f"not a matrix of numbers: {error}") from None
    if b"\n" not in text.strip(b" \t"):  # Kaldi opens a matrix with a line break, and a vector without
        matrix = matrix.ravel()
    return matrix.shape, file.tell(), lambda: matrix
