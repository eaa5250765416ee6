"""The page, the table and the Kaldi data directory of `group`."""

import logging
from collections import defaultdict
from collections.abc import Mapping

from rkhs_dask.corpus.intervals import merge_intervals
from rkhs_dask.corpus.manifests.commands import format_trim_command
from rkhs_dask.corpus.manifests.escapes import escape_name
from rkhs_dask.corpus.manifests.words import quoted
from rkhs_dask.corpus.recipes.output import Part, part_files
from rkhs_dask.corpus.records import Intervals, Source
from rkhs_dask.corpus.tables import Manifest
from rkhs_dask.report.archive.clips import ClipCollector, sample_names
from rkhs_dask.report.archive.context import ReportContext
from rkhs_dask.report.archive.listening import (
    MAX_CARDS,
    MAX_CLIPS_PER_CARD,
    Card,
    Section,
    render_listening_page,
)
from rkhs_dask.report.archive.output import encode_csv, write_page_files
from rkhs_dask.report.archive.times import format_intervals_cell
from rkhs_dask.turns import SPEAKER_MARKER

log = logging.getLogger(__name__)


def write_group_page(
    context: ReportContext, groups: Mapping[str, int], texts: Mapping[str, str] | None = None
) -> str:
    """Write `group/` for `groups`, the group number by entry name, and return the page's path.

    `texts` are the transcripts by recording name.
    """
    speaker_times = _get_speaker_times(context.manifest, groups)
    names_by_group, clips = defaultdict(list), ClipCollector()
    for name, number in groups.items():
        names_by_group[number].append(name)
    cards = [
        Card(
            f"group-{number}: {len(names):,} recording(s)"
            + ", of which these are a sample" * (len(names) > MAX_CLIPS_PER_CARD),
            [
                clips.add_turns(context, name, speaker_times[name])
                if name in speaker_times
                else clips.add_recording(context, name)
                for name in sample_names(names)
            ],
        )
        for number, names in sorted(names_by_group.items())[:MAX_CARDS]
    ]
    singleton_count = sum(len(names) == 1 for names in names_by_group.values())
    split_names = [name.rpartition(SPEAKER_MARKER)[0] for name in groups if SPEAKER_MARKER in name]
    split_count = len(set(split_names))
    recording_count = len(groups) - len(split_names) + split_count
    summary = (
        f"{recording_count:,} recordings are of about {len(names_by_group):,} speaker(s). "
        f"{singleton_count:,} of the groups hold a single recording."
    )
    if split_count:
        summary += f" {split_count:,} recording(s) have several speakers, who are grouped separately."
    sections = [Section("Largest groups", cards, len(names_by_group))]
    page = render_listening_page("Groups", summary, sections, context.skipped)
    table = _encode_table(groups, speaker_times)
    data_files = _encode_data_directory(context.manifest, groups) | _encode_texts(texts or {}, groups)
    return write_page_files(context, "group", page, table, clips, data_files)


def _get_speaker_times(manifest: Manifest, groups: Mapping[str, int]) -> dict[str, Intervals]:
    """Return the times of the turns of those of `groups` that are one speaker of a recording, by name."""
    if not any(SPEAKER_MARKER in name for name in groups):
        return {}
    return {
        entry.id: entry.source.intervals or ((entry.source.start, entry.source.end),)
        for entry in manifest.iter_entries()
        if SPEAKER_MARKER in entry.id and entry.id in groups and entry.source.end is not None
    }


def _encode_table(groups: Mapping[str, int], speaker_times: Mapping[str, Intervals]) -> bytes:
    """Return the CSV of `groups`. It has the column `segments` if there are `speaker_times`."""
    if not speaker_times:
        return encode_csv(("recording", "group"), groups.items())
    rows = (
        (name, number, format_intervals_cell(speaker_times.get(name, ()))) for name, number in groups.items()
    )
    return encode_csv(("recording", "group", "segments"), rows)


def _encode_data_directory(manifest: Manifest, groups: Mapping[str, int]) -> dict[str, bytes]:
    """Return the files of a Kaldi data directory with `groups` as speakers, and `wav.scp` if possible."""
    part, sources = Part(), _get_plain_sources(manifest)
    for name, number in groups.items():
        key = escape_name(name)
        part.speakers[key, f"group-{number}"] = None
        if sources:
            source = sources[name]
            location, intervals = escape_name(source.location), merge_intervals(source.intervals)
            if intervals or source.mix:
                part.audio[key] = format_trim_command(location, intervals, source.channel, source.mix), None
            else:
                part.audio[key] = location, source.channel
            if not intervals and (source.start or source.end):
                part.spans[key] = source.start, source.end
    return {name: text.encode() for name, text in part_files(part).items() if text}


def _encode_texts(texts: Mapping[str, str], groups: Mapping[str, int]) -> dict[str, bytes]:
    """Return Kaldi's file `text` for those of `groups` that have `texts`, or nothing if none has."""
    split_names = {name.rpartition(SPEAKER_MARKER)[0] for name in groups if name not in texts}
    if omitted := sorted(split_names & texts.keys()):
        message = "%d recording(s), first %s, have several speakers, so their transcripts are not in `text`"
        log.warning(message, len(omitted), omitted[0])
    rows = sorted((escape_name(name), texts[name]) for name in groups if name in texts)
    content = "".join(f"{quoted(key)} {text}".rstrip(" ") + "\n" for key, text in rows)
    return {"text": content.encode(errors="surrogateescape")} if rows else {}


def _get_plain_sources(manifest: Manifest) -> dict[str, Source] | None:
    """Return the sources of `manifest` by name, or None unless all are audio files that are not resampled."""
    sources = {}
    for entry in manifest.iter_entries():
        source = sources[entry.id] = entry.source
        if source.kind != "audio" or source.rate:
            return None
    return sources
