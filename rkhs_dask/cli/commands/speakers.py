"""`rkhs-dask speakers`: the enrolled speakers of a model file."""

from typing import Annotated

import typer

from rkhs_dask.cli.options import ModelPath


def speakers(
    model: ModelPath,
    remove: Annotated[str | None, typer.Option(metavar="NAME", help="First remove this speaker.")] = None,
) -> None:
    """List or remove a model's speakers."""
    from rkhs_dask.storage.model_file import ModelFile

    model_file = ModelFile(model)
    if remove is not None:
        model_file.remove(remove)
        typer.echo(f"Removed {remove!r}. {len(model_file.names()):,} speaker(s) remain.", err=True)
    for name in model_file.names():
        typer.echo(name)
