"""The cache of per-row results. A pack is one entry of the store with the results of many rows.

A pack's record lists the content key of each of its rows. A job looks its rows up in all packs of the same
producer (a component with its settings and inputs), and writes new packs for only those that it lacks.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np

from rkhs_dask.engine.tasks import Graph, Ref, Stage
from rkhs_dask.pipeline.cache.content_keys import find_keys
from rkhs_dask.pipeline.rows import RowKeys
from rkhs_dask.storage.inline import decode_array, encode_array
from rkhs_dask.storage.keys import digest
from rkhs_dask.storage.permissions import PUBLIC, Access, decode_access, intersect_access
from rkhs_dask.storage.store import ChecksumError, Store

REMOTE_THREADS = 32
_PREFIX_LENGTH = 16
"""The first hexadecimal digits of a pack's name are those of its producer's key."""
Record = dict[str, Any]


def describe_pack(keys: np.ndarray, transient_offsets: Sequence[int] = ()) -> Record:
    """Return the attributes that every pack has. Later jobs compute the rows `transient_offsets` again."""
    return {"keys": encode_array(keys), "transient": list(transient_offsets)}


def split_packs(
    rows: np.ndarray, costs: np.ndarray, shards: np.ndarray, pools: np.ndarray, limit: float
) -> Iterator[np.ndarray]:
    """Split `rows` into packs whose `costs` add up to about `limit` at most. All arrays are (rows,).

    A run of equal `shards` is cut only if it exceeds `limit`. Small runs are joined, within one of `pools`.
    """
    cumulative = np.r_[0, costs.cumsum()]
    boundaries = np.flatnonzero((np.diff(shards) != 0) | (np.diff(pools) != 0)) + 1
    start = 0
    for stop, next_stop in zip([*boundaries, len(rows)], [*boundaries[1:], len(rows), 0], strict=False):
        can_grow = (
            stop < len(rows)
            and pools[stop] == pools[start]
            and cumulative[next_stop] - cumulative[start] <= limit
        )
        if stop > start and not can_grow:
            total = cumulative[stop] - cumulative[start]
            targets = (
                np.linspace(0, total, max(1, math.ceil(total / limit - 1e-6)) + 1)[1:-1] + cumulative[start]
            )
            yield from filter(
                len, np.split(rows[start:stop], np.searchsorted(cumulative[start:stop], targets))
            )
            start = stop


class PackIndex:
    """Where the results of the producer `producer_key` are stored for each row, or will be.

    `access_codes` (rows,) and `access` limit the permissions of the packs.
    """

    def __init__(
        self,
        graph: Graph,
        stage: Stage,
        producer_key: str,
        row_keys: RowKeys,
        access_codes: np.ndarray,
        access: Access = PUBLIC,
    ) -> None:
        self.graph, self.stage, self.producer_key, self.row_keys = graph, stage, producer_key, row_keys
        self._access_codes, self._access = access_codes, access
        self.pack_keys: list[str] = []
        self.records: dict[int, Record] = {}
        """By pack id, the attributes of the stored packs that hold any of the rows."""
        self._pack_ids, self._offsets = np.full((2, len(access_codes)), -1, np.int32)
        self._look_up_rows()

    def find_missing(self, is_required: np.ndarray) -> np.ndarray:
        """Return one row for each distinct key that the mask `is_required` selects and no pack holds."""
        is_missing = np.zeros(len(is_required), bool)
        is_missing[self.row_keys.first_rows[is_required]] = True
        return np.flatnonzero(is_missing & (self._pack_ids < 0)).astype(np.int32)

    def add_pack(self, rows: np.ndarray) -> int:
        """Plan a pack of `rows`, which are from `find_missing`, and return its id."""
        self._pack_ids[rows], self._offsets[rows] = len(self.pack_keys), np.arange(len(rows))
        suffix = digest([self.producer_key, self.row_keys.keys[rows]])[_PREFIX_LENGTH:]
        self.pack_keys.append(self.graph.choose_key(self._prefix + suffix))
        return len(self.pack_keys) - 1

    def locate_rows(self, rows: np.ndarray | slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """Return the pack id and the offset in that pack of each of `rows`; -1 for those in no pack."""
        first_rows = self.row_keys.first_rows[rows]
        return self._pack_ids[first_rows], self._offsets[first_rows]

    def get_ref(self, pack_id: int) -> Ref:
        """Return a pack's entry, without a task. Call it only after the last `add_pack`."""
        access = intersect_access([self._access, *self._pack_access.get(pack_id, ())])
        return Ref(self.graph.store.with_access(access), self.pack_keys[pack_id])

    def read_new_records(self) -> None:
        """Add the planned packs to `records`, once they are stored. This may raise `ChecksumError`."""
        pack_ids = [pack_id for pack_id in range(len(self.pack_keys)) if pack_id not in self.records]
        keys = [self.pack_keys[pack_id] for pack_id in pack_ids]
        self.records |= zip(pack_ids, self._map_keys(_read_without_keys, keys), strict=True)

    @property
    def _prefix(self) -> str:
        return f"{self.stage.name}/{self.producer_key[:_PREFIX_LENGTH]}"

    @cached_property
    def _pack_access(self) -> dict[int, list[Access]]:
        restricted = np.flatnonzero(self._access_codes)
        pack_ids, codes = self.locate_rows(restricted)[0], self._access_codes[restricted]
        accesses: dict[int, list[Access]] = {}
        for code in np.unique(codes).tolist():
            for pack_id in np.unique(pack_ids[codes == code]).tolist():
                accesses.setdefault(pack_id, []).append(decode_access(code))
        return accesses

    def _look_up_rows(self) -> None:
        keys = sorted(
            key for key in self.graph.store.finished(self.stage.name) if key.startswith(self._prefix)
        )
        packs, failures = [], []
        for key, record in zip(keys, self._map_keys(_try_read, keys), strict=True):
            if record is not None:
                row_keys = decode_array(record.pop("keys")) if record else np.zeros((0, 2), np.uint64)
                failed = np.array(record.get("transient", []), np.int32)
                offsets = np.delete(np.arange(len(row_keys), dtype=np.int32), failed)
                packs.append((key, record, row_keys[offsets], offsets))
                failures.append((key, record, row_keys[failed], failed))
                if not len(offsets):  # its replacement would have the same key
                    self.graph.stale_keys.add(key)
        packs += failures if self.graph.is_plan else []  # as the last run has left them
        if not packs:
            return
        pack_keys, records, stored_keys, stored_offsets = zip(*packs, strict=True)
        matches = find_keys(np.concatenate(stored_keys), self.row_keys.keys)
        rows = np.flatnonzero(matches >= 0)
        stored_ids = np.repeat(np.arange(len(packs)), list(map(len, stored_offsets)))[matches[rows]]
        is_used = np.bincount(stored_ids, minlength=len(packs)) > 0
        self._pack_ids[rows] = (is_used.cumsum() - 1)[stored_ids]
        self._offsets[rows] = np.concatenate(stored_offsets)[matches[rows]]
        self.pack_keys = [pack_keys[index] for index in np.flatnonzero(is_used)]
        self.records = {pack_id: records[index] for pack_id, index in enumerate(np.flatnonzero(is_used))}
        self.graph.notes |= {record["note"] for record in self.records.values() if record.get("note")}

    def _map_keys[Result](self, read: Callable[[Store, str], Result], keys: list[str]) -> list[Result]:
        store = self.graph.store
        with ThreadPoolExecutor(REMOTE_THREADS) as pool:
            return list((map if store.folder.is_local else pool.map)(read, [store] * len(keys), keys))


def _read_without_keys(store: Store, key: str) -> Record:
    return {name: value for name, value in store.attributes(key).items() if name != "keys"}


def _try_read(store: Store, key: str) -> Record | None:
    """Return a pack's attributes: none if its record is damaged, and None if it is another user's."""
    try:
        return store.attributes(key)
    except ChecksumError:
        return {}
    except PermissionError:
        return None
