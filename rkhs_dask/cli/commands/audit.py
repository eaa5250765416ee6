"""`rkhs-dask audit`: label errors, duplicates and leaks."""

from pathlib import Path
from typing import Annotated

import typer

from rkhs_dask.cli.option_groups import ArchiveOptions
from rkhs_dask.cli.options import ArchiveSource, Json
from rkhs_dask.cli.output import exit_if_incomplete, print_json, print_page_path, print_rows
from rkhs_dask.cli.sources import take_shards
from rkhs_dask.errors import UserError


def audit(
    source: ArchiveSource,
    other: Annotated[
        list[str] | None,
        typer.Argument(metavar="[OTHER]", help="A second corpus or split, to look for leaks into."),
    ] = None,
    other_columns: Annotated[
        str | None, typer.Option(metavar="NAMES", help="The columns of OTHER, if --columns does not fit it.")
    ] = None,
    as_json: Json = False,
    *,
    options: ArchiveOptions,
) -> None:
    """Find wrong labels, several speakers, copies, poor audio, and leaks between two corpora."""
    from rkhs_dask.report.archive.audit_page import list_audit_rows
    from rkhs_dask.report.archive.findings_table import convert_audit

    if other_columns and not other:
        raise UserError("--other-columns requires OTHER")
    archive, *others = options.open_archives(_split_corpora(source, other or []), other_columns)
    result = archive.audit(*others)
    print_page_path(archive.write_audit(result, *others))
    if as_json:
        print_json(convert_audit(result, bool(others)))
    else:
        print_rows(list_audit_rows(result) or [["No faults were found."]])
    exit_if_incomplete(archive, *others)


def _split_corpora(source: Path, arguments: list[str]) -> list[Path | list[str]]:
    """Return one or two corpora. Two arguments are always two; more must start with one corpus's shards."""
    corpus: Path | list[str] = source
    if len(arguments) > 1:
        corpus, arguments = take_shards(source, arguments)
        if len(arguments) > 1:
            raise UserError("expected at most two corpora; put each pattern of shards in quotes")
        typer.echo(
            f"The shards from {source} on are one corpus. To compare two, quote each pattern.", err=True
        )
    return [corpus, *map(Path, arguments)]
