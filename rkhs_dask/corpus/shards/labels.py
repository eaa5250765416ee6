"""The speakers of shards' recordings: from their fields, a metadata file, or else their directories."""

import json
import logging
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from rkhs_dask.corpus.manifests import words
from rkhs_dask.corpus.manifests.metadata import Rows, read_metadata_rows
from rkhs_dask.corpus.manifests.validation import ValidationErrors
from rkhs_dask.corpus.recipes.audio_directory import label_by_directory, label_by_metadata
from rkhs_dask.corpus.recipes.manifest import ROLES
from rkhs_dask.corpus.recipes.protocol import Utterance
from rkhs_dask.corpus.shards.index import Member, ShardIndex
from rkhs_dask.errors import Problems, UserError

log = logging.getLogger(__name__)

FIELD_ROLES = {"speaker": ROLES["speaker"] + " cls", "gender": ROLES["gender"], "session": ROLES["session"]}
MAX_CONDITION_LENGTH = 40
"""A longer field, such as a transcript, is no condition of a trial."""
type Overrides = tuple[tuple[str, str], ...]
"""Pairs of a role and the field that the user gave it."""


def parse_overrides(columns: Sequence[str] | None) -> Overrides:
    """Parse `columns`, each of the form `ROLE=FIELD`."""
    pairs = tuple((role.strip(), name.strip()) for role, _, name in (c.partition("=") for c in columns or ()))
    if not all(role in FIELD_ROLES and name for role, name in pairs):
        roles = ", ".join(FIELD_ROLES)
        raise UserError(
            f"for shards, `columns=` takes ROLE=FIELD, as in speaker=reader; the roles are {roles}"
        )
    return pairs


@lru_cache(maxsize=256)
def find_role_fields(names: tuple[str, ...], overrides: Overrides = ()) -> dict[str, str]:
    """Return, by role, the one of the field `names` that has it."""
    roles = words.assign_roles(list(names), FIELD_ROLES)
    fields = {role: name for role, name in zip(roles, names, strict=True) if role in FIELD_ROLES}
    return fields | dict(overrides)


def label_members(indexes: Mapping[str, ShardIndex], overrides: Overrides) -> list[Utterance]:
    """Return an utterance for each member of `indexes`, which are by shard. Its id is `SHARD/MEMBER`."""
    utterances = [u for shard, index in indexes.items() for u in read_stated_labels(shard, index, overrides)]
    members = [member for index in indexes.values() for member in index.members.values()]
    for role, name in overrides:
        if not any(name in json.loads(member.fields) for member in members):
            raise UserError(f"{next(iter(indexes))}: has no column or sidecar {name!r} for the role {role}")
    readable = [row for row, member in enumerate(members) if not member.error]
    unlabelled = [utterances[row].id for row in readable if not utterances[row].speaker]
    if len(unlabelled) < len(readable):
        if unlabelled:
            log.warning(
                "%d recording(s), first %s, have no speaker, and stay unlabelled",
                len(unlabelled),
                unlabelled[0],
            )
        return utterances
    has_metadata = any(index.metadata_files for index in indexes.values())
    by_directory = label_member_paths([members[row].name for row in readable], has_metadata)
    for row, labelled in zip(readable, by_directory, strict=True):
        session = labelled.session if labelled.session != str(labelled.path) else utterances[row].session
        utterances[row] = replace(utterances[row], speaker=labelled.speaker, session=session)
    return utterances


def read_stated_labels(shard: str, index: ShardIndex, overrides: Overrides) -> list[Utterance]:
    """Return the members of `index` with the labels of their metadata rows, or else of their fields."""
    by_fields = [_label_by_fields(shard, member, overrides) for member in index.members.values()]
    paths, metadata_paths = [u.path for u in by_fields], [Path(shard, name) for name in index.metadata_files]
    by_metadata = label_by_metadata(metadata_paths, paths, partial(_read_metadata, shard, index))
    return [replace(by_metadata[u.path], id=u.id) if u.path in by_metadata else u for u in by_fields]


def label_member_paths(names: Sequence[str], has_metadata: bool) -> list[Utterance]:
    """Label the members `names` by their directories, as if all shards were extracted into one directory."""
    paths = _strip_common_directories(list(map(Path, names)))
    return label_by_directory(Path(), paths, has_metadata) if paths else []


def _label_by_fields(shard: str, member: Member, overrides: Overrides) -> Utterance:
    name, fields = f"{shard}/{member.name}", json.loads(member.fields)
    role_fields = find_role_fields(tuple(fields), overrides)
    speaker, gender, session = (
        " ".join(fields.pop(role_fields.get(role), "").split("\n")).strip() for role in FIELD_ROLES
    )
    conditions = tuple(
        item for item in fields.items() if len(item[1]) <= MAX_CONDITION_LENGTH and item[1].isprintable()
    )
    return Utterance(
        name, Path(name), speaker, session or name, words.GENDERS.get(gender.lower()), conditions=conditions
    )


def _strip_common_directories(paths: list[Path]) -> list[Path]:
    """Remove the leading directories that all `paths` share, unless they are the only directories."""
    while (
        paths and len({path.parts[0] for path in paths}) == 1 and all(len(path.parts) > 2 for path in paths)
    ):
        paths = [Path(*path.parts[1:]) for path in paths]
    return paths


@contextmanager
def spool_metadata(shard: str, index: ShardIndex, name: str) -> Iterator[Path]:
    """Yield a temporary copy of the metadata file `name`. Errors in the block name the original."""
    with TemporaryDirectory() as directory:
        (path := Path(directory, posixpath.basename(name))).write_bytes(
            index.metadata_files[name].encode("latin-1")
        )
        try:
            yield path
        except UserError as error:
            raise Problems(str(error).replace(str(path), f"{shard}/{name}").split("\n")) from None


def _read_metadata(shard: str, index: ShardIndex, path: Path, _errors: ValidationErrors) -> Rows:
    with spool_metadata(shard, index, path.relative_to(shard).as_posix()) as copy:
        rows = list(read_metadata_rows(copy, errors := ValidationErrors()))
        errors.raise_any()
    return iter(rows)
