"""The file names in the subsets of tar and zip shards, which change only where they have to."""

import posixpath
from collections import defaultdict
from itertools import count

from rkhs_dask.corpus.shards.items import normalize_name
from rkhs_dask.corpus.shards.sidecars import iterate_keys
from rkhs_dask.corpus.subsets.shards.selection import Selection, Target


class Renamer:
    """Names the files of `selection`, the shard `number`, and adds their keys to `used_keys`.

    With `moves_speakers`, a relabelled recording moves to its new speaker's directory. If its key is taken
    there, its old speaker becomes a prefix. If an earlier shard has one of the keys, `number` does, for all.
    """

    def __init__(self, selection: Selection, number: int, used_keys: set[str], moves_speakers: bool) -> None:
        self._moves_speakers, self._prefix = moves_speakers, ""
        self._old_keys = defaultdict[str, set[str]](set)
        for name, target in selection.targets.items():
            self._old_keys[_get_short_key(self._move(name, target))].add(_get_short_key(name))
        for next_number in count(number):
            self.new_names = {name: self.rename(name, target) for name, target in selection.targets.items()}
            """By member name."""
            keys = {posixpath.splitext(name)[0] for name in self.new_names.values()}
            if used_keys.isdisjoint(keys):
                break
            self._prefix = f"{next_number}-"
        used_keys |= keys

    def rename(self, name: str, target: Target) -> str:
        """Return the new name of the file `name`: the recording of `target`, or a sidecar of it."""
        directory, base_name = posixpath.split(moved := self._move(name, target))
        is_taken = moved != name and len(self._old_keys[_get_short_key(moved)]) > 1
        speaker_prefix = f"{target.speaker}-".replace(".", "_") * is_taken
        return posixpath.join(directory, self._prefix + speaker_prefix + base_name)

    def _move(self, name: str, target: Target) -> str:
        *directories, base_name = name.split("/")
        if self._moves_speakers and target.new_speaker and target.speaker in directories:
            directory = normalize_name(target.new_speaker).replace("/", "_").lstrip(".") or "_"
            directories[directories.index(target.speaker)] = directory
        return "/".join([*directories, base_name])


def _get_short_key(name: str) -> str:
    return min(iterate_keys(name), key=len)
