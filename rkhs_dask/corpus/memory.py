"""A corpus from Python objects. An error's origin is `ARGUMENT:ID`, or `trials:N` with N counted from 1."""

import hashlib
import io
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import numpy as np
import polars as pl

from rkhs_dask.corpus.audio.files import read_whole
from rkhs_dask.corpus.audio.objects import is_audio_object, normalize_audio, split_annotations
from rkhs_dask.corpus.audio.reader import from_samples
from rkhs_dask.corpus.backgrounds import add_adaptation
from rkhs_dask.corpus.checks import build_trial_set, check_background
from rkhs_dask.corpus.manifests.columns import encode
from rkhs_dask.corpus.manifests.data_directory import DataDirectory
from rkhs_dask.corpus.manifests.entries import collect_sources
from rkhs_dask.corpus.manifests.paths import PathResolver
from rkhs_dask.corpus.manifests.speakers import GENDER_SCHEMA, LABEL_SCHEMA, parse_genders
from rkhs_dask.corpus.manifests.table import LINE
from rkhs_dask.corpus.manifests.trials import TrialList, to_trials
from rkhs_dask.corpus.manifests.validation import Speller, ValidationErrors
from rkhs_dask.corpus.precomputed import as_matrix
from rkhs_dask.corpus.records import Source
from rkhs_dask.corpus.source_columns import decode_text, encode_text
from rkhs_dask.corpus.tables import Corpus
from rkhs_dask.errors import UserError

Given = str | os.PathLike[str] | bytes | BinaryIO | tuple[Any, Any] | Mapping[str, Any] | np.ndarray
"""A recording: audio in any form that `normalize_audio` takes, frames, or one embedding."""


class Save(Protocol):
    """Stores `content`, read from the open files `sources`, as `name`. Returns its absolute path or URL."""

    def __call__(self, name: str, content: bytes, /, *sources: object) -> str: ...


def corpus_from_memory(
    background: Mapping[str, Given],
    save: Save,
    *,
    adaptation: Mapping[str, Given] | None = None,
    speakers: Mapping[str, str] | None = None,
    genders: Mapping[str, str] | None = None,
    enroll: Mapping[str, Sequence[Given]] | None = None,
    test: Mapping[str, Given] | None = None,
    trials: Iterable[Sequence[Any]] | None = None,
    allow_shared_speaker_ids: bool = False,
) -> Corpus:
    """Build a corpus with the checks that list files get, or raise `Problems` with every fault.

    `speakers` maps background and test ids to speakers, and `genders` speakers or speaker models to m or f.
    `enroll`, `test` and `trials` form the set "dev". A trial is `(model, test)` or `(model, test,
    is_target)`. A model's recordings get the ids `MODEL/1`, `MODEL/2`, ... Arrays are stored with `save`.
    """
    errors, resolver = ValidationErrors(), PathResolver(Path.cwd())
    gender_rows = [(speaker, (speaker, str(word))) for speaker, word in _key_by_text(genders).items()]
    gender_of = parse_genders("genders", gender_rows, errors)
    gender_table = pl.DataFrame(
        [(encode_text(name), gender) for name, gender in gender_of.items()], GENDER_SCHEMA, orient="row"
    )
    speaker_of = {name: str(speaker) for name, speaker in _key_by_text(speakers).items()}

    def read_argument(argument: str, recordings: dict[str, Any], labels: dict[str, str]) -> DataDirectory:
        entries = _build_entries(argument, recordings, save, resolver, errors)
        rows = [(row, encode_text(labels[name])) for row, name in enumerate(recordings) if name in labels]
        if rows:
            causes = [(name, f"{name!r} is not in speakers") for name in recordings if name not in labels]
            errors.add_many(argument, "recordings without a speaker", len(causes), causes)
        label_table = pl.DataFrame(rows, LABEL_SCHEMA, orient="row")
        return DataDirectory.from_entries(
            argument, entries, label_table, gender_table, is_enrollment=argument == "enroll"
        )

    impostors, tests = _key_by_text(background), _key_by_text(test)
    if not (impostors or adaptation or enroll or tests):
        errors.note("background: holds no recordings, and there are no others")
    speller = Speller(impostors | tests)
    for name in speaker_of:
        if name not in impostors and name not in tests:
            errors.add_unknown("speakers", name, "recording", name, speller)
    unlabelled = read_argument("adaptation", _key_by_text(adaptation), {}).manifest
    corpus = Corpus(
        add_adaptation(read_argument("background", impostors, speaker_of).manifest, unlabelled), {}
    )
    if any(argument is not None for argument in (enroll, test, trials)):
        if trials is not None and not (enroll and test):
            errors.note("trials: need speaker models in `enroll` and recordings in `test`")
        enroll_part = read_argument("enroll", *_name_enrollments(_key_by_text(enroll), errors))
        test_part = read_argument("test", tests, speaker_of)
        read_trials = None if trials is None else partial(_build_trial_list, list(trials), errors)
        corpus.sets["dev"] = build_trial_set(enroll_part, test_part, read_trials, errors)
    check_background(corpus, errors, allow_shared_speaker_ids)
    errors.raise_any()
    return corpus


def _build_entries(
    argument: str, recordings: dict[str, Any], save: Save, resolver: PathResolver, errors: ValidationErrors
) -> pl.DataFrame:
    """Return the entries of `recordings`, with the origins `argument:ID` in the column `file`."""
    paths = [
        encode_text(os.fspath(value)) if isinstance(value, str | os.PathLike) else None
        for value in recordings.values()
    ]
    resolved = resolver.resolve_paths(pl.Series(paths, dtype=pl.String))

    def build_source(
        recording: Any, location: str | None, error: str | None, channel: int | None = None
    ) -> Source:
        if error:
            raise UserError(decode_text(error))
        if location:
            kind: Any = "npy" if location.lower().endswith(".npy") else "audio"
            return Source(decode_text(location), kind, channel)
        audio, channel = split_annotations(normalize_audio(recording))
        if isinstance(audio, str | os.PathLike):
            (location,), (error,) = resolver.resolve_paths(pl.Series([encode_text(os.fspath(audio))]))
            return build_source(audio, location, error, channel)
        try:
            return _save_recording(audio, channel, save)
        except ValueError as cause:  # NumPy raises it for ragged lists
            raise UserError(str(cause)) from None

    results = collect_sources(build_source, zip(recordings.values(), *resolved, strict=True))
    for name, error in zip(recordings, results["error"], strict=True):
        if error is not None:
            errors.add(argument, name, "recordings that cannot be used", decode_text(error))
    names = pl.Series("name", list(map(encode_text, recordings)), pl.String)
    return results.with_columns(
        names, line=pl.lit(None, pl.UInt32), file=(f"{argument}:" + names).cast(pl.Categorical)
    )


def _key_by_text(mapping: Mapping[Any, Any] | None) -> dict[str, Any]:
    return {} if mapping is None else {str(key): value for key, value in mapping.items()}


def _name_enrollments(
    enroll: dict[str, Any], errors: ValidationErrors
) -> tuple[dict[str, Any], dict[str, str]]:
    """Give each enrolment recording an id. Return the recordings and their speaker models by that id."""
    recordings, models = {}, {}
    for model, values in enroll.items():
        if is_audio_object(values) or not hasattr(values, "__len__") or not len(values):
            errors.add("enroll", model, "bad speaker models", "expected a list of one or more recordings")
            continue
        for number, recording in enumerate(values, 1):
            recordings[f"{model}/{number}"], models[f"{model}/{number}"] = recording, model
    return recordings, models


def _save_recording(recording: Any, channel: int | None, save: Save) -> Source:
    """Check the bytes, open file or array `recording`, and store it with `save` under its digest.

    `channel` counts from 0.
    """
    from scipy.io import wavfile  # libsndfile would stamp a float WAV with the time

    if isinstance(recording, bytes) or hasattr(recording, "read"):
        content = recording if isinstance(recording, bytes) else read_whole(recording)
        return Source(save(hashlib.sha256(content).hexdigest(), content, recording), channel=channel)
    file = io.BytesIO()
    if audio := isinstance(recording, tuple) and is_audio_object(recording):
        samples, rate = recording
        mono = np.concatenate(list(from_samples(samples, rate, rate, channel)))
        wavfile.write(file, rate, (mono * 2**15).astype(np.int16) if samples.dtype == np.int16 else mono)
    else:
        np.save(file, as_matrix(np.asarray(recording)))
    name = hashlib.sha256(file.getbuffer()).hexdigest() + (".wav" if audio else ".npy")
    return Source(save(name, file.getvalue()), "audio" if audio else "npy")


def _build_trial_list(trials: list[Any], errors: ValidationErrors) -> TrialList:
    widths = [0 if isinstance(row, str) or not hasattr(row, "__len__") else len(row) for row in trials]
    for number, width in enumerate(widths, 1):
        if width not in (2, 3) or width != widths[0]:
            raise UserError(f"trials:{number}: expected all (model, test), or all (model, test, is_target)")
    columns = zip(("model", "test", "label"), zip(*trials, strict=True), strict=False)
    frame = pl.DataFrame({name: list(map(str, values)) for name, values in columns})
    return to_trials("trials", encode([frame.with_row_index(LINE, 1)]), errors, allow_spoofs=True)
