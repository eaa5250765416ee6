"""Finding the audio file for a recording id of an RTTM or transcript file."""

import json
import os
from collections import defaultdict
from contextlib import suppress
from functools import cache
from pathlib import Path

from rkhs_dask.corpus.audio.files import SUFFIXES
from rkhs_dask.corpus.shards.locations import get_file_location
from rkhs_dask.errors import UserError

LOCATIONS_NAME = ".audio.json"
"""`diarize` writes it beside its RTTM files: by recording id, the path of the audio from that directory."""
_AUDIO_DIRECTORY_NAMES = ("audio", "audios", "wav", "wavs", "flac", "sph", "recordings")


class AudioLocator:
    """Searches the directory of a turn file and its usual neighbours, or else only `root`."""

    def __init__(self, root: Path | None) -> None:
        self._root, self._get_index = root, cache(_index_directory)
        self._get_locations = cache(read_audio_locations)

    def find_audio(self, recording_id: str, turn_file: Path) -> Path:
        """Return the file whose stem or name is `recording_id`, preferably in the same letter case."""
        name, recorded = Path(recording_id).name, self._get_locations(turn_file.parent).get(recording_id)
        if (
            recorded
            and not self._root
            and Path(get_file_location(str(path := turn_file.parent / recorded))).is_file()
        ):
            return Path(os.path.normpath(path))
        for directory in self._list_directories(turn_file):
            if paths := self._get_index(directory / Path(recording_id).parent).get(name.lower()):
                return min(
                    paths,
                    key=lambda path: (
                        name not in (path.stem, path.name),
                        SUFFIXES.index(path.suffix.lower()),
                    ),
                )
        searched = self._root or (
            f"{turn_file.absolute().parent}, its parent, or a subdirectory of either named "
            + ", ".join(_AUDIO_DIRECTORY_NAMES)
        )
        raise UserError(
            f"no audio file for the recording {recording_id!r}, such as {name}.wav, is in {searched}; "
            "move or link the audio there"
        )

    def _list_directories(self, turn_file: Path) -> list[Path]:
        if self._root:
            return [self._root]
        bases = (turn_file.parent, Path(os.path.normpath(turn_file.parent / "..")))
        return [base / name for base in bases for name in ("", *_AUDIO_DIRECTORY_NAMES)]


def read_audio_locations(directory: Path) -> dict[str, str]:
    """Return the content of LOCATIONS_NAME in `directory`, or nothing if that is absent or invalid."""
    with suppress(OSError, ValueError, AttributeError):
        return {key: str(path) for key, path in json.loads((directory / LOCATIONS_NAME).read_bytes()).items()}
    return {}


def _index_directory(directory: Path) -> dict[str, list[Path]]:
    """Return the audio files of `directory` by their stem and by their name, in lower case."""
    index = defaultdict(list)
    try:
        paths = sorted(directory.iterdir())
    except OSError, ValueError:
        return {}
    for path in paths:
        if path.suffix.lower() in SUFFIXES and not path.is_dir():
            index[path.stem.lower()].append(path)
            index[path.name.lower()].append(path)
    return index
