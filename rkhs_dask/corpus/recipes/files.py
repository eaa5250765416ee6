"""Finding audio files under a folder."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from filecmp import cmp
from itertools import takewhile
from pathlib import Path

from rkhs_dask.corpus.audio.conversions import is_conversion
from rkhs_dask.corpus.audio.file_types import get_file_type
from rkhs_dask.corpus.audio.files import MEDIA_SUFFIXES, PLAIN_SUFFIXES, SUFFIXES
from rkhs_dask.corpus.manifests.metadata import METADATA_NAMES, read_metadata_rows
from rkhs_dask.corpus.manifests.validation import Speller, ValidationErrors
from rkhs_dask.corpus.shards.locations import has_shard_suffix
from rkhs_dask.corpus.vector_files import is_vector_file
from rkhs_dask.errors import UserError

log = logging.getLogger(__name__)


def find_audio(root: Path, *, stems_are_ids: bool = False) -> list[Path]:
    """List the audio files under `root`, as `scan_directory` does."""
    return scan_directory(root, stems_are_ids=stems_are_ids)[0]


def scan_directory(
    root: Path, *, stems_are_ids: bool = False, skip: Path | None = None
) -> tuple[list[Path], list[Path]]:
    """Return the audio files and the metadata files under `root`, sorted, less the directory `skip`.

    `x.m4a` is left out if `x.wav` beside it is its conversion. With `stems_are_ids`, as in a published
    corpus, the names decide that, and otherwise the audio does. Whatever audio is left out is logged.
    """
    if not root.is_dir():
        raise UserError(f"{root}: no such folder")
    audio, metadata, originals, unlisted, shards = (list[Path]() for _ in range(5))
    for directory, names in walk_directories(root, skip):
        paths = [directory / name for name in names]
        types = {path: get_file_type(path) for path in paths}
        candidates = [path for path in paths if types[path] == "audio"]
        converted = _find_converted(candidates, stems_are_ids)
        audio += [path for path in candidates if path not in converted]
        originals += sorted(converted)
        unlisted += [path for path in paths if types[path] == "unlisted"]
        metadata += [path for path in paths if path.name.lower() in METADATA_NAMES]
        shards += [path for path in paths if has_shard_suffix(path) and not is_vector_file(path)]
    if shards and audio and not stems_are_ids:
        message = (
            "left out %d Parquet, tar or zip file(s) among loose audio, first %s; name them as the source"
        )
        log.warning(message, len(shards), shards[0])
    if originals:
        message = "left out %d file(s) whose conversion has the same name and is used instead, first %s"
        log.warning(message, len(originals), originals[0])
    if unlisted:
        message = "left out %d audio or video file(s) with an unknown suffix (%s), first %s; convert them"
        suffixes = sorted({path.suffix.lower() or "none" for path in unlisted})
        log.warning(message, len(unlisted), ", ".join(suffixes[:10]), unlisted[0])
    if not audio:
        raise UserError(f"{root}: holds no audio files ({', '.join(SUFFIXES)})")
    return audio, metadata


def find_metadata_files(root: Path) -> list[Path]:
    """Return the metadata files under `root` that have any rows."""
    return [
        path
        for directory, names in walk_directories(root, None)
        for name in names
        if name.lower() in METADATA_NAMES
        and any(read_metadata_rows(path := directory / name, ValidationErrors()))
    ]


def walk_directories(root: Path, skip: Path | None) -> Iterator[tuple[Path, list[str]]]:
    """Yield each directory and its files, sorted. Skip hidden ones, and follow links but not loops."""

    def refuse(error: OSError) -> None:
        raise UserError(f"{error.filename}: cannot be read: {error.strerror}")

    skipped = skip and os.path.realpath(skip)
    ancestors: dict[str, tuple[str, ...]] = {}
    for directory, subdirectories, names in os.walk(root, onerror=refuse, followlinks=True):
        chain, real_path = ancestors.pop(directory, ()), os.path.realpath(directory)
        if real_path in chain or (chain and real_path == skipped):
            subdirectories.clear()
            continue
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        ancestors |= {os.path.join(directory, name): (*chain, real_path) for name in subdirectories}  # noqa: PTH118
        yield Path(directory), [name for name in sorted(names) if not name.startswith(".")]


def _find_converted(paths: Sequence[Path], stems_are_ids: bool) -> set[Path]:
    """Return those of a directory's phone and video files that have a conversion among `paths`."""
    if not (media := [path for path in paths if path.suffix.lower() in MEDIA_SUFFIXES]):
        return set()
    plain_by_stem = defaultdict(list)
    for path in paths:
        if path.suffix.lower() in PLAIN_SUFFIXES:
            plain_by_stem[path.stem.lower()].append(path)
    return {
        path
        for path in media
        if any(stems_are_ids or is_conversion(plain, path) for plain in plain_by_stem[path.stem.lower()])
    }


class AudioIndex:
    """The audio under some folders by base name, in any case: discs often mount in capitals."""

    def __init__(self, roots: Iterable[Path]) -> None:
        self._files: dict[str, list[Path]] = defaultdict(list)
        for root in roots:
            for path in find_audio(root, stems_are_ids=True):
                self._files[path.stem.lower()].append(path)
        self.speller = Speller(self._files)

    def files(self) -> list[Path]:
        """Return one file for each base name."""
        return [first for first, *_ in self._files.values()]

    def has(self, name: str) -> bool:
        """Return whether any file has this base name, with or without a suffix."""
        return self._key(name)[0] in self._files

    def _key(self, name: str) -> tuple[str, str]:
        """The name in lower case, and apart from it any suffix of audio."""
        key = name.lower()
        return os.path.splitext(key) if key not in self._files and key.endswith(SUFFIXES) else (key, "")  # noqa: PTH122

    def find(self, name: str, folder: str = "") -> Path | None:
        """Return the file with this base name, or None.

        Of several, that is taken which ends in most of `folder`, and has the name's suffix or else `.sph`.
        Any that still tie must be copies of each other.
        """
        key, suffix = self._key(name)
        if len(files := self._files.get(key, [])) < 2:
            return files[0] if files else None

        def fit(path: Path) -> tuple[int, bool, bool]:
            upwards = zip(folder.lower().split("/")[::-1], path.parent.parts[::-1], strict=False)
            shared = takewhile(bool, (typed == real.lower() for typed, real in upwards))
            own = path.suffix.lower()
            return sum(shared), own == (suffix or ".sph"), own not in MEDIA_SUFFIXES

        first, *others = (path for path in files if fit(path) == max(map(fit, files)))
        for other in others:
            if not first.samefile(other) and not cmp(first, other, shallow=False):
                raise UserError(f"two different files are named {name!r}: {first} and {other}")
        return first
