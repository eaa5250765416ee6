"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from rkhs_dask.errors import UserError

DEFAULT_WORK, DEFAULT_MIN_SPEECH = "work", 0.5
SOURCE_HELP = (
    "A folder of audio, a Kaldi data directory, a manifest, RTTM, Parquet, tar or zip shards, or vectors."
)

ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="A TOML config file.")]
SystemName = Annotated[str, typer.Argument(metavar="SYSTEM", help="A system of the config.")]
ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="The model file.")]
ArchiveSource = Annotated[
    Path,
    typer.Argument(metavar="SOURCE", help=SOURCE_HELP),
]
ArchiveSources = Annotated[list[Path], typer.Argument(metavar="SOURCE...", help=SOURCE_HELP)]

Changes = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Override a key, as in systems.paper.degree=5. Repeatable."
    ),
]
Workers = Annotated[
    int | None,
    typer.Option(
        min=1,
        help="Worker processes: to start here, to queue at most, or to wait for with --scheduler.  "
        "[default: one for each core]",
    ),
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Join this Dask scheduler.")]
SkipBad = Annotated[
    bool, typer.Option("--skip-bad", help="Go on without bad recordings; their trials reject.")
]
NetworkName = Annotated[
    str | None,
    typer.Option(metavar="N", help="An ONNX file, a folder or a hub name.  [default: CAM++, from the hub]"),
]
SegmentationName = Annotated[
    str | None,
    typer.Option(
        metavar="N",
        help="The network that finds speaker changes, named like --network; or none, if each channel has "
        "one speaker.  [default: the model file's, or pyannote's from the hub]",
    ),
]
SpeakerNumber = Annotated[
    int | None,
    typer.Option(
        min=1, metavar="N", help="Of a recording's several speakers, the one that diarize calls speaker_N."
    ),
]
ModelOption = Annotated[
    Path | None, typer.Option("--model", metavar="MODEL", help="Use this model file, and no network.")
]
FrontEnd = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="If the network does not say: 3d-speaker, wespeaker, nemo, redimnet2, speechbrain or waveform.",
    ),
]
Work = Annotated[str, typer.Option(metavar="FOLDER", help="Where embeddings are cached, and pages go.")]
Channel = Annotated[int | None, typer.Option(min=1, help="The channel to use, counted from 1.")]
Columns = Annotated[
    str | None,
    typer.Option(
        metavar="NAMES",
        help="A manifest's columns in order, as speaker,-,path; or by name, as speaker=client,length=-.",
    ),
]
MinSpeech = Annotated[float, typer.Option(min=0, help="Refuse less speech, in seconds.")]
AllowModules = Annotated[
    list[str] | None,
    typer.Option(
        "--allow-module", metavar="MODULE", help="Let the model file import its components from this module."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
FalseAccept = Annotated[
    float | None,
    typer.Option(metavar="RATE", help="The share of strangers that may be accepted, such as 0.001."),
]
Splits = Annotated[
    list[str] | None,
    typer.Option(
        "--split", metavar="NAME=SHARE", help="A split and its share, such as test=0.1; repeat for each."
    ),
]


def parse_numbers(assignments: list[str] | None, flag: str) -> dict[str, float]:
    """Return the values of the option `flag` by name. Each is `NAME=NUMBER` or `NAME=NUMBER%`."""
    numbers = {}
    for assignment in assignments or ():
        name, _, text = map(str.strip, assignment.partition("="))
        if name in numbers:
            raise UserError(f"{flag} names {name} twice")
        try:
            numbers[name] = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        except ValueError:
            raise UserError(f"{flag} takes NAME=NUMBER, once for each name, and not {assignment!r}") from None
    return numbers
