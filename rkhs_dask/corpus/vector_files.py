"""Reading the files that hold one vector a row: `X.npy` with `X.ids`, and Parquet."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import polars as pl

from rkhs_dask.corpus.manifests.rows import has_duplicates, split_lines
from rkhs_dask.corpus.manifests.text import read_blocks
from rkhs_dask.errors import UserError
from rkhs_dask.vector_math import squeeze_shape

_ID, _VECTOR, _SPEAKER = (
    ("id", "recording", "utterance", "utt"),
    ("vector", "embedding", "xvector"),
    ("speaker",),
)
"""Names for a Parquet file's columns. The first of each is the one that is written."""
_WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))
"""What `str.strip` removes."""


def is_vector_file(path: Path) -> bool:
    """Return whether `path` has the name of such a file, and is not a Parquet file of audio."""
    return path.suffix.lower() in (".npy", ".parquet") and not is_audio_parquet(path)


def is_audio_parquet(path: Path) -> bool:
    """Return whether `path` is a Parquet file with a column of bytes, and without ids and vectors."""
    if path.suffix.lower() != ".parquet":
        return False
    try:
        with path.open("rb") as file:
            schema = pl.scan_parquet(file).collect_schema()
    except OSError, pl.exceptions.PolarsError:
        return False
    names = {name.lower() for name in schema}
    return (names.isdisjoint(_ID) or names.isdisjoint(_VECTOR)) and any(
        dtype == pl.Binary or (isinstance(dtype, pl.Struct) and "bytes" in dtype.to_schema())
        for dtype in schema.values()
    )


def read_id_table(path: Path) -> pl.DataFrame:
    """Return the columns `name` and `speaker` for the rows of `path`. A speaker that it lacks is null."""
    speakers = None
    if path.suffix.lower() == ".parquet":
        ids, speakers = (_column(path, names) for names in (_ID, _SPEAKER))
        if ids is None or ids.null_count():
            raise UserError(f"{path}: needs a column `id`, with a value in every row")
        names = ids.cast(pl.String)
        _check_distinct(path, names)
    else:
        names = _read_id_file(path)
    speaker = pl.lit(speakers).cast(pl.String)
    return names.to_frame("name").with_columns(speaker=speaker)


def read_ids(path: Path) -> tuple[list[str], list[str | None]]:
    """Return the columns of `read_id_table` as lists."""
    names, speakers = read_id_table(path)
    return names.to_list(), speakers.to_list()


def _read_id_file(path: Path) -> pl.Series:
    """Return the ids in the `.ids` file beside the `.npy` file `path`."""
    if not (id_path := path.with_suffix(".ids")).exists():
        raise UserError(f"{path}: needs {id_path.name} beside it, with an id for each row")
    blocks = [split_lines(block).str.strip_chars(_WHITESPACE) for _, block in read_blocks(id_path)]
    names = pl.concat([pl.Series(dtype=pl.String), *(block.filter(block != "") for block in blocks)])
    if len(names) != (row_count := len(read_rows(path))):
        raise UserError(f"{id_path}: has {len(names):,} ids, and {path.name} has {row_count:,} rows")
    _check_distinct(id_path, names)
    return names


def read_rows(path: Path) -> np.ndarray:
    """Return the (rows, size) vectors, unchecked. The last file stays open, and a `.npy` file on its disk."""
    try:
        status = path.stat()
        rows = _rows(path, (status.st_mtime_ns, status.st_size))
    except (OSError, ValueError, EOFError, pl.exceptions.PolarsError) as error:
        raise UserError(f"{path}: cannot be read as one vector a row: {error}") from None
    rows = rows.reshape(squeeze_shape(rows.shape))
    if rows.ndim != 2 or rows.dtype.kind not in "fiu" or not rows.size:
        raise UserError(f"{path}: expected a matrix of numbers, not {rows.dtype} of shape {rows.shape}")
    return rows


@lru_cache(maxsize=1)
def _rows(path: Path, _version: object) -> np.ndarray:
    if path.suffix.lower() == ".npy":
        return np.load(path, mmap_mode="r", allow_pickle=False)
    if (column := _column(path, _VECTOR)) is None:
        raise UserError(f"{path}: has no column named {' or '.join(_VECTOR)}")
    shape, cell = [], column.drop_nulls()
    while cell.dtype in (pl.List, pl.Array) and len(cell):
        shape.append(len(cell := cell[0]))
    if len(shape) > 1:
        return column.cast(pl.Array(cell.dtype, tuple(shape))).to_numpy()
    return (column.list.to_array(shape[0]) if column.dtype == pl.List and shape else column).to_numpy()


def _column(path: Path, names: tuple[str, ...]) -> pl.Series | None:
    try:
        with path.open("rb") as file:  # polars cannot open a path that is not UTF-8
            table = pl.scan_parquet(file)
            present = {name.lower(): name for name in table.collect_schema()}
            found = next((present[name] for name in names if name in present), None)
            return table.select(pl.col(found)).collect().to_series() if found else None
    except (OSError, pl.exceptions.PolarsError) as error:
        raise UserError(f"{path}: cannot be read as Parquet: {error}") from None


def _check_distinct(path: Path, names: pl.Series) -> None:
    if has_duplicates(names):
        row = (~names.is_first_distinct()).arg_true()[0]
        first_row = (names == names[row]).arg_true()[0]
        raise UserError(f"{path}:{row + 1}: the id {names[row]!r} is also that of row {first_row + 1}")
