"""Finding the recordings that share audio with the background: the same file, channel and time."""

import math
from collections.abc import Iterator, Sequence

import polars as pl

from rkhs_dask.corpus.manifests.entries import decode_options
from rkhs_dask.corpus.manifests.rows import map_distinct
from rkhs_dask.corpus.manifests.validation import ValidationErrors
from rkhs_dask.corpus.real_paths import resolve_links
from rkhs_dask.corpus.tables import Manifest

_FILE = ["real_location", "offset"]
_TRACK = [*_FILE, "channel"]
_ANY_CHANNEL = -1


def report_overlap(background: Manifest, manifests: Sequence[Manifest], errors: ValidationErrors) -> None:
    """Report each entry of `manifests` that overlaps one of `background`."""
    files = _resolve_files([background, *manifests])
    background_files = files.filter(pl.col("manifest") == 0)
    is_shared = pl.col("real_location").is_in(background_files["real_location"].implode())
    if (shared_files := files.filter(pl.col("manifest") > 0, is_shared)).is_empty():
        return
    background_spans = _list_spans(background, background_files)
    reported = set()
    for index, manifest in enumerate(manifests, 1):
        spans = _list_spans(manifest, shared_files.filter(pl.col("manifest") == index))
        overlaps = _find_overlaps(spans, background_spans)
        origins = manifest.table["file", "line"][overlaps["row"]].rows()
        for origin, (row, background_row) in zip(origins, overlaps.iter_rows(), strict=True):
            if origin not in reported:
                _report_entry(manifest, row, background, background_row, errors)
        reported.update(origins)  # two manifests may come from one list


def _report_entry(
    manifest: Manifest, row: int, background: Manifest, background_row: int, errors: ValidationErrors
) -> None:
    entry = manifest.get_record(row)
    path, _, line = entry.origin.rpartition(":")

    def describe_overlap() -> Iterator[tuple[str, str]]:
        shared = background.get_record(background_row)
        cause = (
            f"{entry.id!r} shares its audio with the background's {shared.id!r} ({shared.origin}), "
            "which would flatter the result; take it out of the background"
        )
        yield line, cause

    errors.add_many(path, "recordings shared with the background", 1, describe_overlap())


def _resolve_files(manifests: Sequence[Manifest]) -> pl.DataFrame:
    """Return each distinct `location` of `manifests`, with its `real_location` and the index `manifest`."""
    parts = []
    for index, manifest in enumerate(manifests):
        locations = manifest.table["location"].unique()
        is_command = manifest.table["kind"] == "command"
        commands = manifest.table["location"].filter(is_command).implode()
        parts.append(
            locations.to_frame().with_columns(manifest=index, is_command=pl.col("location").is_in(commands))
        )
    files = pl.concat(parts).with_columns(real_location=pl.col("location").cast(pl.String))
    paths = files.filter(~pl.col("is_command"))
    return pl.concat(
        [files.filter("is_command"), paths.with_columns(real_location=resolve_links(paths["real_location"]))]
    )


def _list_spans(manifest: Manifest, files: pl.DataFrame) -> pl.DataFrame:
    """Return `row`, _TRACK, `start` and `end` for each contiguous part of the entries that lie in `files`."""
    spans = manifest.table["location", "offset", "channel", "start", "end", "options"].with_row_index("row")
    spans = spans.join(files["location", "real_location"], on="location", maintain_order="left")
    is_audio = manifest.table["kind"].gather(spans["row"]) == "audio"
    intervals = map_distinct(
        spans.select(pl.when(is_audio).then("options")),
        lambda options: [list(map(list, decode_options(options).intervals)) or None],
        {"intervals": pl.List(pl.List(pl.Float64))},
    )
    return (
        spans.hstack(intervals)
        .explode("intervals", keep_nulls=True)
        .select(
            "row",
            *_FILE,
            channel=pl.col("channel").fill_null(_ANY_CHANNEL),
            start=pl.coalesce(pl.col("intervals").list.first(), "start"),
            end=pl.coalesce(pl.col("intervals").list.last(), "end", math.inf),
        )
    )


def _find_overlaps(spans: pl.DataFrame, background_spans: pl.DataFrame) -> pl.DataFrame:
    """Return `row` for each of `spans` that overlaps any of `background_spans`, and `background_row`.

    Of several background spans, the one that ends last is taken.
    """
    tracks = spans[_TRACK].unique().with_row_index("track")
    channel, background_channel = pl.col("channel"), pl.col("channel_right")
    candidates = tracks.join(background_spans, on=_FILE, maintain_order="right").filter(
        (channel == background_channel) | (channel == _ANY_CHANNEL) | (background_channel == _ANY_CHANNEL)
    )
    # A span that ends no later than one that starts before it cannot be the one that ends last.
    candidates = candidates.sort("start", maintain_order=True).filter(
        pl.col("end") > pl.col("end").cum_max().shift(fill_value=-math.inf).over("track")
    )
    matches = (
        spans.with_row_index("order")
        .join(tracks, on=_TRACK)
        .sort("end")
        .join_asof(
            candidates.select("track", background_row="row", background_start="start", background_end="end"),
            left_on="end",
            right_on="background_start",
            by="track",
            allow_exact_matches=False,
            check_sortedness=False,
        )
    )
    return matches.filter(pl.col("background_end") > pl.col("start")).sort("order")["row", "background_row"]
