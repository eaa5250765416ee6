"""Time embedding from shards beside the same loose files, in CPU seconds with empty caches."""

import argparse
import shutil
import tarfile
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client

from rkhs_dask import Archive
from rkhs_dask.corpus.archive import list_archive
from rkhs_dask.corpus.recipes.files import find_audio

FORMATS = ("tar", "tar.gz", "zip", "parquet")


def write_shard(path: Path, files: dict[str, Path]) -> None:
    """Write `files`, which are by member name, in the format of the suffix of `path`."""
    if path.suffix == ".parquet":
        audio = [{"bytes": file.read_bytes(), "path": name} for name, file in files.items()]
        pq.write_table(pa.table({"audio": audio}), path, row_group_size=100)
    elif path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as zip_file:
            for name, file in files.items():
                zip_file.write(file, name)
    else:
        with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w", dereference=True) as tar_file:
            for name, file in files.items():
                tar_file.add(file, name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path, help="a directory of recordings")
    parser.add_argument("--network", help="by default CAM++, from the hub")
    parser.add_argument("--step", type=int, default=1, help="use one recording in so many")
    arguments = parser.parse_args()
    paths = find_audio(arguments.audio)[:: arguments.step]
    with (
        tempfile.TemporaryDirectory() as name,
        Client(
            processes=False,
            n_workers=1,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            protocol="tcp",
        ) as client,
    ):
        directory = Path(name)
        (directory / "loose").mkdir()
        files = {f"{index:07}{path.suffix}": path for index, path in enumerate(paths)}
        for member, path in files.items():
            shutil.copy(path, directory / "loose" / member)
        for suffix in FORMATS:
            write_shard(directory / f"shard.{suffix}", files)
        options = {"network": arguments.network, "client": client, "quiet": True}
        Archive(paths[:8], work=directory / "warm-up", **options).vectors  # noqa: B018
        expected = None
        for index, source in enumerate(["loose", *(f"shard.{suffix}" for suffix in FORMATS), "loose"]):
            start = time.process_time()
            list_archive(directory / source)
            listing_seconds = time.process_time() - start
            vectors = Archive(directory / source, work=directory / f"work-{index}", **options).vectors
            seconds = time.process_time() - start
            expected = vectors if expected is None else expected
            assert np.array_equal(vectors, expected)
            print(
                f"{source}: {len(vectors):,} recordings, {seconds:.1f} s, listing {listing_seconds:.2f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
