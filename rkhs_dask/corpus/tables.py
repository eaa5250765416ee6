"""A corpus as polars tables. A row's index is its integer id.

Text is stored as `source_columns.encode_text` gives it. Looking up one row by name returns a record, for
messages and small samples; code that handles every row works on the tables.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap
from typing import Any

import numpy as np
import polars as pl

from rkhs_dask.corpus.records import ManifestEntry, Model, Trials
from rkhs_dask.corpus.source_columns import KINDS, decode_source, decode_text, encode_source, encode_text

SOURCE_SCHEMA: dict[str, Any] = {
    "location": pl.Categorical,
    "kind": pl.Enum(KINDS),
    "channel": pl.Int32,
    "start": pl.Float64,
    "end": pl.Float64,
    "offset": pl.Int64,
    "options": pl.Categorical,
}
"""The columns of a `Source`; see `source_columns`."""
GENDER = pl.Enum(["f", "m"])
MANIFEST_SCHEMA: dict[str, Any] = {
    "name": pl.String,
    "speaker": pl.Categorical,
    "gender": GENDER,
    "file": pl.Categorical,
    "line": pl.UInt32,
    **SOURCE_SCHEMA,
}
"""`file` and `line` give an entry's origin. Where `line` is null, `file` is the whole origin."""


def find_rows(names: pl.Series, queries: Iterable[str]) -> np.ndarray:
    """Return the (queries,) index of each of `queries` in the distinct `names`, or -1 where it is absent."""
    query_names = pl.Series("name", queries, pl.String)
    if len(names) == len(query_names) and names.equals(query_names):
        return np.arange(len(names), dtype=np.int32)
    index = names.to_frame("name").with_row_index("row")
    rows = query_names.to_frame().join(index, on="name", how="left", maintain_order="left")["row"]
    return rows.cast(pl.Int32).fill_null(-1).to_numpy()


class _NamedRows[Record](Mapping[str, Record]):
    """A table whose column `name` has distinct values."""

    table: pl.DataFrame

    def get_record(self, row: int) -> Record:
        """Return the record with the index `row`."""
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[str]:
        return map(decode_text, self.table["name"].to_list())

    def __getitem__(self, name: str) -> Record:
        names, order = self._sorted_names
        index = int(names.search_sorted(encoded := encode_text(name)))
        if index == len(names) or names[index] != encoded:
            raise KeyError(name)
        return self.get_record(order[index])

    @cached_property
    def _sorted_names(self) -> tuple[pl.Series, pl.Series]:
        order = self.table["name"].arg_sort()
        return self.table["name"].gather(order), order


class Manifest(_NamedRows[ManifestEntry]):
    """One list of recordings, such as a background or an archive. `table` has MANIFEST_SCHEMA.

    `matrices` has SOURCE_SCHEMA and the same rows, if the audio comes with precomputed matrices.
    """

    def __init__(self, table: pl.DataFrame, matrices: pl.DataFrame | None = None) -> None:
        self.table, self.matrices = table, matrices

    @classmethod
    def from_entries(cls, entries: Iterable[ManifestEntry] = ()) -> Manifest:
        """Build a manifest from `entries` with distinct ids."""
        rows = [
            (
                encode_text(entry.id),
                entry.speaker and encode_text(entry.speaker),
                entry.gender,
                encode_text(entry.origin),
                None,
                *encode_source(entry.source),
            )
            for entry in entries
        ]
        return cls(pl.DataFrame(rows, MANIFEST_SCHEMA, orient="row"))

    def get_record(self, row: int) -> ManifestEntry:
        return _decode_entry(*self.table.row(row))

    def iter_entries(self) -> Iterator[ManifestEntry]:
        """Yield all entries in order, without the lookup by name that `values` makes for each."""
        return starmap(_decode_entry, self.table.iter_rows())


def _decode_entry(
    name: str, speaker: str | None, gender: Any, file: str, line: int | None, *source: Any
) -> ManifestEntry:
    origin = decode_text(file) + ("" if line is None else f":{line}")
    return ManifestEntry(
        decode_text(name), decode_source(*source), origin, speaker and decode_text(speaker), gender
    )


class SpeakerModels(_NamedRows[Model]):
    """The speaker models of a set. `table` has the columns `name` and `gender`.

    `enrollments` has a row (`model_id`, `entry_id`) for each entry of `manifest` that enrolls a model. It is
    sorted by `model_id`, and every model has at least one row.
    """

    def __init__(self, table: pl.DataFrame, enrollments: pl.DataFrame, manifest: Manifest) -> None:
        self.table, self.enrollments, self._manifest = table, enrollments, manifest

    @classmethod
    def from_records(cls, models: Iterable[Model], manifest: Manifest) -> SpeakerModels:
        """Build the tables from `models`, whose recordings are entries of `manifest`."""
        models = list(models)
        rows = [(encode_text(model.id), model.gender) for model in models]
        names = [encode_text(name) for model in models for name in model.recordings]
        enrollments = {
            "model_id": np.repeat(
                np.arange(len(models), dtype=np.int32), [len(m.recordings) for m in models]
            ),
            "entry_id": find_rows(manifest.table["name"], names),
        }
        table = pl.DataFrame(rows, {"name": pl.String, "gender": GENDER}, orient="row")
        return cls(table, pl.DataFrame(enrollments), manifest)

    def get_record(self, row: int) -> Model:
        name, gender = self.table.row(row)
        start, stop = self.enrollments["model_id"].search_sorted(pl.Series([row, row + 1]))
        names = self._manifest.table["name"].gather(self.enrollments["entry_id"][start:stop])
        return Model(decode_text(name), tuple(map(decode_text, names)), gender)


@dataclass(frozen=True)
class TrialSet:
    """A dev or eval set. Every name in `trials` is a name of `models` or of `test`."""

    enroll: Manifest
    models: SpeakerModels
    test: Manifest
    trials: Trials

    @cached_property
    def model_ids(self) -> np.ndarray:
        """The row of `models` for each of `trials.model.names`."""
        return find_rows(self.models.table["name"], self.trials.model.names)

    @cached_property
    def test_ids(self) -> np.ndarray:
        """The row of `test` for each of `trials.test.names`."""
        return find_rows(self.test.table["name"], self.trials.test.names)


@dataclass(frozen=True)
class Corpus:
    """The background, and the dev and eval sets by name."""

    background: Manifest
    sets: dict[str, TrialSet]

    @property
    def manifests(self) -> dict[str, Manifest]:
        """Every manifest, by a name such as `dev.test`. One object may both enroll and be tested."""
        manifests = {"background": self.background}
        for name, trial_set in self.sets.items():
            manifests |= {f"{name}.enroll": trial_set.enroll, f"{name}.test": trial_set.test}
        return manifests

    @property
    def is_labelled(self) -> bool:
        """Whether the background names speakers. An id as its own speaker is Kaldi's way to give none."""
        return bool(self.background.table.select((pl.col("speaker") != pl.col("name")).any()).item())
