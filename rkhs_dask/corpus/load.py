"""A corpus from list files. No audio is opened."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from rkhs_dask.corpus.backgrounds import add_adaptation, join_backgrounds
from rkhs_dask.corpus.checks import build_trial_set, check_background
from rkhs_dask.corpus.manifests.data_directory import DataDirectory
from rkhs_dask.corpus.manifests.kaldi import read_directory, read_matrices
from rkhs_dask.corpus.manifests.trials import inspect_trials
from rkhs_dask.corpus.manifests.validation import ValidationErrors
from rkhs_dask.corpus.shards.locations import restore_url
from rkhs_dask.corpus.tables import Corpus


@dataclass(frozen=True)
class SetPaths:
    """The two data directories of a dev or eval set, and its trial list if it has one."""

    enroll: Path
    test: Path
    trials: Path | None = None
    columns: tuple[str, ...] | None = None
    """Names for the columns of the trial list."""


def inspect_corpus(
    background: Path | Sequence[Path] | None,
    sets: Mapping[str, SetPaths],
    *,
    adaptation: Path | None = None,
    allow_commands: bool = False,
    allow_shared_speaker_ids: bool = False,
    with_features: bool = False,
) -> tuple[Corpus, list[str]]:
    """Read and check all lists. Return what could be read, and every fault as `FILE:LINE: cause`.

    With `with_features`, each recording of a `wav.scp` also needs a precomputed matrix.
    The recordings of `adaptation` join the background, without their speakers.
    """
    # These import the recipes, which import this module.
    from rkhs_dask.corpus.shards.discovery import find_shards
    from rkhs_dask.corpus.shards.listing import read_shard_list

    errors = ValidationErrors()

    @cache
    def read_part(directory: Path, is_enrollment: bool) -> DataDirectory:
        part = DataDirectory.create_empty(str(directory))
        with errors.catching():
            if shards := find_shards(directory):
                return read_shard_list(restore_url(directory), shards, is_enrollment=is_enrollment)
            part = read_directory(
                directory, errors, is_enrollment=is_enrollment, allow_commands=allow_commands
            )
            if with_features and (directory / "wav.scp").exists():
                part.manifest.matrices = read_matrices(directory, part.manifest, errors)
        return part

    directories = [background] if isinstance(background, Path) else dict.fromkeys(background or ())
    impostors = join_backgrounds([read_part(directory, False) for directory in directories])
    if adaptation:
        impostors = add_adaptation(impostors, read_part(adaptation, False).manifest)
    trial_sets = {}
    for name, paths in sets.items():
        read_trials = (
            partial(inspect_trials, paths.trials, paths.columns, errors, allow_spoofs=True)
            if paths.trials
            else None
        )
        enroll = read_part(paths.enroll, True)
        is_shared = _is_same_list(paths.enroll, paths.test) and not errors.lines()
        test = (is_shared and enroll.to_test_list(str(paths.test))) or read_part(paths.test, False)
        trial_sets[name] = build_trial_set(enroll, test, read_trials, errors)
    corpus = Corpus(impostors, trial_sets)
    check_background(corpus, errors, allow_shared_speaker_ids)
    return corpus, errors.lines()


def _is_same_list(first: Path, second: Path) -> bool:
    """A link to a file of vectors does not count: other ids and speakers may lie beside it."""
    return first == second or (first.is_dir() and second.is_dir() and first.samefile(second))
