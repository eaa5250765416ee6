"""Subsets of shards: one shard of the source's format for each split, from one pass over the source."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from rkhs_dask.corpus.shards.discovery import partition_sources
from rkhs_dask.corpus.shards.index import get_format
from rkhs_dask.corpus.subsets.request import SubsetRequest
from rkhs_dask.corpus.subsets.shards.files import write_file_splits
from rkhs_dask.corpus.subsets.shards.selection import select_members
from rkhs_dask.errors import UserError


def list_paths(
    source: Path | Sequence[str], output_directory: Path, split_names: Sequence[str]
) -> list[Path]:
    """Return a Parquet, zip or uncompressed tar file for each of `split_names`."""
    shards, others = partition_sources(source)
    by_format = {get_format(shard): shard for shard in shards}
    if others or len(by_format) > 1:
        first, second, *_ = *by_format.values(), *([] if isinstance(others, Path) else others)
        raise UserError(f"{first} and {second} have different formats, so no one file can hold their subsets")
    paths = [output_directory / f"{split}.{get_format(shards[0])}" for split in split_names]
    for path in filter(Path.exists, paths):
        if any(shard.exists() and path.samefile(shard) for shard in map(Path, shards)):
            raise UserError(
                f"{path}: is a shard of the source, which is never replaced; choose another output directory"
            )
    return paths


def write_splits(request: SubsetRequest) -> None:
    """Write each split's recordings in the order of the source. An error removes the files."""
    paths = list_paths(request.source, request.output_directory, request.split_names)
    selections = select_members(request, partition_sources(request.source)[0])
    try:
        with ExitStack() as stack:
            files = {
                split: stack.enter_context(path.open("wb"))
                for split, path in zip(request.split_names, paths, strict=True)
            }
            if paths[0].suffix == ".parquet":
                from rkhs_dask.corpus.subsets.shards.parquet import write_parquet_splits

                write_parquet_splits(selections, files)
            else:
                write_file_splits(selections, files)
    except BaseException:
        for path in paths:
            path.unlink(missing_ok=True)
        raise
