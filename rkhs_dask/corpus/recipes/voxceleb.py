"""VoxCeleb: `SPEAKER/VIDEO/00001.wav`, with trials whose ids are those paths."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from rkhs_dask.corpus.audio.files import MEDIA_SUFFIXES
from rkhs_dask.corpus.manifests import words
from rkhs_dask.corpus.manifests.columns import rename
from rkhs_dask.corpus.manifests.speakers import Genders, read_genders
from rkhs_dask.corpus.manifests.trials import inspect_trials
from rkhs_dask.corpus.manifests.validation import ValidationErrors
from rkhs_dask.corpus.recipes.files import find_audio
from rkhs_dask.corpus.recipes.output import Part, Prepared, PreparedSet
from rkhs_dask.errors import UserError

log = logging.getLogger(__name__)

_META = {"speaker": f"voxceleb1id voxceleb2id {words.SPEAKER} id", "gender": words.GENDER}


def prepare_voxceleb(
    root: Path,
    trials: Mapping[str, Path],
    meta: Sequence[Path] = (),
    per_speaker: int | None = None,
    backgrounds: Sequence[Path] = (),
) -> Prepared:
    """Use the given trials, and as background all other speakers under `backgrounds`, or else under `root`.

    Each of those gives up to `per_speaker` files.
    """
    findings = ValidationErrors()
    files = _files([root])
    others = _files(backgrounds) if backgrounds else files
    genders = _genders(meta, [root, *backgrounds], findings)

    sets, tested = {}, set()
    for name, path in trials.items():
        listed = inspect_trials(path, None, findings)
        enroll, test = Part(), Part()
        for part, column in ((enroll, listed.trials.model), (test, listed.trials.test)):
            listed.report_unknown(rename(column, _key), "file", files, root, findings)
            for one in (one for one in column.names if _key(one) in files):
                speaker = _key(one).partition("/")[0]
                part.add(one, files[_key(one)], speaker if part is test else one, genders.get(speaker))
                tested.add(speaker)
        sets[name] = PreparedSet(enroll, test, listed.trials)
    findings.raise_any()

    background, counts = Part(), dict[str, int]()
    # The first recordings of every video come first, so that a limit keeps as many videos as it can.
    for key in sorted(others, key=lambda key: (key.rpartition("/")[2], key)):
        speaker = key.partition("/")[0]
        counts[speaker] = counts.get(speaker, 0) + 1
        if speaker not in tested and (per_speaker is None or counts[speaker] <= per_speaker):
            background.add(key + others[key].suffix, others[key], speaker, genders.get(speaker))
    if not background.audio:
        raise UserError(
            f"every speaker under {backgrounds[0] if backgrounds else root} is in the trials, which leaves "
            "none for the background; give VoxCeleb2's folder with `background=`"
        )
    speakers = tested | {speaker for _, speaker in background.speakers}
    if lacking := sorted(speakers - genders.keys()):
        message = "%d of %d speakers have no gender, first %s; `meta=` names vox1_meta.csv or vox2_meta.csv"
        log.warning(message, len(lacking), len(speakers), lacking[0])
    return Prepared(background, sets, cost={"p_target": 0.01, "c_miss": 1, "c_fa": 1})


def _files(roots: Sequence[Path]) -> dict[str, Path]:
    """The audio under these folders by id. A converted file stands for its `.m4a` original."""
    files: dict[str, Path] = {}
    found = [path for root in roots for path in find_audio(root.absolute(), stems_are_ids=True)]
    for path in sorted(found, key=lambda path: path.suffix.lower() in MEDIA_SUFFIXES):
        first = files.setdefault(_key(path.as_posix()), path)
        original = path.suffix != first.suffix and path.suffix.lower() in MEDIA_SUFFIXES
        if first != path and not original and not path.samefile(first):
            raise UserError(f"{first} and {path} have one id; give a folder that holds only one of them")
    return files


def _genders(given: Sequence[Path], roots: Sequence[Path], findings: ValidationErrors) -> Genders:
    """Read the tables given, and any in these folders or up to two above them."""
    if missing := [path for path in given if not path.is_file()]:
        raise UserError(f"{missing[0]}: no such file")
    folders = [folder for root in roots for folder in (root, *root.resolve().parents[:2])]
    near = ([folder / f"vox{number}_meta.csv" for folder in folders] for number in (1, 2))
    found = [path for places in near for path in [*filter(Path.is_file, places)][:1]]
    tables = (read_genders(path, findings, _META) for path in [*found, *given])
    return {speaker: gender for table in tables for speaker, gender in table.items()}


def _key(path: str) -> str:
    """`SPEAKER/VIDEO/00001`, whatever lies above it and whatever format it was converted to."""
    *folders, name = path.split("/")[-3:]
    return "/".join([*folders, name.rpartition(".")[0] or name])
