"""`rkhs-dask status`: the progress and the results of a config."""

import typer

from rkhs_dask.cli.commands.plan import print_stages
from rkhs_dask.cli.option_groups import JobOptions
from rkhs_dask.cli.options import Changes, ConfigFile


def status(config: ConfigFile, changes: Changes = None) -> None:
    """Show how far a config has come, and its current results."""
    from rkhs_dask.report.table import results_table, show

    experiment = JobOptions(changes=changes).open_experiment(config)
    state, metrics = experiment.status()
    typer.echo(f"Status: {state}")
    print_stages(experiment.plan())
    if metrics:
        show(results_table(metrics))
