"""Checks between the parts of a corpus, whether they come from files or from memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import polars as pl

from rkhs_dask.corpus.manifests.data_directory import DataDirectory
from rkhs_dask.corpus.manifests.spoofs import separate_spoofs
from rkhs_dask.corpus.manifests.trials import TrialList
from rkhs_dask.corpus.manifests.validation import ValidationErrors
from rkhs_dask.corpus.overlap import report_overlap
from rkhs_dask.corpus.records import NO_TRIALS, ManifestEntry
from rkhs_dask.corpus.source_columns import decode_text, encode_text
from rkhs_dask.corpus.tables import Corpus, Manifest, TrialSet


def build_trial_set(
    enroll: DataDirectory,
    test: DataDirectory,
    read_trials: Callable[[], TrialList] | None,
    errors: ValidationErrors,
) -> TrialSet:
    """Build a set with the trials that `read_trials` returns. It gets none if any of them cannot be run."""
    empty_set = TrialSet(enroll.manifest, enroll.models, test.manifest, NO_TRIALS)
    if read_trials is None:
        return empty_set
    with errors.catching():
        trial_list = read_trials()
        enroll = enroll.match_models(trial_list.trials.model.names)
        trial_set, is_complete = replace(empty_set, models=enroll.models, trials=trial_list.trials), True
        for column, rows, what, part in [
            (trial_set.trials.model, trial_set.model_ids, "model", enroll),
            (trial_set.trials.test, trial_set.test_ids, "test", test),
        ]:
            if (rows < 0).any():
                is_complete = False
                if len(part.ids):  # a part that could not be read is one error, not one for every trial
                    known_ids = set(map(decode_text, part.ids.to_list()))
                    trial_list.report_unknown(column, what, known_ids, part.name, errors)
        if is_complete and trial_list.is_spoof is not None:
            return replace(
                trial_set, trials=separate_spoofs(trial_list.trials, trial_list.is_spoof, trial_list.path)
            )
        if is_complete:
            return trial_set
    return empty_set


def check_background(corpus: Corpus, errors: ValidationErrors, allow_shared_speaker_ids: bool) -> None:
    """Report audio and speaker ids that the background of `corpus` shares with any set."""
    pairs = [(trial_set.enroll, trial_set.test) for trial_set in corpus.sets.values()]
    manifests = list({id(manifest): manifest for pair in pairs for manifest in pair}.values())
    if manifests and len(corpus.background):
        report_overlap(corpus.background, manifests, errors)
        if not allow_shared_speaker_ids:
            _report_shared_speakers(corpus, manifests, errors)


def _report_shared_speakers(corpus: Corpus, manifests: Sequence[Manifest], errors: ValidationErrors) -> None:
    """Report each background speaker once for each other list that has them."""
    background_speakers = corpus.background.table["speaker"]
    speakers = background_speakers.unique().drop_nulls()
    if not (matches := list(_find_speakers(corpus, manifests, speakers.filter(speakers != "")))):
        return
    first_rows = background_speakers.arg_unique()
    row_of = dict(zip(background_speakers.gather(first_rows), first_rows, strict=True))
    reported = set()
    for speaker, entry in matches:
        path, _, line = entry.origin.rpartition(":")
        if (speaker, path) not in reported:
            reported.add((speaker, path))
            origin = corpus.background.get_record(row_of[encode_text(speaker)]).origin
            cause = (
                f"the speaker {speaker!r} of {entry.id!r} is also in the background ({origin}), which would "
                "distort the result; take them out of it, or if these are different people, set "
                "`allow_shared_speaker_ids = true` under [data]"
            )
            errors.add(path, line, "speakers shared with the background", cause)


def _find_speakers(
    corpus: Corpus, manifests: Sequence[Manifest], speakers: pl.Series
) -> Iterator[tuple[str, ManifestEntry]]:
    """Yield each of `speakers` that labels an entry of `manifests` or names a model, with its first entry."""
    if speakers.is_empty():
        return
    for manifest in manifests:
        if (is_shared := manifest.table["speaker"].is_in(speakers.implode())).any():
            matches = manifest.table["speaker", "file"].with_row_index().filter(is_shared)
            for row, speaker, _ in matches.unique(
                ["speaker", "file"], keep="first", maintain_order=True
            ).rows():
                yield decode_text(speaker), manifest.get_record(row)
    names = speakers.cast(pl.String).implode()
    for trial_set in corpus.sets.values():  # a recording may enroll several models
        if trial_set.enroll.table["speaker"].count():
            for row in trial_set.models.table["name"].is_in(names).arg_true():
                model = trial_set.models.get_record(row)
                if (entry := trial_set.enroll[model.recordings[0]]).speaker:
                    yield model.id, entry
