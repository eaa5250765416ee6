"""`rkhs-dask diarize`: who spoke when, in a file or an archive."""

from pathlib import Path
from typing import Annotated

import typer

from rkhs_dask.cli.option_groups import ArchiveOptions
from rkhs_dask.cli.options import FalseAccept, Json
from rkhs_dask.cli.output import exit_if_incomplete, print_json, print_page_path, print_rows
from rkhs_dask.cli.sources import join_sources


def diarize(
    source: Annotated[
        list[Path],
        typer.Argument(
            metavar="SOURCE...",
            help="Audio files, a folder of them, a Kaldi data directory, a manifest or shards.",
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="DIRECTORY", help="Write STEM.rttm for each recording here.  [default: print RTTM]"
        ),
    ] = None,
    num_speakers: Annotated[
        int | None, typer.Option(metavar="N", help="The exact number in each recording.")
    ] = None,
    min_speakers: Annotated[int | None, typer.Option(metavar="N", help="The least number.")] = None,
    max_speakers: Annotated[int | None, typer.Option(metavar="N", help="The greatest number.")] = None,
    link: Annotated[
        bool, typer.Option("--link", help="Give a person one label across all recordings.")
    ] = False,
    transcripts: Annotated[
        Path | None,
        typer.Option(
            metavar="DIRECTORY", help="Add speakers to copies of these SRT, WebVTT or Whisper JSON files."
        ),
    ] = None,
    false_accept: FalseAccept = None,
    as_json: Json = False,
    *,
    options: ArchiveOptions,
) -> None:
    """Say who spoke when. With --model, enrolled people get their names."""
    from rkhs_dask.api.turn_output import choose_stems
    from rkhs_dask.corpus.manifests.rttm import encode_rttm

    archive = options.open_archive(join_sources(source))
    turns = archive.diarize(
        num_speakers=num_speakers,
        min_speakers=min_speakers,
        max_speakers=max_speakers,
        link=link,
        false_accept=false_accept,
        output=output,
        transcripts=transcripts,
    )
    print_page_path(archive.write_diarization(turns))
    if as_json:
        print_json(
            [
                {"recording": name, "start": turn.start, "end": turn.end, "speaker": turn.speaker}
                for name, recording_turns in turns.items()
                for turn in recording_turns
            ]
        )
    elif output:
        speakers = {
            name: list(dict.fromkeys(turn.speaker for turn in recording_turns))
            for name, recording_turns in turns.items()
        }
        print_rows(
            [
                ("recording", "speakers"),
                *((name, ", ".join(labels) or "no speech") for name, labels in speakers.items()),
            ]
        )
    else:
        typer.echo(
            b"".join(encode_rttm(stem, turns[name]) for name, stem in choose_stems(turns).items()), nl=False
        )
    exit_if_incomplete(archive)
