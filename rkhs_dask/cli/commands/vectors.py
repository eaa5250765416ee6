"""`rkhs-dask vectors`: the vectors of a config's system as files."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from rkhs_dask.cli.option_groups import JobOptions
from rkhs_dask.cli.options import ConfigFile, SkipBad, SystemName


class VectorFormat(StrEnum):
    """The file formats that `vectors` writes."""

    ark = "ark"
    npy = "npy"
    parquet = "parquet"


def vectors(
    config: ConfigFile,
    system: SystemName,
    output_directory: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new folder.")],
    vector_format: Annotated[VectorFormat, typer.Option("--format")] = VectorFormat.ark,
    *,
    job: JobOptions,
    skip_bad: SkipBad = False,
) -> None:
    """Write each recording's vector, as ark, npy or Parquet."""
    experiment = job.open_experiment(config)
    for path in experiment.export_vectors(
        system, output_directory, format=vector_format.value, skip_bad=skip_bad
    ):
        typer.echo(f"Wrote {path}")
