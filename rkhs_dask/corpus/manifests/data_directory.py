"""The entries of a list, joined with their speakers and genders."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from rkhs_dask.corpus.manifests.rows import has_duplicates
from rkhs_dask.corpus.tables import GENDER, MANIFEST_SCHEMA, Manifest, SpeakerModels, find_rows


@dataclass(frozen=True)
class DataDirectory:
    """The recordings of a background, an enrollment or a test list, and an enrollment's speaker models."""

    name: str
    manifest: Manifest
    models: SpeakerModels
    ids: pl.Series
    """What trials may name, even if its line has an error: models in an enrollment, otherwise recordings."""

    @classmethod
    def create_empty(cls, name: str) -> DataDirectory:
        """Return a directory without recordings."""
        manifest = Manifest.from_entries()
        return cls(name, manifest, SpeakerModels(*_NO_MODELS, manifest), manifest.table["name"])

    @classmethod
    def from_entries(
        cls,
        name: str,
        entries: pl.DataFrame,
        labels: pl.DataFrame,
        genders: pl.DataFrame,
        *,
        is_enrollment: bool,
    ) -> DataDirectory:
        """Join `entries` and their `file` with `labels` (LABEL_SCHEMA) and `genders` (GENDER_SCHEMA).

        Entries with an error are left out. Without `labels`, each recording of an enrollment is a model.
        """
        ids = labels["speaker"] if is_enrollment and len(labels) else entries["name"]
        if has_labels := len(labels) > 0:
            labels = labels.filter(pl.col("row") >= 0).sort("row", maintain_order=True)
            speakers = _get_first_speakers(labels, len(entries))
            keys = speakers.zip_with((speakers != "").fill_null(False), entries["name"])
        speaker = pl.lit(speakers if has_labels else None).cast(pl.Categorical)
        gender = _look_up_genders(genders, keys if has_labels else entries["name"])
        table = entries.with_columns(speaker=speaker, gender=gender)[list(MANIFEST_SCHEMA)]
        if table["location"].has_nulls():
            is_valid = table["location"].is_not_null().to_numpy()
            table, labels = table.filter(is_valid), labels.filter(is_valid[labels["row"].to_numpy()])
            new_rows = np.cumsum(is_valid, dtype=np.int32) - 1
            labels = labels.with_columns(row=new_rows[labels["row"].to_numpy()])
        manifest = Manifest(table)
        if not is_enrollment:
            model_tables = _NO_MODELS
        elif has_labels:
            model_tables = _group_by_speaker(labels, genders)
        else:
            model_tables = _list_recording_models(table)
        return cls(name, manifest, SpeakerModels(*model_tables, manifest), ids)

    def match_models(self, names: pl.Series) -> DataDirectory:
        """Return this enrollment with a model for each recording, if more of `names` fit those than its own.

        A list of pairs names recordings as its models, whether or not their speakers are known.
        """
        if not self.manifest.table["speaker"].count():
            return self
        recordings, known_count = self.manifest.table["name"], names.is_in(self.ids.implode()).sum()
        if known_count == len(names) or names.is_in(recordings.implode()).sum() <= known_count:
            return self
        models = SpeakerModels(*_list_recording_models(self.manifest.table), self.manifest)
        return replace(self, models=models, ids=recordings)

    def to_test_list(self, name: str) -> DataDirectory | None:
        """Return this error-free enrollment as the test list `name`; None if an entry has two models."""
        if len(self.models.enrollments) != len(self.manifest):
            return None
        return replace(self, name=name, ids=self.manifest.table["name"])


_NO_MODELS = (
    pl.DataFrame(schema={"name": pl.String, "gender": GENDER}),
    pl.DataFrame(schema={"model_id": pl.Int32, "entry_id": pl.Int32}),
)


def _list_recording_models(table: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the tables of `SpeakerModels`, with a model for each row of the manifest `table`."""
    rows = pl.Series(np.arange(len(table), dtype=np.int32))
    return table["name", "gender"], pl.DataFrame({"model_id": rows, "entry_id": rows})


def _get_first_speakers(labels: pl.DataFrame, entry_count: int) -> pl.Series:
    """Return the (entry_count,) first speaker of each entry, or null. `labels` is sorted by `row`."""
    if has_duplicates(labels["row"]):
        labels = labels.unique("row", keep="first", maintain_order=True)
    if len(labels) == entry_count:
        return labels["speaker"]
    return (
        pl.Series(dtype=pl.String)
        .extend_constant(None, entry_count)
        .scatter(labels["row"], labels["speaker"])
    )


def _look_up_genders(genders: pl.DataFrame, speakers: pl.Series) -> pl.Expr:
    """Return the gender of each of `speakers`, or null."""
    if genders.is_empty():
        return pl.lit(None, GENDER)
    rows = pl.Series(find_rows(genders["speaker"], speakers))
    return pl.lit(genders["gender"].gather(rows.set(rows < 0, None)))


def _group_by_speaker(labels: pl.DataFrame, genders: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the tables of `SpeakerModels`, with a model for each speaker in order of first appearance."""
    names = labels["speaker"].unique(maintain_order=True)
    enrollments = pl.DataFrame({"model_id": find_rows(names, labels["speaker"]), "entry_id": labels["row"]})
    table = names.to_frame("name").with_columns(gender=_look_up_genders(genders, names))
    return table, enrollments.sort("model_id", maintain_order=True)
