"""`rkhs-dask run`: the scores and metrics of a config."""

import typer

from rkhs_dask.cli.option_groups import JobOptions
from rkhs_dask.cli.options import ConfigFile, SkipBad


def run(config: ConfigFile, job: JobOptions, skip_bad: SkipBad = False) -> None:
    """Score every trial with every system. Finished stages are reused."""
    experiment = job.open_experiment(config)
    metrics = experiment.run(skip_bad=skip_bad)

    from rkhs_dask.report.table import results_table, show

    if metrics:
        show(results_table(metrics))
        typer.echo(f"Scores, metrics.json and report.html are in {experiment.results}")
