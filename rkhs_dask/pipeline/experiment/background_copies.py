"""Copies of the background's recordings, from which a back end learns what says nothing about a speaker."""

from collections.abc import Iterable
from itertools import cycle

import numpy as np
import polars as pl

from rkhs_dask.config.system_spec import SystemSpec
from rkhs_dask.pipeline.rows import CopySpec, create_copy_table
from rkhs_dask.pipeline.sharding import Purpose, hash_ids

_KINDS = ["coloured", "gsm", "white", "joined", "coloured", "gsm", "pink", "hum", "white", "gsm", "joined"]
EXCERPT_SECONDS, SNR_DB = 16.0, (5, 20)
JOINED_RECORDINGS, JOINED_SECONDS = 6, 4.0


def list_purposes(spec: SystemSpec) -> list[Purpose]:
    """Return the sets of copies of the background that the system `spec` learns from."""
    usage = spec.background
    degraded = (
        [Purpose("degraded", usage.degraded)] if usage.degraded and spec.backend.background_limit else []
    )
    return [*(Purpose("augment", index + 1) for index in range(usage.augment)), *degraded]


def plan_background_copies(
    background: pl.DataFrame, specs: Iterable[SystemSpec]
) -> dict[Purpose, pl.DataFrame]:
    """Return the copies that `specs` need, by purpose. `background` is from `list_distinct_entries`."""
    copies = {}
    for purpose in dict.fromkeys(purpose for spec in specs for purpose in list_purposes(spec)):
        if purpose.kind == "degraded":
            copies[purpose] = create_copy_table(_plan_degraded(background, purpose.number))
        else:
            template = create_copy_table([CopySpec((0,), channel=purpose.number)]).drop("segment_ids")
            originals = background.select(segment_ids=pl.concat_list("segment_id"))
            copies[purpose] = originals.join(template, how="cross", maintain_order="left")
    return copies


def _plan_degraded(background: pl.DataFrame, count: int) -> list[CopySpec]:
    """Return up to `count` excerpts with noise, hum or a codec, and joins of one speaker's recordings.

    Two recordings that share any of these would otherwise seem to share a voice.
    """
    ordered = background.with_columns(seed=hash_ids(background["name"])).sort("seed")
    by_speaker = ordered.group_by("speaker").agg(speaker_segments="segment_id")
    originals = ordered.head(count).join(by_speaker, "speaker", "left", maintain_order="left")
    copies = []
    for (segment_id, seed, speaker_segments), kind in zip(
        originals.select("segment_id", "seed", "speaker_segments").iter_rows(), cycle(_KINDS)
    ):
        rng = np.random.default_rng(seed)
        if kind != "joined":
            copies.append(CopySpec((segment_id,), EXCERPT_SECONDS, kind, rng.uniform(*SNR_DB), seed=seed))
        elif len(speaker_segments or ()) > 1:
            indices = rng.permutation(len(speaker_segments))[:JOINED_RECORDINGS]
            joined_ids = tuple(speaker_segments[index] for index in indices)
            copies.append(CopySpec(joined_ids, JOINED_SECONDS, seed=seed, original_id=segment_id))
    return copies
