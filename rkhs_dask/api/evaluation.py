"""`evaluate`, `calibrate` and `plot_det`: calls on scores with labels."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from rkhs_dask.api.score_evaluation import Evaluation, ScoreFile, evaluate_files
from rkhs_dask.corpus.manifests.rttm import is_rttm
from rkhs_dask.corpus.manifests.spoofs import separate_spoofs
from rkhs_dask.corpus.manifests.words import LABELS, SPOOF
from rkhs_dask.corpus.records import Column, Trials
from rkhs_dask.corpus.source_columns import encode_text
from rkhs_dask.errors import UserError
from rkhs_dask.evaluation.key import Key, why_undefined
from rkhs_dask.evaluation.measurement import check_scores
from rkhs_dask.evaluation.metrics import NIST, Criteria, Roc
from rkhs_dask.evaluation.score_file import measure_scores
from rkhs_dask.evaluation.score_map import ScoreMap
from rkhs_dask.report.plots import draw_det
from rkhs_dask.vector_math import to_numpy

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type PathLike = str | os.PathLike[str]


def evaluate(
    scores: ArrayLike | PathLike,
    labels: ArrayLike | PathLike | None = None,
    *,
    speakers: tuple[ArrayLike, ArrayLike] | PathLike | None = None,
    p_target: float | Sequence[float] = NIST.p_target,
    c_miss: float = NIST.c_miss,
    c_fa: float = NIST.c_fa,
    threshold: float | None = None,
    partition: ArrayLike | None = None,
    false_accept: float | Sequence[float] = (),
    output: PathLike | None = None,
) -> dict[str, Any]:
    """Return the metrics that `rkhs-dask evaluate --json` gives, for `scores` and `labels` of one shape.

    Intervals need `speakers`: for each trial, the speaker of its model, and that of its test.
    `partition` names each trial's partition, for metrics that are equalised over them. The directory
    `output` gets the plots and the tables.
    If `scores` is a path, `labels` is that of the key or None, `speakers` that of an utt2spk, and
    `partition` names columns of the key.
    """
    priors, rates = (np.atleast_1d(values).tolist() for values in (p_target, false_accept))
    if isinstance(scores, str | os.PathLike):
        columns = [] if partition is None else list(map(str, np.ravel(partition)))
        criteria = Criteria.of(priors, c_miss, c_fa, columns, rates)
        evaluation = _evaluate_paths(Path(scores), labels, speakers, criteria, threshold)
    else:
        criteria = Criteria.of(priors, c_miss, c_fa, [] if partition is None else ["partition"], rates)
        evaluation = _evaluate_arrays(_to_scores(scores), labels, speakers, partition, criteria, threshold)
    if output is not None:
        evaluation.write(Path(output))
    return evaluation.metrics


def calibrate(scores: ArrayLike, labels: ArrayLike, durations: ArrayLike | None = None) -> ScoreMap:
    """Return a function from scores to natural log-likelihood ratios, fitted to labelled trials.

    `scores` is (trials,), or (trials, systems) to fuse several. `labels` is true for a target trial.
    `durations` is (trials, 2): the seconds of the enrolment and of the test. Spoof trials are not fitted to.
    """
    values = np.atleast_1d(_to_scores(scores))
    target, is_spoof = _parse_labels(labels, len(values))
    if durations is not None and np.shape(durations)[:1] == is_spoof.shape:
        durations = np.asarray(durations)[~is_spoof]
    return ScoreMap.fit(values[~is_spoof], target[~is_spoof], durations)


def plot_det(scores: ArrayLike, labels: ArrayLike, ax: "Axes | None" = None, *, label: str = "") -> "Axes":
    """Draw the DET curve on `ax`, or on pyplot's current axes, and return them. Further calls add curves."""
    values = _to_scores(scores).ravel()
    target, is_spoof = _parse_labels(labels, len(values))
    if not np.isfinite(values).all():
        raise UserError("some scores are not finite numbers")
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.gca()
    draw_det(ax, {label: Roc(values[target], values[~target & ~is_spoof]).det_curve()})
    return ax


def _evaluate_paths(
    path: Path, key: Any, utt2spk: Any, criteria: Criteria, threshold: float | None
) -> Evaluation:
    for name, value in {"labels": key, "speakers": utt2spk}.items():
        if not isinstance(value, str | os.PathLike | None):
            raise UserError(f"`scores` is a path, so `{name}` must be a path or None, not {type(value)}")
    key_path, utt2spk_paths = key and Path(key), [Path(utt2spk)] if utt2spk else []
    if any(file and (file.is_dir() or is_rttm(file)) for file in (path, key_path)):
        raise UserError(
            "`evaluate` takes score files; for RTTM files or directories, call `evaluate_diarization`"
        )
    return evaluate_files([ScoreFile(path)], key_path, criteria, threshold, utt2spk=utt2spk_paths)


def _evaluate_arrays(
    scores: np.ndarray,
    labels: Any,
    speakers: Any,
    partition: Any,
    criteria: Criteria,
    threshold: float | None,
) -> Evaluation:
    def encode_column(name: str, values: ArrayLike) -> Column:
        try:
            distinct, codes = np.unique(values, return_inverse=True)
            codes = np.broadcast_to(codes.reshape(np.shape(values)), scores.shape).ravel()
        except (TypeError, ValueError) as error:
            raise UserError(
                f"`{name}` needs a value for each of the scores, of shape {scores.shape}: {error}"
            ) from None
        return Column([encode_text(str(value)) for value in distinct], codes)

    target, is_spoof = _parse_labels(labels, scores.size)
    if speakers is not None and (isinstance(speakers, str | os.PathLike) or len(speakers) != 2):
        raise UserError("with arrays, `speakers` is a pair: each trial's model speaker, and its test speaker")
    model, test = (encode_column("speakers", side) for side in (("", "") if speakers is None else speakers))
    conditions = {} if partition is None else {"partition": encode_column("partition", partition)}
    check_scores(scores.ravel(), Key(trials := Trials(model, test, target, conditions)), "scores")
    trials = separate_spoofs(trials, is_spoof, "labels")
    # A label that equals its id would count as absent, as in Kaldi.
    key = Key(trials, "speaker " + trials.model.names, "speaker " + trials.test.names)
    measurement = measure_scores(key, key.speaker_pairs, scores.ravel(), criteria, threshold, flip=False)
    if speakers is None:
        measurement.metrics |= {"target_speakers": None, "reason": "no intervals: they need `speakers`"}
    return Evaluation([("", measurement)])


def _to_scores(scores: Any) -> np.ndarray:
    try:
        return to_numpy(scores).astype(float, copy=False)
    except (TypeError, ValueError) as error:
        advice = "; only `evaluate` takes a path, as its first argument" * isinstance(
            scores, str | os.PathLike
        )
        raise UserError(f"`scores` must be an array of numbers: {error}{advice}") from None


def _parse_labels(labels: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the (count,) masks of targets and of spoofs. `labels` are booleans, or words as in a key."""
    if isinstance(labels, str | os.PathLike | None):
        raise UserError(f"`scores` is an array, so `labels` must be one too, not {labels!r}")
    array = to_numpy(labels).ravel()
    distinct, codes = np.unique(array.astype(str) if array.dtype == object else array, return_inverse=True)
    words = [str(word).lower() for word in distinct.tolist()]
    if unknown := [word for word in words if word not in LABELS and word != SPOOF]:
        raise UserError(
            f"{unknown[0]!r} is not a label; use True for a target trial, and False for a nontarget"
        )
    if len(codes) != count:
        raise UserError(f"got {len(codes)} labels for {count} scores")
    target = np.array([LABELS.get(word, False) for word in words], bool)[codes]
    is_spoof = np.array([word == SPOOF for word in words], bool)[codes]
    if reason := why_undefined(target[~is_spoof]):
        raise UserError(reason)
    return target, is_spoof
