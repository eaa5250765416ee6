"""The argument SOURCE, which the shell expands to several arguments if it is a pattern of shards."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path


def join_sources(paths: Sequence[Path | str]) -> Path | list[str]:
    """Return `paths` as an `Archive` takes them. Only a single one can be a manifest or a vector file."""
    from rkhs_dask.corpus.shards.locations import restore_url

    return list(map(restore_url, paths)) if len(paths) > 1 else Path(paths[0])


def take_shards(source: Path, arguments: Sequence[str]) -> tuple[Path | list[str], list[str]]:
    """If `source` is a shard, join it with those that start `arguments`. Also return the other arguments."""
    from rkhs_dask.corpus.shards.locations import has_shard_suffix
    from rkhs_dask.corpus.vector_files import is_vector_file

    def is_shard(path: Path | str) -> bool:
        return has_shard_suffix(path) and not (Path(path).exists() and is_vector_file(Path(path)))

    shards = list(takewhile(is_shard, arguments)) if is_shard(source) else []
    return join_sources([source, *shards]), list(arguments[len(shards) :])
