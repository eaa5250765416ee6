"""Writing one vector for each recording, for other tools and to be read back."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

import numpy as np
import polars as pl
from numpy.lib import format as npy

from rkhs_dask.corpus.manifests.escapes import escape_key, escape_name
from rkhs_dask.corpus.manifests.words import quoted
from rkhs_dask.errors import UserError

INDEX_SUFFIXES = {".ark": ".scp", ".npy": ".ids"}
"""By the suffix of a vector file, that of the sidecar file with its ids."""
_Labels = Sequence[str | None]
_Lists = dict[str, Sequence[str]]
"""By suffix, the lines of the files that go beside the vectors."""


def write_vectors(
    path: Path | str,
    ids: Sequence[str],
    blocks_of_rows: Iterable[np.ndarray],
    speakers: Mapping[str, str] | None = None,
    create_file: Callable[[Path], BinaryIO] = lambda path: path.open("xb"),
    kept_paths: Container[Path] = (),
) -> list[Path]:
    """Write one float32 row per id to `X.ark` with `X.scp`, to `X.npy` with `X.ids`, or to `X.parquet`.

    `speakers` go into `X.utt2spk`, or into a column of the Parquet file. Files of those names are replaced
    or removed once every row is written, except `kept_paths`. Return the sidecar files that were written.
    """
    path = Path(path)
    check_vector_name(path)
    if not all(ids):
        raise UserError(f"{path}: an empty id cannot be written")
    labels, drafts = (
        [escape_name((speakers or {}).get(name) or "") or None for name in ids],
        dict[Path, Path](),
    )
    ids = list(map(escape_key if path.suffix == ".ark" else escape_name, ids))

    def draft(target: Path) -> Path:
        return drafts.setdefault(target, target.with_name(f".{target.name}.{uuid4().hex}"))

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with create_file(draft(path)) as file:
            lists = _WRITERS[path.suffix](file, path, ids, labels, _rows(blocks_of_rows, len(ids)))
        for suffix, lines in lists.items():
            if (target := path.with_suffix(suffix)) not in kept_paths:
                with create_file(draft(target)) as file:
                    file.writelines(f"{line}\n".encode() for line in lines)
        for target in map(path.with_suffix, (*lists, ".utt2spk")):
            if target not in kept_paths:
                target.unlink(missing_ok=True)  # an old list must never describe the new vectors
        for target, written in drafts.items():
            written.replace(target)
    except OSError as error:
        raise UserError(f"{path}: cannot be written: {error.strerror}") from error
    finally:
        for written in drafts.values():
            written.unlink(missing_ok=True)
    return list(drafts)[1:]


def check_vector_name(path: Path) -> None:
    """Raise unless vectors can be written under this name."""
    if path.suffix not in _WRITERS:
        raise UserError(f"{path}: vectors are written to a name that ends in .ark, .npy or .parquet")


def _rows(blocks: Iterable[np.ndarray], count: int) -> Iterator[np.ndarray]:
    shapes, seen = set(), 0
    for block in blocks:
        shapes.add(block.shape[1:])
        seen += len(block)
        if block.ndim != 2 or len(shapes) > 1 or seen > count:
            raise ValueError(f"expected {count} rows of one width")
        yield from np.ascontiguousarray(block, "<f4")
    if seen < count:
        raise ValueError(f"expected {count} rows, not {seen}")


def _write_ark(
    file: BinaryIO, path: Path, ids: Sequence[str], labels: _Labels, rows: Iterator[np.ndarray]
) -> _Lists:
    from kaldiio.matio import write_array

    lines, location = [], escape_name(str(path.absolute()))
    for name, row in zip(ids, rows, strict=True):
        file.write(f"{name} ".encode())
        lines.append(f"{name} {location}:{file.tell()}")
        write_array(file, row)
    return {".scp": lines} | _utt2spk(ids, labels)


def _write_npy(
    file: BinaryIO, path: Path, ids: Sequence[str], labels: _Labels, rows: Iterator[np.ndarray]
) -> _Lists:
    first = next(rows, np.empty(0, "<f4"))
    header = {"descr": "<f4", "fortran_order": False, "shape": (len(ids), len(first))}
    npy.write_array_header_1_0(file, header)
    file.write(first.data)
    file.writelines(row.data for row in rows)
    return {".ids": ids} | _utt2spk(ids, labels)


def _write_parquet(
    file: BinaryIO, path: Path, ids: Sequence[str], labels: _Labels, rows: Iterator[np.ndarray]
) -> _Lists:
    columns = {"id": pl.Series(ids, dtype=pl.String), "vector": pl.Series(np.array(list(rows)))}
    pl.DataFrame(
        columns | ({"speaker": pl.Series(labels, dtype=pl.String)} if any(labels) else {})
    ).write_parquet(file)
    return {}


def _utt2spk(ids: Sequence[str], labels: _Labels) -> _Lists:
    lines = [f"{quoted(name)} {quoted(label)}" for name, label in zip(ids, labels, strict=True) if label]
    return {".utt2spk": lines} if lines else {}


_WRITERS = {".ark": _write_ark, ".npy": _write_npy, ".parquet": _write_parquet}
