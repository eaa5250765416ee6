"""The tables in which the stages `digests` and `headers` remember what they have read."""

import io
from dataclasses import dataclass

import polars as pl

from rkhs_dask import __version__
from rkhs_dask.pipeline import STORE_DIRECTORY
from rkhs_dask.storage.checked_file import read_checked, write_checked
from rkhs_dask.storage.folder import Folder


@dataclass(frozen=True)
class ScanCache:
    """Parquet files in the store of `work`. A missing or damaged one only costs time."""

    work: Folder

    @property
    def _directory(self) -> Folder:
        return self.work / STORE_DIRECTORY / "scan"

    def read_table(self, name: str, schema: pl.Schema) -> pl.DataFrame:
        """Return the table `name`, or an empty one with `schema` unless this release wrote it."""
        version, _, content = (read_checked(self._directory, name) or b"").partition(b"\n")
        return pl.read_parquet(io.BytesIO(content)) if version == __version__.encode() else schema.to_frame()

    def write_table(self, name: str, table: pl.DataFrame) -> None:
        """Replace the table `name`, unless no job has created the store."""
        if not (self.work / STORE_DIRECTORY).names():
            return
        table.write_parquet(content := io.BytesIO(), compression="lz4", statistics=False)
        directory = self._directory.for_sources(
            [self.work.access, f"{self._directory}/{name}"]
        )  # old rows stay
        write_checked(directory, name, b"\n".join([__version__.encode(), content.getbuffer()]))
