"""`rkhs-dask curate`: a cleaned manifest, and splits that share no person and no audio."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from rkhs_dask.cli.option_groups import ArchiveOptions
from rkhs_dask.cli.options import ArchiveSources, Json, Splits, parse_numbers
from rkhs_dask.cli.output import exit_if_incomplete, print_json, print_rows
from rkhs_dask.cli.sources import join_sources

LIMIT_HELP = "Remove recordings %s this, such as %s; repeat for more. See measures.csv."


def curate(
    source: ArchiveSources,
    output: Annotated[
        Path, typer.Argument(metavar="OUTPUT_DIRECTORY", help="For the manifests, and the tables of changes.")
    ],
    split: Splits = None,
    minimum: Annotated[
        list[str] | None,
        typer.Option("--min", metavar="MEASURE=VALUE", help=LIMIT_HELP % ("below", "snr_db=15")),
    ] = None,
    maximum: Annotated[
        list[str] | None,
        typer.Option("--max", metavar="MEASURE=VALUE", help=LIMIT_HELP % ("above", "music=0.5")),
    ] = None,
    findings: Annotated[
        Path | None,
        typer.Option(
            metavar="TABLE", help="Follow this table. An edited findings.csv in the output is the default."
        ),
    ] = None,
    diarize_all: Annotated[
        bool,
        typer.Option(
            "--diarize-all", help="Diarize every recording, as `audit` does, and not only suspects."
        ),
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="Decides who is in which split.")] = 0,
    rename_utterances: Annotated[
        bool,
        typer.Option(
            "--rename-utterances", help="Start Kaldi's ids with the new speaker, to keep their order."
        ),
    ] = False,
    as_json: Json = False,
    *,
    options: ArchiveOptions,
) -> None:
    """Write a corpus without its faults, in its own format, and split it by voice."""
    shares, minima, maxima = map(
        parse_numbers, (split, minimum, maximum), ("--split", "--min", "--max"), strict=True
    )
    archive = options.open_archive(join_sources(source))
    result = archive.curate(
        output,
        splits=shares,
        minimum=minima,
        maximum=maxima,
        findings=findings,
        diarize_all=diarize_all,
        seed=seed,
        rename_utterances=rename_utterances,
    )
    if result.corrections:
        typer.echo(f"The findings are those of {result.corrections}.", err=True)
    table = result.corrections or output / "findings.csv"
    typer.echo(f"Listen at {result.page}. To correct a finding, edit {table} and run this again.", err=True)
    if as_json:
        relabelled = {name: row._asdict() for name, row in result.relabelled.items()}
        paths = list(map(str, result.paths))
        print_json(
            {"splits": result.splits, "removed": result.removed, "relabelled": relabelled, "paths": paths}
        )
    else:
        reasons = Counter(reason.split()[0].rstrip(":;") for reason in result.removed.values())
        causes = ", ".join(f"{reason} {count:,}" for reason, count in reasons.most_common())
        lines = [f"{name}: {len(names):,} recordings" for name, names in result.splits.items()]
        lines.append(f"Removed {len(result.removed):,}" + f" ({causes})" * bool(causes))
        lines.append(f"Relabelled {len(result.relabelled):,}")
        print_rows([line] for line in [*lines, f"Wrote {', '.join(map(str, result.paths))}"])
    exit_if_incomplete(archive)
