"""Ordering a corpus's segments into rows, and cutting the rows into shards that follow from the data alone.

Segments are ordered by a hash of their names, and a run of them is halved on the next bit of that hash until
it is small enough. So the order of the lists and the size of the cluster play no part, every shard is a fair
sample of the speakers, and a new recording changes one shard.
"""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from xxhash import xxh3_64_intdigest

from rkhs_dask.corpus.segments import number_rows
from rkhs_dask.corpus.source_columns import decode_text
from rkhs_dask.corpus.tables import Corpus
from rkhs_dask.pipeline.rows import RowTable, create_copy_table
from rkhs_dask.pipeline.scan import Scan

SHARD_SECONDS, SMALL_SHARD_SECONDS = 2400.0, 600.0
"""Expensive extractors cut each shard further, so that a small corpus keeps all workers busy too."""
GROUP_SEGMENTS, GROUP_EMBEDDINGS = 512, 16_384
"""A group is the shards whose vectors are handled together. Precomputed embeddings go in larger ones."""


class Purpose(NamedTuple):
    """Names a set of rows: those of the segments themselves, or of one kind of copies."""

    kind: Literal["real", "augment", "degraded", "calibration"]
    number: int = 0
    """Tells apart several sets of one kind."""


REAL = Purpose("real")


class Shards(NamedTuple):
    """The first row of each part of a `RowTable`, at four granularities. Each cuts the one before further."""

    pools: np.ndarray
    """A pool is the segments that occur in the same manifests, or the copies of one purpose."""
    groups: np.ndarray
    shards: np.ndarray
    small_shards: np.ndarray
    group_size: int

    @classmethod
    def create_single(cls, group_size: int) -> Shards:
        """Return one part at every granularity, for rows from which nothing is learned."""
        start = np.zeros(1, int)
        return cls(start, start, start, start, group_size)

    def get_starts(self, is_expensive: bool) -> np.ndarray:
        """Return the first row of each shard of an extractor."""
        return self.small_shards if is_expensive else self.shards


def find_parts(starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return, for each of `rows`, the index of its part among the parts that begin at `starts`."""
    return np.searchsorted(starts, rows, side="right") - 1


def hash_id(name: str) -> int:
    """Return the 64-bit XXH3 hash of `name`."""
    return xxh3_64_intdigest(name.encode(errors="surrogatepass"))


def hash_ids(names: pl.Series) -> np.ndarray:
    """Return `hash_id` of each of the encoded `names`."""
    if names.str.contains("\0", literal=True).any():
        return np.fromiter(map(hash_id, map(decode_text, names)), np.uint64, len(names))
    blocks = (
        names.slice(start, 1 << 16).cast(pl.Binary).to_list() for start in range(0, len(names) + 1, 1 << 16)
    )
    return np.concatenate(
        [np.fromiter(map(xxh3_64_intdigest, block), np.uint64, len(block)) for block in blocks]
    )


def list_distinct_entries(corpus: Corpus, segment_ids: Mapping[str, np.ndarray]) -> pl.DataFrame:
    """Return a row for each segment that `corpus` lists. `segment_ids` is by manifest.

    The columns are `segment_id`; `name`, `speaker` and `gender` of the segment's entry with the least name;
    and `roles`, with one bit for each manifest that lists it. The background's bit is 1.
    """
    roles = np.zeros(max(ids.max(initial=0) for ids in segment_ids.values()) + 1, np.uint8)
    tables = {}
    for index, (name, manifest) in enumerate(corpus.manifests.items()):
        roles[segment_ids[name]] |= 1 << index
        tables[id(manifest)] = manifest.table.select(
            "name", "speaker", "gender", segment_id=segment_ids[name]
        )
    entries = pl.concat(tables.values())
    if len(entries) > np.count_nonzero(roles):
        entries = entries.sort("name", maintain_order=True).unique("segment_id", keep="first")
    return entries.with_columns(roles=roles[entries["segment_id"].to_numpy()])


class Layout:
    """Gives each segment of `entries` one row. The background's rows come first, and `copies` last.

    `entries` is from `list_distinct_entries`. `enrollment_roles` has the enrollment manifests' bits.
    Without `has_labels`, the background's speakers are only placeholders.
    """

    def __init__(
        self,
        scan: Scan,
        entries: pl.DataFrame,
        enrollment_roles: int,
        copies: Mapping[Purpose, pl.DataFrame],
        group_size: int,
        has_labels: bool,
    ) -> None:
        ordered_ids, hashes = [], []
        for (roles,), pool in sorted(entries.partition_by("roles", as_dict=True).items()):
            is_enrollment = bool(roles & enrollment_roles) and pool["speaker"].count() > 0
            if group_size == GROUP_EMBEDDINGS and not (roles & 1 or is_enrollment):
                order, pool_hashes = _order_by_offset(scan, pool)
            else:
                order, pool_hashes = _order_pool(scan, pool, is_enrollment)
            ordered_ids.append(pool["segment_id"].to_numpy()[order])
            hashes.append(pool_hashes)
        segment_ids = np.concatenate(ordered_ids)
        self.segment_rows, entry_indices = np.full((2, len(scan.table)), -1, np.int32)
        """`segment_rows` is by segment id."""
        self.segment_rows[segment_ids] = np.arange(len(segment_ids))
        entry_indices[entries["segment_id"].to_numpy()] = np.arange(len(entries))
        self.purpose_rows = {REAL: np.arange(len(segment_ids), dtype=np.int32)}
        self.copy_rows: dict[Purpose, np.ndarray] = {}
        """The row of each copy, in the order of `copies`."""
        copy_tables, original_rows = [create_copy_table()], [self.purpose_rows[REAL]]
        for purpose, table in copies.items():
            original_ids = table["original_id"].fill_null(table["segment_ids"].list.first()).to_numpy()
            order, pool_hashes = _order_pool(scan, entries[entry_indices[original_ids]], False)
            self.purpose_rows[purpose] = sum(map(len, hashes)) + np.arange(len(table), dtype=np.int32)
            self.copy_rows[purpose] = self.purpose_rows[purpose][np.argsort(order)]
            copy_tables.append(table[order])
            original_rows.append(self.segment_rows[original_ids[order]])
            hashes.append(pool_hashes)
        self.rows = RowTable(scan, segment_ids, pl.concat(copy_tables))
        self.shards = _cut_shards(hashes, self.rows.seconds, group_size)

        self.background = self.purpose_rows[REAL][: (entries["roles"] == 1).sum()]
        background = entries[entry_indices[segment_ids[self.background]]]
        identities = background.select("speaker", pl.when(pl.col("speaker").is_null()).then("segment_id"))
        originals = np.minimum(np.concatenate(original_rows), len(background))
        self.speakers = np.append(number_rows(identities)[1], -1)[originals]
        """By row, for the background and its copies. A segment without a speaker is a speaker of its own."""
        self.genders = np.append(background["gender"].cast(pl.String).fill_null("").to_numpy(), "").astype(
            "U1"
        )[originals]
        """Likewise: `m`, `f` or the empty string."""
        self.is_labelled = np.append(background["speaker"].is_not_null().to_numpy() & has_labels, False)[
            originals
        ]
        """Likewise: whether `speakers` tells who speaks."""

    def get_background_rows(self, copy_count: int) -> np.ndarray:
        """Return the rows of the background and of its first `copy_count` augmented copies."""
        augmented = (self.purpose_rows[Purpose("augment", index + 1)] for index in range(copy_count))
        return np.concatenate([self.background, *augmented])


def _order_pool(scan: Scan, pool: pl.DataFrame, is_enrollment: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the order of the entries `pool`, and their hashes in that order.

    A model's segments stay together, so that enrolling it reads little. So do the segments and channels of
    one audio file, in order, so that it is decoded once.
    """
    segment_ids, sources = pool["segment_id"].to_numpy(), scan.table.sources
    is_audio = not scan.table.is_precomputed[segment_ids].any()
    pool = pool.with_columns(
        file=pl.col("name").min().over(pl.Series(sources.location_indices[segment_ids]))
        if is_audio
        else "name",
        start=sources.starts[segment_ids],
    )
    hashed = pool["speaker"].cast(pl.String).fill_null(pool["file"]) if is_enrollment else pool["file"]
    hashes = hash_ids(hashed)
    order = np.argsort(hashes)
    if (np.diff(hashes[order]) == 0).any():
        tie_breakers = ["file"] * is_audio + ["start", "name"]
        order = (
            pool.select(pl.arg_sort_by(pl.Series(hashes), *tie_breakers, maintain_order=True))
            .to_series()
            .to_numpy()
        )
    return order, hashes[order]


def _order_by_offset(scan: Scan, pool: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """As `_order_pool`, for embeddings whose order is free. Their files are then read sequentially."""
    segment_ids, sources = pool["segment_id"].to_numpy(), scan.table.sources
    file_hashes = hash_ids(scan.table.recordings["location"])[sources.location_indices[segment_ids]]
    positions = (file_hashes >> np.uint64(1)) + sources.offsets[segment_ids].astype(np.uint64)
    order = np.argsort(positions, kind="stable")
    return order, positions[order]


def _cut_shards(pool_hashes: list[np.ndarray], seconds: np.ndarray, group_size: int) -> Shards:
    starts: tuple[list[int], ...] = ([], [], [], [])
    offset = 0
    for hashes in filter(len, pool_hashes):
        elapsed = np.r_[0, seconds[offset : offset + len(hashes)].cumsum()]
        starts[0].append(offset)
        for group in _halve_rows(hashes, np.arange(len(hashes) + 1), range(len(hashes)), group_size):
            starts[1].append(offset + group.start)
            for shard in _halve_rows(hashes, elapsed, group, SHARD_SECONDS):
                starts[2].append(offset + shard.start)
                starts[3].extend(
                    offset + part.start for part in _halve_rows(hashes, elapsed, shard, SMALL_SHARD_SECONDS)
                )
        offset += len(hashes)
    pools, groups, shards, small_shards = map(np.array, starts)
    return Shards(pools, groups, shards, small_shards, group_size)


def _halve_rows(hashes: np.ndarray, cumulative: np.ndarray, rows: range, limit: float) -> Iterator[range]:
    """Split `rows` until each part has one row, or adds at most `limit` to `cumulative` (rows + 1,)."""
    if len(rows) == 1 or cumulative[rows.stop] - cumulative[rows.start] <= limit:
        yield rows
        return
    low, high = int(hashes[rows.start]), int(hashes[rows.stop - 1])
    split = len(rows) // 2  # for one file's segments, or one model's recordings
    if low != high:
        bit = (low ^ high).bit_length() - 1
        split = int(np.searchsorted(hashes[rows.start : rows.stop], np.uint64(high >> bit << bit)))
    yield from _halve_rows(hashes, cumulative, rows[:split], limit)
    yield from _halve_rows(hashes, cumulative, rows[split:], limit)
