"""`rkhs-dask evaluate`: the metrics of any tool's score file, or of its RTTM output."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from rkhs_dask.errors import UserError


def _file(help: str) -> Any:
    return typer.Option(help=help, exists=True, dir_okay=False, metavar="FILE")


def _columns(help: str) -> Any:
    return typer.Option(help=f"{help}; - skips a column.", metavar="NAMES")


def evaluate(
    scores: Annotated[
        Path,
        typer.Argument(
            help="Lines of `model test score`, in any order; or the hypothesis, as an RTTM file or directory."
        ),
    ],
    key: Annotated[
        Path | None,
        typer.Argument(
            help="The trials with their labels and conditions. Leave it out if SCORES has labels. "
            "For RTTM, the reference file or directory."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the metrics as JSON.")] = False,
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="DIRECTORY",
            help="Also write the DET plots as PDF and SVG, and the tables as CSV and LaTeX.",
        ),
    ] = None,
    p_target: Annotated[
        list[float] | None,
        typer.Option(help="The prior of a target. With several, the DCFs are their means.  [default: 0.01]"),
    ] = None,
    c_miss: Annotated[list[float] | None, typer.Option(help="The cost of a miss.  [default: 10]")] = None,
    c_fa: Annotated[list[float] | None, typer.Option(help="The cost of a false alarm.  [default: 1]")] = None,
    partition: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Equalise over this condition, as NIST does; may be repeated."),
    ] = None,
    false_accept: Annotated[
        list[float] | None,
        typer.Option(metavar="RATE", help="Also give the miss rate at this false-accept rate, such as 0.01."),
    ] = None,
    threshold: Annotated[
        list[float] | None,
        typer.Option(help="Accept from this score up. By default scores are taken as log-likelihood ratios."),
    ] = None,
    flip_sign: Annotated[
        bool, typer.Option("--flip-sign", help="Negate the scores, as for distances, where low means alike.")
    ] = False,
    against: Annotated[list[Path] | None, _file("Test the difference from this second score file.")] = None,
    flip_against: Annotated[
        bool, typer.Option("--flip-against", help="Negate the second file's scores.")
    ] = False,
    utt2spk: Annotated[list[Path] | None, _file("The speakers of tests or models; may be repeated.")] = None,
    spk2gender: Annotated[list[Path] | None, _file("The genders of speakers or models.")] = None,
    score_columns: Annotated[
        list[str] | None, _columns("The score files' columns, as model,test,-,score")
    ] = None,
    key_columns: Annotated[list[str] | None, _columns("The key's columns, as label,model,test,room")] = None,
    collar: Annotated[
        list[float] | None,
        typer.Option(
            metavar="SECONDS",
            help="RTTM: do not score this time on EACH side of a reference boundary, as in NIST's md-eval. "
            "0.25 equals pyannote's collar=0.5.  [default: 0]",
        ),
    ] = None,
    uem: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="RTTM: score only the time ranges of this UEM file or directory."),
    ] = None,
    skip_overlap: Annotated[
        bool, typer.Option("--skip-overlap", help="RTTM: do not score where reference turns overlap.")
    ] = False,
    linked: Annotated[
        bool, typer.Option("--linked", help="RTTM: use one speaker mapping for all recordings.")
    ] = False,
) -> None:
    """Compute the error rates of a score file, or of a diarization in RTTM files."""
    from rkhs_dask.corpus.manifests.rttm import is_rttm

    if any(path and (path.is_dir() or is_rttm(path)) for path in (scores, key)):
        if key is None:
            raise UserError(f"{scores}: evaluating RTTM requires two arguments: HYPOTHESIS REFERENCE")
        _reject_options("score files", p_target=p_target, c_miss=c_miss, c_fa=c_fa, partition=partition)
        _reject_options("score files", false_accept=false_accept, threshold=threshold, flip_sign=flip_sign)
        _reject_options("score files", against=against, flip_against=flip_against, utt2spk=utt2spk)
        _reject_options(
            "score files", spk2gender=spk2gender, score_columns=score_columns, key_columns=key_columns
        )
        _evaluate_rttm(
            scores,
            key,
            as_json,
            output,
            collar=_once("--collar", collar or [0.0]),
            uem=_once("--uem", uem) if uem else None,
            skip_overlap=skip_overlap,
            linked=linked,
        )
        return
    _reject_options("RTTM files", collar=collar, uem=uem, skip_overlap=skip_overlap, linked=linked)

    from rkhs_dask.api.score_evaluation import ScoreFile, evaluate_files
    from rkhs_dask.evaluation.metrics import NIST, Criteria

    costs = _once("--c-miss", c_miss or [NIST.c_miss]), _once("--c-fa", c_fa or [NIST.c_fa])
    criteria = Criteria.of(p_target or [NIST.p_target], *costs, partition or (), false_accept or ())
    cut = _once("--threshold", threshold) if threshold else None
    second = _once("--against", against) if against else None
    genders = _once("--spk2gender", spk2gender) if spk2gender else None
    of_scores, of_key = _names("--score-columns", score_columns), _names("--key-columns", key_columns)
    if cut is not None and not math.isfinite(cut):
        raise UserError(f"--threshold must be a finite number, and is {cut}")
    if flip_against and not second:
        raise UserError("--flip-against needs --against")
    if of_key and not key:
        raise UserError("--key-columns needs a KEY; name the columns of SCORES with --score-columns")
    files = [ScoreFile(scores, flip_sign, "--flip-sign")]
    files += [ScoreFile(second, flip_against, "--flip-against")] if second else []
    evaluation = evaluate_files(
        files,
        key,
        criteria,
        cut,
        utt2spk=utt2spk or [],
        spk2gender=genders,
        score_columns=of_scores,
        key_columns=of_key,
    )
    if as_json:
        typer.echo(json.dumps(evaluation.metrics, indent=2))
    else:
        from rkhs_dask.report.table import show_evaluation

        show_evaluation(evaluation.metrics, evaluation.comparison)
    if output:
        _print_written(output, evaluation.write(output))


def _evaluate_rttm(
    hypothesis: Path, reference: Path, as_json: bool, output: Path | None, **options: Any
) -> None:
    from rkhs_dask.api.diarization_metrics import evaluate_diarization, write_diarization_metrics

    metrics = evaluate_diarization(hypothesis, reference, **options)
    if as_json:
        typer.echo(json.dumps(metrics, indent=2))
    else:
        from rkhs_dask.report.diarization_table import show_diarization_metrics

        show_diarization_metrics(metrics)
    if output:
        sources = [hypothesis, reference, *filter(None, [options["uem"]])]
        _print_written(output, write_diarization_metrics(metrics, output, sources))


def _print_written(directory: Path, names: Sequence[str]) -> None:
    typer.echo(f"Wrote to {directory}: {', '.join(names)}", err=True)


def _reject_options(input_type: str, **options: object) -> None:
    """Raise UserError if any of `options`, which apply only to `input_type`, is set."""
    for name, value in options.items():
        if value:
            raise UserError(f"--{name.replace('_', '-')} applies only to {input_type}")


def _once[Value](option: str, values: Sequence[Value]) -> Value:
    """The value of an option that takes one. Left to itself, the parser would keep the last of several."""
    if len(set(values)) > 1:
        raise UserError(f"{option} takes one value, and was given {' and '.join(map(str, values))}")
    return values[0]


def _names(option: str, columns: Sequence[str] | None) -> list[str] | None:
    return [name.strip() for name in _once(option, columns).split(",")] if columns else None
