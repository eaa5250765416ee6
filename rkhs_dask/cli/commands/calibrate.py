"""`rkhs-dask calibrate`: likelihood ratios from any tool's score files."""

from pathlib import Path
from typing import Annotated

import typer

from rkhs_dask.errors import UserError

Files = list[Path]


def calibrate(
    key: Annotated[Path, typer.Argument(metavar="KEY", help="The labels of the trials to learn from.")],
    train: Annotated[
        Files, typer.Option(metavar="SCORES", help="Scores on those trials; repeat to fuse systems.")
    ],
    apply: Annotated[
        Files, typer.Option(metavar="SCORES", help="Scores to calibrate; one for each --train.")
    ],
    output: Annotated[Path, typer.Option(metavar="FILE", help="A new file, for `model test llr` lines.")],
    durations: Annotated[
        Files | None,
        typer.Option(metavar="UTT2DUR", help="Seconds for each model and test; may be repeated."),
    ] = None,
    score_columns: Annotated[
        str | None, typer.Option(metavar="NAMES", help="The score files' columns, as model,test,-,score.")
    ] = None,
) -> None:
    """Fit a calibration or a fusion to one set of score files, and apply it to another."""
    import numpy as np

    from rkhs_dask.corpus.manifests.durations import read_durations, trial_durations
    from rkhs_dask.corpus.manifests.scores import read_score_files, read_scored_trials, write_scores
    from rkhs_dask.corpus.manifests.words import parse_columns
    from rkhs_dask.evaluation.key import why_undefined
    from rkhs_dask.evaluation.score_map import ScoreMap
    from rkhs_dask.storage.folder import Folder

    if len(train) != len(apply):
        raise UserError(
            f"give one --apply for each --train, in the same order: there are {len(apply)} for {len(train)}"
        )
    if output.exists(follow_symlinks=False):
        raise UserError(f"{output} exists already; remove it or choose another name")
    names = parse_columns(score_columns)
    keyed, columns = zip(*(read_scored_trials(path, key, score_columns=names) for path in train), strict=True)
    if (target := keyed[0].target) is None or why_undefined(target):
        raise UserError(f"{key}: cannot calibrate, as {why_undefined(target)}")
    if spoofs := keyed[0].spoofs:
        columns = tuple(column[~spoofs.mask] for column in columns)
        typer.echo(f"Fitting without the {len(spoofs.trials):,} spoof trial(s) of {key}", err=True)
    trials, scores = read_score_files(apply, names)
    seconds = read_durations(durations or [])
    fitted_on, applied_on = (
        trial_durations(own, seconds) if durations else None for own in (keyed[0], trials)
    )
    mapping = ScoreMap.fit(np.column_stack(columns), target, fitted_on)
    with Folder(str(output.absolute().parent)).writing(output.name) as file:
        write_scores(file, trials, mapping(scores, applied_on).astype(np.float32))
    if len(train) > 1:
        weights = zip(train, mapping.fusion.weights.values(), strict=True)
        typer.echo("Weights: " + ", ".join(f"{weight:.4g} for {path}" for path, weight in weights), err=True)
    typer.echo(f"Wrote {len(trials):,} log-likelihood ratios to {output}")
