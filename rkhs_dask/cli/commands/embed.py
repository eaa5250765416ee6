"""`rkhs-dask embed`: an archive's vectors as a file."""

from pathlib import Path
from typing import Annotated

import typer

from rkhs_dask.cli.option_groups import ArchiveOptions
from rkhs_dask.cli.options import ArchiveSources
from rkhs_dask.cli.output import exit_if_incomplete, print_rows
from rkhs_dask.cli.sources import join_sources


def embed(
    source: ArchiveSources,
    output: Annotated[
        Path, typer.Argument(metavar="OUT", help="A name that ends in .ark, .npy or .parquet.")
    ],
    options: ArchiveOptions,
) -> None:
    """Write a vector for each recording."""
    archive = options.open_archive(join_sources(source))
    archive.save(output)
    print_rows([[f"Wrote {len(archive.recordings):,} vectors to {output}"]])
    exit_if_incomplete(archive)
