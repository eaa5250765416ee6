"""`rkhs-dask search`: an archive's recordings, ranked against one speaker."""

from typing import Annotated

import typer

from rkhs_dask.cli.option_groups import ArchiveOptions
from rkhs_dask.cli.options import DEFAULT_MIN_SPEECH, ArchiveSource, Json, MinSpeech, SpeakerNumber
from rkhs_dask.cli.output import exit_if_incomplete, print_json, print_page_path, print_rows
from rkhs_dask.cli.sources import take_shards
from rkhs_dask.turns import format_intervals

DEFAULT_ROW_COUNT = 20


def search(
    source: ArchiveSource,
    audio: Annotated[list[str], typer.Argument(metavar="AUDIO", help="Recordings of the voice to look for.")],
    as_json: Json = False,
    top: Annotated[
        int | None,
        typer.Option(min=1, help="List so many, and any more that are accepted: 20, or 10,000 with --json."),
    ] = None,
    speaker: SpeakerNumber = None,
    min_speech: MinSpeech = DEFAULT_MIN_SPEECH,
    *,
    options: ArchiveOptions,
) -> None:
    """Rank an archive against one voice, best first."""
    sources, audio = take_shards(source, audio)
    archive, row_count = options.open_archive(sources), top or DEFAULT_ROW_COUNT
    matches = archive.search(*audio, speaker=speaker, min_speech=min_speech, **({"top": top} if top else {}))
    print_page_path(archive.write_search(matches, *audio))
    for cause in dict.fromkeys(match.undecided for match in matches[:row_count] if match.undecided):
        typer.echo(f"There is no decision where {cause}.", err=True)
    if as_json:
        print_json(matches)
    else:
        rows = [
            (
                match.recording,
                match.verdict,
                f"{match.llr:.2f}" * match.has_llr,
                f"{match.score:.4f}",
                format_intervals(match.segments) * (match.speaker_count > 1),
            )
            for rank, match in enumerate(matches)
            if match.accept or rank < row_count
        ]
        print_rows([("recording", "decision", "llr", "score", "turns" * any(row[-1] for row in rows)), *rows])
    exit_if_incomplete(archive)
