"""Joining several background lists, and the adaptation recordings, into one manifest."""

import logging
from collections.abc import Sequence

import polars as pl

from rkhs_dask.corpus.manifests.data_directory import DataDirectory
from rkhs_dask.corpus.manifests.rows import has_duplicates
from rkhs_dask.corpus.tables import SOURCE_SCHEMA, Manifest

log = logging.getLogger(__name__)


def join_backgrounds(parts: Sequence[DataDirectory]) -> Manifest:
    """Join `parts`, less the sources that an earlier part has.

    An id or a speaker that an earlier part has gets the prefix `backgroundN/`: corpora number theirs anew.
    """
    joined = parts[0].manifest if parts else Manifest.from_entries()
    earlier_speakers = joined.table["speaker"]
    name, speaker = pl.col("name"), pl.col("speaker").cast(pl.String)
    for number, part in enumerate(parts[1:], 2):
        new_rows = part.manifest.table.with_row_index("row").join(
            joined.table, on=list(SOURCE_SCHEMA), how="anti", nulls_equal=True, maintain_order="left"
        )["row"]
        table, matrices = _gather_rows(part.manifest, new_rows)
        is_reused = (speaker != name) & pl.col("speaker").is_in(earlier_speakers.unique().implode())
        reused_speakers = table.select(speaker.filter(is_reused).unique()).to_series()
        if len(reused_speakers):
            message = "%s: %d speaker id(s) of an earlier background, such as %r, count as other people"
            log.warning(message, part.name, len(reused_speakers), reused_speakers.min())
        earlier_speakers = pl.concat([earlier_speakers, table["speaker"]])
        prefix = pl.lit(f"background{number}/")
        new_name = pl.when(name.is_in(joined.table["name"].implode())).then(prefix + name).otherwise(name)
        new_speaker = (
            pl.when(speaker == name).then(new_name).when(is_reused).then(prefix + speaker).otherwise(speaker)
        )
        table = table.with_columns(name=new_name, speaker=new_speaker.cast(pl.Categorical))
        joined = _concatenate_manifests(joined, Manifest(table, matrices))
    return joined


def add_adaptation(background: Manifest, adaptation: Manifest) -> Manifest:
    """Return `background` and then `adaptation`, without speakers and with the id prefix `adaptation/`."""
    if not len(adaptation):
        return background
    table = adaptation.table.with_columns(
        name="adaptation/" + pl.col("name"), speaker=pl.lit(None, pl.Categorical)
    )
    return _concatenate_manifests(background, Manifest(table, adaptation.matrices))


def _concatenate_manifests(*manifests: Manifest) -> Manifest:
    """Join `manifests`. Of two rows with one name, the later is kept.

    If only some have matrices, the sources of the others stand in for theirs.
    """
    joined = Manifest(pl.concat(manifest.table for manifest in manifests))
    if any(manifest.matrices is not None for manifest in manifests):
        joined.matrices = pl.concat(
            manifest.table[list(SOURCE_SCHEMA)] if manifest.matrices is None else manifest.matrices
            for manifest in manifests
        )
    if has_duplicates(joined.table["name"]):
        return Manifest(*_gather_rows(joined, joined.table["name"].is_last_distinct().arg_true()))
    return joined


def _gather_rows(manifest: Manifest, rows: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    return manifest.table[rows], None if manifest.matrices is None else manifest.matrices[rows]
