"""Subsets of tar and zip shards: each recording with its sidecars, and its rows of any metadata file."""

import io
import logging
import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from typing import Any, BinaryIO

from rkhs_dask.corpus.shards import sidecars
from rkhs_dask.corpus.shards.index import buffer_item, get_format
from rkhs_dask.corpus.shards.items import Item, UnreadableItem, is_hidden
from rkhs_dask.corpus.shards.labels import label_member_paths, read_stated_labels
from rkhs_dask.corpus.subsets.shards.containers import CONTAINERS, TarContainer, ZipContainer
from rkhs_dask.corpus.subsets.shards.metadata import MetadataTables
from rkhs_dask.corpus.subsets.shards.names import Renamer
from rkhs_dask.corpus.subsets.shards.selection import Selection, Target
from rkhs_dask.corpus.subsets.shards.sidecar_edits import edit_sidecar

log = logging.getLogger(__name__)


def write_file_splits(selections: Sequence[Selection], files: Mapping[str, BinaryIO]) -> None:
    """Write the members of `selections` to `files`, which are by split."""
    container_type, tables = CONTAINERS[get_format(selections[0].path)], MetadataTables()
    has_labels = _keeps_labels_in_files(selections)
    speakers = {split: dict[str, str | None]() for split in files}
    used_keys = set[str]()
    with ExitStack() as stack:
        containers = {
            split: stack.enter_context(closing(container_type(file))) for split, file in files.items()
        }
        shared_names = set[str]()
        for number, selection in enumerate(selections, 1):
            renamer = Renamer(selection, number, used_keys, moves_speakers=not has_labels)
            shared_names |= tables.add_shard(selection, renamer.new_names)
            _ShardCopier(selection, renamer, containers, has_labels).copy_files(shared_names)
            for name, target in selection.targets.items():
                speakers[target.split][renamer.new_names[name]] = target.new_speaker or target.speaker
        for split, container in containers.items():
            if not has_labels and not _directories_give(speakers[split]):
                tables.add_labels(split, {name: label for name, label in speakers[split].items() if label})
            for name, content in tables.encode_files(split):
                container.add_file(name, io.BytesIO(content))


def _directories_give(speakers: Mapping[str, str | None]) -> bool:
    """Return whether the file names of `speakers` are read back with these labels, or there are none."""
    labels = (utterance.speaker or None for utterance in label_member_paths(list(speakers), False))
    return not any(speakers.values()) or list(labels) == list(speakers.values())


def _keeps_labels_in_files(selections: Sequence[Selection]) -> bool:
    """Return whether the labels belong in sidecars or metadata files, and not in directories."""
    if any(target.speaker for selection in selections for target in selection.targets.values()):
        return any(u.speaker for s in selections for u in read_stated_labels(s.path, s.index, s.overrides))
    return get_format(selections[0].path) == "tar"


class _ShardCopier:
    """Copies the files of one shard to `containers`, which are by split."""

    def __init__(
        self,
        selection: Selection,
        renamer: Renamer,
        containers: Mapping[str, TarContainer | ZipContainer],
        adds_sidecars: bool,
    ) -> None:
        self._selection, self._renamer, self._containers, self._adds_sidecars = (
            selection,
            renamer,
            containers,
            adds_sidecars,
        )
        self._owners = {
            key: list[Target]() for name in selection.index.members for key in sidecars.iterate_keys(name)
        }
        for name, target in selection.targets.items():
            for key in sidecars.iterate_keys(name):
                self._owners[key].append(target)

    def copy_files(self, shared_names: set[str]) -> None:
        """Copy all but `shared_names`. A file of no recording goes to every split, and joins these."""
        selection, seen, orphans = self._selection, set[str](), []
        has_sidecars = any(member.fields != "{}" for member in selection.index.members.values())
        with selection.open_shard(unwritten := set(selection.targets)) as file:
            for entry, item in CONTAINERS[get_format(selection.path)].read_entries(file):
                if is_hidden(item.name) or item.name in seen or item.name in shared_names:
                    continue
                seen.add(item.name)
                with suppress(UnreadableItem):  # the listing has reported it
                    if item.is_audio:
                        self._copy_recording(entry, item)
                        unwritten.discard(item.name)
                    elif (key := sidecars.find_key(item.name, self._owners)) is not None:
                        self._copy_sidecar(entry, item, key)
                    elif has_sidecars:  # it would be a WebDataset sample without audio
                        orphans.append(item.name)
                    else:
                        shared_names.add(item.name)
                        with buffer_item(item) as content:
                            for container in self._containers.values():
                                container.add_file(item.name, content, entry)
        if orphans:
            log.warning(
                "%s: %d file(s) of no recording, first %s, are in no split",
                selection.path,
                len(orphans),
                orphans[0],
            )

    def _copy_recording(self, entry: Any, item: Item) -> None:
        if not (target := self._selection.targets.get(item.name)):
            return
        container, name = self._containers[target.split], self._renamer.new_names[item.name]
        with buffer_item(item) as content:
            container.add_file(name, content, entry)
        if (
            self._adds_sidecars
            and target.new_speaker
            and not target.speaker
            and target.new_speaker not in target.changes.values()
        ):
            sidecar_name = f"{posixpath.splitext(name)[0]}.{self._selection.speaker_field or 'spk'}"
            container.add_file(sidecar_name, io.BytesIO(target.new_speaker.encode()), entry)

    def _copy_sidecar(self, entry: Any, item: Item, key: str) -> None:
        groups = defaultdict(list)
        for target in self._owners[key]:
            groups[target.split, self._renamer.rename(item.name, target)].append(target.changes)
        if not groups:
            return
        with buffer_item(item) as content:
            for (split, name), changes in groups.items():
                edited = edit_sidecar(self._selection.path, item.name, key, content, changes)
                self._containers[split].add_file(name, edited, entry)
