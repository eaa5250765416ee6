"""The files of a run under `results/`: scores, LLRs, submissions, the report and the metrics."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from rkhs_dask.corpus.manifests.scores import write_scores
from rkhs_dask.corpus.manifests.submission import write_submission
from rkhs_dask.corpus.records import Trials
from rkhs_dask.evaluation.assess import Assessment
from rkhs_dask.evaluation.key import Key
from rkhs_dask.report.facts import RunFacts
from rkhs_dask.report.page import write_report
from rkhs_dask.report.results import METRICS, Writers


def create_run_writers(
    assessment: Assessment, keys: Mapping[str, Key], facts: RunFacts, submission: Mapping[str, Any]
) -> Writers:
    """Return a writer for each file. `metrics.json` comes last, and marks the results as complete.

    `submission` has the keywords of `write_submission`, if NIST's files are to be written.
    """
    writers = dict[str, Any]()
    for system, sets in assessment.scores.items():
        for name, scores in sets.items():
            trial_set = facts.sets[name]
            spoof_scores, spoof_decisions = assessment.spoofs.get((system, name), (None, None))
            writers[f"{system}/{name}.scores"] = partial(
                _write_listed, trial_set.trials, scores, spoof_scores
            )
            if (llrs := assessment.llrs(system, name)) is None:
                continue
            writers[f"{system}/{name}.llr"] = partial(
                _write_listed, trial_set.trials, llrs, spoof_decisions.llrs if spoof_decisions else None
            )
            if submission:  # its scores are the LLRs, so that the decisions follow from one threshold on them
                decisions = assessment.decisions[system][name].accepted["dcf"]
                writers[f"{system}/{name}.nist"] = partial(
                    write_submission, trial_set=trial_set, scores=llrs, decisions=decisions, **submission
                )
    contents = write_report(assessment, keys, facts)
    if facts.skipped:
        contents["skipped.json"] = _encode_json([asdict(recording) for recording in facts.skipped])
    contents[METRICS] = _encode_json(assessment.metrics)
    return writers | {name: partial(_write_bytes, content) for name, content in contents.items()}


def _write_listed(
    trials: Trials, scores: np.ndarray, spoof_scores: np.ndarray | None, file: BinaryIO
) -> None:
    """Write the `scores` of `trials` and any `spoof_scores`, in the order of the trial list."""
    if (spoofs := trials.spoofs) and spoof_scores is not None:
        trials, scores = spoofs.listed, spoofs.merge_values(scores, spoof_scores)
    write_scores(file, trials, scores)


def _encode_json(value: Any) -> bytes:
    return json.dumps(value, indent=2, allow_nan=False, ensure_ascii=False).encode() + b"\n"


def _write_bytes(content: bytes, file: BinaryIO) -> None:
    file.write(content)
