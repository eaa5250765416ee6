"""Which members of each shard go to which split, and which of their fields change."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

from rkhs_dask.corpus.shards.index import ShardIndex
from rkhs_dask.corpus.shards.items import DamagedShard, UnreadableItem
from rkhs_dask.corpus.shards.labels import Overrides, find_role_fields, parse_overrides
from rkhs_dask.corpus.shards.listing import read_indexes
from rkhs_dask.corpus.shards.locations import stat_shards, to_location
from rkhs_dask.corpus.shards.shard_file import open_shard
from rkhs_dask.corpus.subsets.request import GenderValues, SubsetRequest
from rkhs_dask.errors import UserError


class Target(NamedTuple):
    """What becomes of a member whose label is `speaker`. `changes` has the new text of some of its fields."""

    split: str
    speaker: str | None
    new_speaker: str | None
    changes: Mapping[str, str]


@dataclass(frozen=True)
class Selection:
    """The `targets` of the kept members of the shard `path`, by member name."""

    path: str
    index: ShardIndex
    targets: dict[str, Target]
    overrides: Overrides

    @property
    def speaker_field(self) -> str | None:
        """The field that the user named as the speaker."""
        return dict(self.overrides).get("speaker")

    @contextmanager
    def open_shard(self, unwritten: set[str]) -> Iterator[BinaryIO]:
        """Open the shard. The block must empty `unwritten`, and damage after that is ignored."""
        cause = "it is missing or has changed"
        if shard := stat_shards([to_location(self.path)])[0]:
            try:
                with open_shard(shard) as file:
                    yield file
            except (DamagedShard, UnreadableItem) as error:
                cause = str(error)
        if unwritten or not shard:
            raise UserError(f"{self.path}/{min(unwritten, default='')}: cannot be copied: {cause}")


def select_members(request: SubsetRequest, shard_paths: Sequence[str]) -> list[Selection]:
    """Return a selection for each of `shard_paths` from which `request` keeps a recording."""
    overrides, indexes = parse_overrides(request.columns), read_indexes(shard_paths)
    speakers = {entry.id: entry.speaker for entry in request.manifest.iter_entries()}
    relabelled = {name for name, assignment in request.assignments.items() if assignment.speaker}
    genders = GenderValues(
        (speaker, _get_gender(json.loads(member.fields), overrides))
        for path, index in (indexes.items() if relabelled else ())
        for member in index.members.values()
        if (name := f"{path}/{member.name}") not in relabelled and (speaker := speakers.get(name))
    )
    selections = []
    for path, index in indexes.items():
        targets = {}
        for member in index.members.values():
            if assignment := request.assignments.get(name := f"{path}/{member.name}"):
                if member.error:
                    raise UserError(f"{name}: cannot be copied: {member.error}")
                new_speaker, changes = assignment.speaker, {}
                if new_speaker:
                    changes = _list_changes(json.loads(member.fields), new_speaker, overrides, genders)
                targets[member.name] = Target(assignment.split, speakers[name], new_speaker, changes)
        if targets:
            selections.append(Selection(path, index, targets, overrides))
    if sum(len(selection.targets) for selection in selections) < len(request.assignments):
        raise UserError(f"{shard_paths[0]}: the shards have changed since they were listed")
    return selections


def _get_gender(fields: dict[str, str], overrides: Overrides) -> str | None:
    return fields.get(find_role_fields(tuple(fields), overrides).get("gender", ""))


def _list_changes(
    fields: dict[str, str], speaker: str, overrides: Overrides, genders: GenderValues
) -> dict[str, str]:
    """Return the new text of each of `fields` that holds the label, and of the gender if it has to follow."""
    role_fields, changes = find_role_fields(tuple(fields), overrides), {}
    if (speaker_field := role_fields.get("speaker")) in fields:
        changes = {
            name: speaker
            for name, value in fields.items()
            if name == speaker_field
            or (value and value == fields[speaker_field] and "speaker" in find_role_fields((name,)))
        }
    if (gender := _get_gender(fields, overrides)) != (new_gender := genders.resolve(speaker, gender)):
        changes[role_fields["gender"]] = new_gender
    return changes
