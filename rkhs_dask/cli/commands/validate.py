"""`rkhs-dask validate`: the problems in a config's corpus."""

import typer

from rkhs_dask.cli.messages import FlagFormatter
from rkhs_dask.cli.option_groups import JobOptions
from rkhs_dask.cli.options import Changes, ConfigFile


def validate(context: typer.Context, config: ConfigFile, changes: Changes = None) -> None:
    """List every problem in the lists and the audio's headers."""
    problems = JobOptions(changes=changes).open_experiment(config).validate()
    lines = map(
        FlagFormatter(context.find_root().command, lambda: context.info_name).format_message, problems
    )
    typer.echo("\n".join([*lines, f"{len(problems):,} problem(s)."]) if problems else "No problems found.")
    raise typer.Exit(bool(problems))
