"""Sentences on how a trial set limits its result: sessions that both sides share, and cross-gender trials."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from rkhs_dask.calibration.blocks import gather
from rkhs_dask.corpus.source_columns import FIRST_PRECOMPUTED_KIND, decode_text
from rkhs_dask.corpus.tables import TrialSet
from rkhs_dask.evaluation.key import Key
from rkhs_dask.report.text import format_share

_DIRECTORY_LISTS = ("wav.scp", "segments", "feats.scp", "xvector.scp")
_AUDIO_FILE = pl.when(pl.col("kind").to_physical() < FIRST_PRECOMPUTED_KIND).then(
    pl.col("location").to_physical().cast(pl.Int64) * 2**32 + pl.col("channel").fill_null(-1)
)
"""An integer for each file and channel of a manifest; null for precomputed entries."""
_DIRECTORY = (
    pl.col("location").cast(pl.String).str.replace_all("\\", "/", literal=True).str.replace("/?[^/]*$", "")
)


def describe_sessions(key: Key, trial_set: TrialSet) -> str:
    """Describe the files and directories that the two sides of target trials share, as a sign of sessions."""
    effect = "expect more true speakers to be rejected on another day or microphone"
    unnamed = f"The lists do not name sessions. If each speaker was recorded in one session, {effect}."
    if trial_set.test.table["kind"][0] in ("ark", "row"):  # such files hold many sessions
        return unnamed
    if share := _compute_overlap(trial_set, _AUDIO_FILE):
        return (
            f"In {format_share(share)} of the true speakers' trials, enrolment and test are cut from one "
            f"audio file. That is one session, so {effect}."
        )
    tests = trial_set.test.table.select(directory=_DIRECTORY.gather(trial_set.test_ids))
    tests = tests.with_columns(speaker=key.speakers()[1])
    directories = tests.group_by("directory").agg(is_private=pl.min("speaker") == pl.max("speaker"))
    private = directories.filter("is_private")["directory"]
    private_directory = pl.when(_DIRECTORY.is_in(private.implode())).then(_DIRECTORY)
    if len(private) and (share := _compute_overlap(trial_set, private_directory)):
        return (
            f"In {format_share(share)} of the true speakers' trials, enrolment and test come from one "
            f"folder. If that is one session, {effect}."
        )
    if len(private) == len(directories):
        return (
            "Each speaker's enrolment and tests come from different folders. That is as it should be if "
            f"those are different sessions; if they are not, {effect}."
        )
    return unnamed


def _compute_overlap(trial_set: TrialSet, session: pl.Expr) -> float:
    """Return the share of target trials whose test has the non-null `session` of an enrollment recording."""
    trials, enrollments = trial_set.trials, trial_set.models.enrollments
    enroll_sessions, test_sessions = (
        manifest.table.select(session).to_series() for manifest in (trial_set.enroll, trial_set.test)
    )
    enrolled = pl.DataFrame(
        {"model_id": enrollments["model_id"], "session": enroll_sessions.gather(enrollments["entry_id"])}
    ).cast({"model_id": pl.Int32})
    targets = pl.DataFrame(
        {
            "model_id": gather(trial_set.model_ids, trials.model.codes[trials.target]),
            "session": test_sessions.gather(gather(trial_set.test_ids, trials.test.codes[trials.target])),
        }
    )
    return len(targets.join(enrolled, on=["model_id", "session"], how="semi")) / len(targets)


def advise_speaker_labels(trial_set: TrialSet) -> str:
    """Return a sentence that says where the speakers of the tests of `trial_set` are read from."""
    file, line = trial_set.test.table["file", "line"].row(0)
    if line is None:
        return "Give each test's speaker in the argument `speakers`."
    path = Path(decode_text(file))
    labels_path = path.with_name("utt2spk") if path.name in _DIRECTORY_LISTS else path.with_suffix(".utt2spk")
    return f"Write an `id speaker` line for each test to {labels_path}."


def describe_genders(key: Key, trial_set: TrialSet) -> Iterator[str]:
    """Yield a sentence if some nontarget trials of the labelled `trial_set` are, or may be, cross-gender.

    A trial that the list gives a gender is taken to be within it, unless its speakers are known to differ.
    """
    trials = trial_set.trials
    assert trials.target is not None
    listed_signs = None
    if column := trials.conditions.get("gender"):
        listed_signs = gather(_encode_genders(column.names), column.codes)
    model_signs, test_signs = _infer_genders(key, trial_set, listed_signs)
    agreement = gather(model_signs, trials.model.codes) * gather(test_signs, trials.test.codes)
    if listed_signs is not None:
        agreement[(agreement == 0) & (listed_signs != 0)] = 1
    agreement = agreement[~trials.target]
    effect = "Such impostors are easy to reject, so expect more false accepts within one gender."
    if cross_count := np.count_nonzero(agreement < 0):
        share = ("" if agreement.all() else "At least ") + format_share(cross_count / len(agreement))
        yield f"{share} of the impostor trials are across genders. {effect}"
    elif agreement.all():
        return
    elif column or model_signs.any() or test_signs.any():
        share = format_share(float(np.mean(agreement == 0)))
        yield f"In {share} of the impostor trials, one side may be of the other gender. {effect}"
    else:
        yield f"The lists lack genders, so some impostor trials may be across genders. {effect}"


def _infer_genders(
    key: Key, trial_set: TrialSet, listed_signs: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gender signs of the models and the tests. Where a table has none, the speaker's counts.

    A speaker's sign comes from their other recordings, or from `listed_signs` (trials,) of a target trial.
    """
    trials, (model_speakers, test_speakers) = trial_set.trials, key.speakers()
    model_signs = _encode_genders(trial_set.models.table["gender"])[trial_set.model_ids]
    test_signs = _encode_genders(trial_set.test.table["gender"])[trial_set.test_ids]
    evidence = [(model_speakers, model_signs), (test_speakers, test_signs)]
    if listed_signs is not None:
        evidence.insert(0, (model_speakers[trials.model.codes[trials.target]], listed_signs[trials.target]))
    speaker_signs = np.zeros(max(model_speakers.max(), test_speakers.max()) + 1, np.int8)
    for speakers, signs in evidence:
        speaker_signs[speakers[signs != 0]] = signs[signs != 0]
    model_signs = np.where(model_signs, model_signs, speaker_signs[model_speakers])
    test_signs = np.where(test_signs, test_signs, speaker_signs[test_speakers])
    if trial_set.models.table["name"].equals(trial_set.test.table["name"]):  # a list of pairs of recordings
        row_signs = np.zeros(len(trial_set.test), np.int8)
        row_signs[trial_set.model_ids] = model_signs
        row_signs[trial_set.test_ids[test_signs != 0]] = test_signs[test_signs != 0]
        return row_signs[trial_set.model_ids], row_signs[trial_set.test_ids]
    return model_signs, test_signs


def _encode_genders(genders: pl.Series) -> np.ndarray:
    """Return (genders,) int8: 1 where `genders` is m, -1 where it is f, and 0 elsewhere."""
    return ((genders == "m").cast(pl.Int8) - (genders == "f").cast(pl.Int8)).fill_null(0).to_numpy()
