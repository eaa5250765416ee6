"""`rkhs-dask export`: a config's system as a model file."""

import typer

from rkhs_dask.cli.option_groups import JobOptions
from rkhs_dask.cli.options import ConfigFile, ModelPath, SkipBad, SystemName


def export(
    config: ConfigFile, system: SystemName, model: ModelPath, job: JobOptions, skip_bad: SkipBad = False
) -> None:
    """Write a system, with its calibration, as one model file."""
    job.open_experiment(config).export(system, model, skip_bad=skip_bad)
    typer.echo(f"Wrote {model}")
