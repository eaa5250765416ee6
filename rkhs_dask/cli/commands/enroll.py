"""`rkhs-dask enroll`: enrollment of one speaker, or of a directory of speakers."""

from pathlib import Path
from typing import Annotated

import typer

from rkhs_dask.cli.option_groups import ArchiveOptions, JobOptions
from rkhs_dask.cli.options import (
    DEFAULT_MIN_SPEECH,
    DEFAULT_WORK,
    AllowModules,
    Channel,
    Columns,
    FrontEnd,
    MinSpeech,
    ModelPath,
    NetworkName,
    SegmentationName,
    SpeakerNumber,
    Work,
)
from rkhs_dask.cli.output import exit_if_incomplete, print_rows
from rkhs_dask.cli.sources import take_shards
from rkhs_dask.errors import UserError

MAX_PRINTED_NAMES = 20


def enroll(
    model: ModelPath,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The speaker's name.")] = None,
    audio: Annotated[list[str] | None, typer.Argument(metavar="[AUDIO]...", help="Their recordings.")] = None,
    directory: Annotated[
        Path | None,
        typer.Option("--folder", metavar="FOLDER", help="Enrol each subfolder, or a manifest's speakers."),
    ] = None,
    gender: Annotated[str | None, typer.Option(help="m or f, for systems that match genders.")] = None,
    channel: Channel = None,
    columns: Columns = None,
    speaker: SpeakerNumber = None,
    replace: Annotated[bool, typer.Option("--replace", help="Enrol anew a name that exists.")] = False,
    min_speech: MinSpeech = DEFAULT_MIN_SPEECH,
    allow_modules: AllowModules = None,
    network: NetworkName = None,
    segmentation: SegmentationName = None,
    front_end: FrontEnd = None,
    work: Work = DEFAULT_WORK,
    *,
    job: JobOptions,
) -> None:
    """Add speakers to a model file, which is created if it does not exist."""
    existing_model = model if model.exists() else None
    if existing_model and (network or front_end):
        _check_network(model, allow_modules or [], network, front_end)
        network = front_end = None
    source, arguments = (
        take_shards(directory, [name, *(audio or [])]) if directory and name else (directory, [])
    )
    if source and not (arguments or gender or speaker):
        options = ArchiveOptions(
            network=network,
            segmentation=segmentation,
            model=existing_model,
            allow_modules=allow_modules,
            front_end=front_end,
            channel=channel,
            columns=columns,
            work=work,
            job=job,
        )
        archive = options.open_archive(source)
        names = archive.enroll(model, replace=replace, min_speech=min_speech)
        name_list = f": {', '.join(names)}" * (0 < len(names) <= MAX_PRINTED_NAMES)
        print_rows([[f"Enrolled {len(names):,} speaker(s) in {model}{name_list}"]])
        exit_if_incomplete(archive)
        return
    if directory or not (name and audio):
        raise UserError("give either a NAME and recordings, or --folder without --gender and --speaker")
    if columns:
        raise UserError("--columns requires a manifest as --folder")
    if Path(name).suffix and Path(name).is_file():
        raise UserError(f"{name} is a file: give the speaker's NAME before the recordings")

    from rkhs_dask.inference.verifier import Verifier

    if existing_model:
        verifier = Verifier(
            model, segmentation=segmentation, min_speech=min_speech, allow_modules=allow_modules or ()
        )
        enrolled_gender = verifier.enroll(
            name, *audio, gender=gender, channel=channel, speaker=speaker, replace=replace
        )
        note = f", as gender {enrolled_gender} going by the voice (see --gender)"
        typer.echo(f"Enrolled {name}{note if enrolled_gender and not gender else ''}")
    else:
        verifier = Verifier(
            network=network, segmentation=segmentation, front_end=front_end, min_speech=min_speech
        )
        verifier.enroll(name, *audio, gender=gender, channel=channel, speaker=speaker)
        verifier.save(model)
        typer.echo(f"Enrolled {name} in the new model file {model}")


def _check_network(model: Path, allow_modules: list[str], network: str | None, front_end: str | None) -> None:
    """Raise UserError unless the model file `model` holds `network` with `front_end`."""
    from rkhs_dask.inference.model_format import open_recognizer
    from rkhs_dask.inference.network_recognizer import uses_network
    from rkhs_dask.storage.model_file import ModelFile

    if not uses_network(open_recognizer(ModelFile(model), allow_modules), network, front_end):
        raise UserError(
            f"{model} keeps its own network, which is another: leave out --network and --front-end"
        )
