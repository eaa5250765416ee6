"""A user's own recordings: a folder per speaker, speakers in file names, or a table."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from rkhs_dask.corpus.audio.files import SUFFIXES
from rkhs_dask.corpus.manifests import words
from rkhs_dask.corpus.manifests.speakers import parse_genders
from rkhs_dask.corpus.manifests.table import Table
from rkhs_dask.corpus.manifests.trials import inspect_trials
from rkhs_dask.corpus.manifests.validation import ValidationErrors
from rkhs_dask.corpus.recipes.audio_directory import list_audio_directory
from rkhs_dask.corpus.recipes.files import find_audio
from rkhs_dask.corpus.recipes.manifest import read_manifest
from rkhs_dask.corpus.recipes.manifest_paths import PathLocator
from rkhs_dask.corpus.recipes.output import Part, Prepared, PreparedSet
from rkhs_dask.corpus.recipes.protocol import ProtocolSpec, Utterance, VoiceMatches, split_speakers
from rkhs_dask.corpus.recipes.turn_sources import read_turn_source
from rkhs_dask.corpus.shards.discovery import partition_sources
from rkhs_dask.corpus.shards.listing import list_shard_utterances
from rkhs_dask.errors import UserError

log = logging.getLogger(__name__)


def prepare_folders(
    source: Path | Sequence[str],
    design: ProtocolSpec,
    columns: Sequence[str] | None = None,
    channel: int | None = None,
    *,
    pattern: str | None = None,
    root: Path | None = None,
    match_voices: Callable[[Sequence[Utterance]], VoiceMatches] | None = None,
) -> Prepared:
    """Split a folder or table of recordings by speaker. `channel`, from 0, is the default channel.

    `pattern` finds the speaker in a file's name. A table's relative paths start at `root`.
    `match_voices` is as for `split_speakers`.
    """
    shards, source = partition_sources(source)
    if not isinstance(source, Path):
        if source:
            raise UserError(f"{source[0]}: several sources must all be Parquet, tar or zip shards")
        found = _list_shards(shards, columns, pattern)
    elif not source.exists():
        raise UserError(f"{source}: no such folder or table")
    elif not columns and (turns := read_turn_source(source, root)):
        found = turns if pattern else _select_labelled(turns, source)
    elif not source.is_dir() and not columns and _lists_pairs(source):
        return _pairs(source, channel, root)
    elif source.is_dir() and pattern:
        found = [Utterance("", path, "", str(path)) for path in find_audio(source)]
    else:
        found = (
            _list_labelled(source) if source.is_dir() else read_manifest(source, columns, not pattern, root)
        )
    found = _matched(found, pattern) if pattern else found
    found = [replace(one, channel=channel) if one.channel is None else one for one in found]
    return split_speakers(_with_plain_ids(found), design, match_voices)


def _list_shards(
    shards: Sequence[str], columns: Sequence[str] | None, pattern: str | None
) -> list[Utterance]:
    """List the recordings of `shards` that have a speaker, or with a `pattern` all of them."""
    utterances = [u for u in list_shard_utterances(shards, columns) if pattern or u.speaker]
    if not utterances:
        raise UserError(
            f"{shards[0]}: has no readable recording with a speaker; name the column or sidecar with "
            "`columns=speaker=FIELD`, or find speakers in file names with `pattern=`"
        )
    return utterances


def _select_labelled(turns: list[Utterance], source: Path) -> list[Utterance]:
    """Return the `turns` that have a speaker, and warn of the others."""
    labelled = [turn for turn in turns if turn.speaker]
    if len(labelled) < len(turns):
        log.warning("%s: skipped %d turn(s) without a speaker", source, len(turns) - len(labelled))
    return labelled


def _lists_pairs(path: Path) -> bool:
    names = Table(path, ValidationErrors(), {"model": "", "test": "", "path": words.PATH}).names or ()
    return {"model", "test"} <= set(names) and "path" not in names


def _pairs(path: Path, channel: int | None, root: Path | None) -> Prepared:
    """Take a list of trials between files as it is. It names no speakers, so there is no background."""
    findings, locate = ValidationErrors(), PathLocator(path, root).locate
    listed, enroll, test = inspect_trials(path, None, findings), Part(), Part()
    for part, column in ((enroll, listed.trials.model), (test, listed.trials.test)):
        files = {name: audio for name in column.names if (audio := Path(locate(name))).is_file()}
        if not files:
            raise UserError(
                f"{path}: lists trials between ids such as {column.names[0]!r}, which are not files; "
                "give it to `evaluate` as the key, or name it as `trials` in a config"
            )
        listed.report_unknown(column, "file", files, root or path.parent, findings)
        for name, audio in files.items():
            part.add(name, audio, name if part is enroll else None, None, channel)
    findings.raise_any()
    return Prepared(Part(), {"dev": PreparedSet(enroll, test, listed.trials)})


def _matched(utterances: list[Utterance], pattern: str) -> list[Utterance]:
    """Take speakers from file names, with any session, gender and conditions that the pattern names."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise UserError(f"`pattern=` is not a regular expression: {error}") from None
    group = "speaker" if "speaker" in compiled.groupindex else 1
    if group == 1 and (not compiled.groups or 1 in compiled.groupindex.values()):
        raise UserError(
            f"`pattern=` needs the speaker in brackets, as in '^([^_]+)_', and {pattern!r} has none"
        )
    matches = [
        match if (match := compiled.search(one.path.name)) and match[group] else None for one in utterances
    ]
    if unmatched := [one.path for one, match in zip(utterances, matches, strict=True) if match is None]:
        raise UserError(
            f"`pattern=` finds no speaker in {len(unmatched):,} file name(s), first {unmatched[0]}"
        )
    fields = [match.groupdict("") | {"speaker": match[group]} for match in matches if match]
    findings = ValidationErrors()
    stated = (
        (u.path.name, (f["speaker"], f["gender"]))
        for u, f in zip(utterances, fields, strict=True)
        if f.get("gender")
    )
    genders = parse_genders("`pattern=`", stated, findings)
    findings.raise_any()
    return [
        replace(
            one,
            speaker=own["speaker"],
            session=own.get("session") or one.session,
            gender=genders.get(own["speaker"]),
            conditions=(
                *one.conditions,
                *(o for o in own.items() if o[0] not in ("speaker", "session", "gender")),
            ),
        )
        for one, own in zip(utterances, fields, strict=True)
    ]


def _list_labelled(root: Path) -> list[Utterance]:
    """List the recordings under `root` that have a speaker."""
    utterances = list_audio_directory(root)
    labelled = [utterance for utterance in utterances if utterance.speaker]
    if not labelled:
        depth = min(len(utterance.path.parts) for utterance in utterances)
        loose = [utterance.path for utterance in utterances if len(utterance.path.parts) == depth]
        raise UserError(
            f"{len(loose)} recording(s), first {loose[0]}, lie in no speaker's folder; "
            "move them, give a table with path and speaker, or find speakers in file names with `pattern=`"
        )
    used = {utterance.path.relative_to(root).parts[0] for utterance in utterances}
    for directory in sorted(root.iterdir()):
        if directory.is_dir() and directory.name not in used and not directory.name.startswith("."):
            log.warning("%s holds no audio files (%s)", directory, ", ".join(SUFFIXES))
    return labelled


def _with_plain_ids(utterances: list[Utterance]) -> list[Utterance]:
    """Name speakers and recordings without white space or separators, and number those that would clash."""
    found = sorted(utterances, key=lambda one: (one.speaker, str(one.path), one.channel or 0, one.span[0]))
    names = list(dict.fromkeys(one.speaker for one in found))
    speakers = dict(zip(names, _distinct(names), strict=True))
    ids = _distinct([f"{speakers[one.speaker]}-{one.path.stem}" for one in found])
    return [replace(one, id=key, speaker=speakers[one.speaker]) for one, key in zip(found, ids, strict=True)]


def _distinct(names: list[str]) -> list[str]:
    plain = [re.sub(r'^#|[\s,;"]+', "_", name) for name in names]
    taken, copies, result = set(plain), dict[str, int](), []
    for name in plain:
        unique = name
        while name in copies and unique in taken:
            copies[name] += 1
            unique = f"{name}-{copies[name]}"
        copies.setdefault(name, 1)
        taken.add(unique)
        result.append(unique)
    return result
