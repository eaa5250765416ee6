"""`rkhs-dask identify`: the enrolled speaker of each recording."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rkhs_dask.cli.option_groups import ArchiveOptions, DecisionOptions, JobOptions
from rkhs_dask.cli.options import DEFAULT_WORK, AllowModules, Columns, ModelPath, Work
from rkhs_dask.cli.output import exit_if_incomplete, format_speaker_decision, print_json, print_rows
from rkhs_dask.cli.sources import join_sources
from rkhs_dask.turns import format_intervals

if TYPE_CHECKING:
    from rkhs_dask.api.archive import Archive
    from rkhs_dask.archive.identify import Identification

MANIFEST_SUFFIXES = (".rttm", ".json", ".jsonl", ".csv", ".tsv", ".list", ".lst", ".txt", ".parquet")
"""A single file with another suffix is taken to be one recording."""


def identify(
    model: ModelPath,
    audio: Annotated[
        list[str],
        typer.Argument(metavar="AUDIO...", help="Recordings, folders of them, shards, or one manifest."),
    ],
    options: DecisionOptions,
    columns: Columns = None,
    allow_modules: AllowModules = None,
    work: Work = DEFAULT_WORK,
    *,
    job: JobOptions,
) -> None:
    """Name the enrolled speakers in each recording. For one file, all are listed, best first."""
    if len(audio) > 1 or columns or _is_archive(audio[0]):
        archive_options = ArchiveOptions(
            model=model,
            segmentation=options.segmentation,
            allow_modules=allow_modules,
            channel=options.channel,
            columns=columns,
            work=work,
            job=job,
        )
        _identify_archive(archive_options.open_archive(join_sources(audio)), options)
    else:
        _identify_recording(model, audio[0], options, allow_modules or [])


def _is_archive(source: str) -> bool:
    from rkhs_dask.corpus.shards.locations import has_shard_suffix

    is_collection = Path(source).is_dir() or source.endswith("/") or has_shard_suffix(source)
    return is_collection or source.lower().removesuffix(".gz").endswith(MANIFEST_SUFFIXES)


def _identify_archive(archive: "Archive", options: DecisionOptions) -> None:
    identifications = archive.identify(false_accept=options.false_accept, min_speech=options.min_speech)
    if options.as_json:
        print_json(identifications)
    else:
        print_rows(map(_format_row, identifications))
    exit_if_incomplete(archive)


def _identify_recording(model: Path, audio: str, options: DecisionOptions, allow_modules: list[str]) -> None:
    from rkhs_dask.calibration.decision import get_identity
    from rkhs_dask.inference.verifier import Verifier

    verifier = Verifier(
        model, segmentation=options.segmentation, min_speech=options.min_speech, allow_modules=allow_modules
    )
    decisions = verifier.identify(audio, channel=options.channel, false_accept=options.false_accept)
    name, undecided = get_identity(decisions)
    if options.as_json:
        print_json(decisions)
    else:
        undecided_count = sum(bool(decision.undecided) for decision in decisions)
        caveat = f", but there is no decision on {undecided_count:,} of them" * bool(undecided_count)
        names = [decision.name for decision in decisions if decision.accept]
        other_count = decisions[0].speaker_count - len(names)
        answer = ", ".join(names) + f", and {other_count} unnamed speaker(s)" * bool(other_count)
        answer = answer if name else "no decision" if undecided else f"none of these{caveat}"
        notes = [] if name or undecided else _describe_weak_match(decisions[0].name, decisions[0].llr)
        typer.echo("\n".join([*map(format_speaker_decision, decisions), *notes, f"Answer: {answer}"]))
    raise typer.Exit(bool(undecided))


def _format_row(result: "Identification") -> list[str]:
    times = [format_intervals(result.segments)] * (result.speaker_count > 1)
    if result.name or result.undecided:
        return [result.recording, result.name or f"no decision, because {result.undecided}", *times]
    return [result.recording, "none of these", *times, *_describe_weak_match(result.closest, result.llr)]


def _describe_weak_match(closest: str, llr: float) -> list[str]:
    """Return a note on the rejected speaker `closest` if `llr` is positive, and otherwise no note."""
    return [f"{closest} is alike, but the evidence is too weak to name them"] * (llr > 0)
