"""`rkhs-dask clean`: removal of unused cache entries."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal

from rkhs_dask.cli.option_groups import JobOptions
from rkhs_dask.cli.options import (
    Changes,
)


def clean(
    configs: Annotated[
        list[Path], typer.Argument(metavar="CONFIG", help="All configs that share the work folder.")
    ],
    changes: Changes = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Show, then free, cached stages that these configs do not use."""

    def confirm_removal(sizes: dict[str, int]) -> bool:
        stages = Counter(key.partition("/")[0] for key in sizes)
        for stage, count in sorted(stages.items()):
            size = sum(size for key, size in sizes.items() if key.startswith(f"{stage}/"))
            typer.echo(f"{stage}: {count:,} unused entries, {decimal(size)}")
        typer.echo("To keep what a run with --set made, give the same --set here.")
        return yes or typer.confirm("Remove them?", abort=True)

    first, *others = map(JobOptions(changes=changes).open_experiment, configs)
    removed = first.clean(others, confirm=confirm_removal)
    typer.echo(f"Freed {decimal(sum(removed.values()))}." if removed else "Nothing to remove.")
