"""The locations of shards and of their members. A member's location is `SHARD/MEMBER`."""

import os
import re
import time
from collections.abc import Sequence
from typing import NamedTuple

from xxhash import xxh3_128_hexdigest

from rkhs_dask.corpus.audio.files import MISSING, fingerprints, is_url

SHARD_SUFFIXES = (".parquet", ".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst")
MEMBER_PATTERN = f"(?i)(?:{'|'.join(map(re.escape, SHARD_SUFFIXES))})/"
"""Occurs in the location of every member, and of any file in a directory that is named like a shard."""
REMOTE_STATUS_SECONDS = 5.0
"""How long the fingerprint of a remote shard is reused, so that opening a member costs no request."""
_MEMBER = re.compile(MEMBER_PATTERN)
_COLLAPSED_URL = re.compile(r"[a-z][a-z0-9]+:/(?=[^/])")
_remote_shards: dict[str, tuple[float, Shard | None]] = {}


class Shard(NamedTuple):
    """One version of a shard. `location` is an absolute path or a URL, and `size` is in bytes."""

    location: str
    fingerprint: str
    size: int

    @property
    def key(self) -> str:
        """A file name for what is derived from this version."""
        return xxh3_128_hexdigest(f"{self.location} {self.fingerprint}".encode(errors="surrogatepass"))


def has_shard_suffix(path: str | os.PathLike[str]) -> bool:
    """Return whether `path` is named like a shard."""
    return os.fspath(path).lower().endswith(SHARD_SUFFIXES)


def restore_url(path: str | os.PathLike[str]) -> str:
    """Return `path` as text. `Path` collapses `s3://bucket` to `s3:/bucket`, which is undone here."""
    text = os.fspath(path)
    if (match := _COLLAPSED_URL.match(text)) and not os.path.lexists(match[0]):
        return f"{match[0]}/{text[match.end() :]}"
    return text


def to_location(path: str | os.PathLike[str]) -> str:
    """Return `path` as a URL or an absolute path."""
    return text if is_url(text := restore_url(path)) else os.path.abspath(text)  # noqa: PTH100


def stat_shards(locations: Sequence[str]) -> list[Shard | None]:
    """Return the current version of each of `locations`, or None where there is no such file."""
    shards = list[Shard | None]()
    for location, fingerprint in zip(locations, fingerprints(locations), strict=True):
        if fingerprint in (MISSING, "0:"):  # the second is a prefix on an object store
            shards.append(None)
        else:
            shards.append(Shard(location, fingerprint, int(fingerprint.split(":")[not is_url(location)])))
        if is_url(location):
            _remote_shards[location] = time.monotonic(), shards[-1]
    return shards


def split_location(location: str) -> tuple[Shard, str] | None:
    """Return the shard and the member name of `location`, or None unless it leads through a shard."""
    for match in _MEMBER.finditer(location):
        shard_location = to_location(location[: match.end() - 1])
        stat_time, shard = _remote_shards.get(shard_location, (-REMOTE_STATUS_SECONDS, None))
        if time.monotonic() - stat_time >= REMOTE_STATUS_SECONDS:
            (shard,) = stat_shards([shard_location])
        if shard:
            return shard, location[match.end() :]
    return None


def get_file_location(location: str) -> str:
    """Return the location of the file that holds `location`: its shard's, or else its own."""
    return parts[0].location if (parts := split_location(location)) else location
