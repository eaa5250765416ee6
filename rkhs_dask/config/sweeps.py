"""Keeping a sweep to systems that differ in a setting that they read."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from rkhs_dask.config.presets import Traits
from rkhs_dask.config.systems import SystemTable, member_name
from rkhs_dask.errors import UserError


def merged(members: list[SystemTable]) -> list[SystemTable]:
    """The members of one sweep, with those that differ only in settings that they do not read made one."""
    if len(members) == 1:
        return members
    distinct: dict[str, SystemTable] = {}
    for member, unread in zip(members, _unread(members, Traits()), strict=True):
        swept = {key: value for key, value in member.swept.items() if key not in unread}
        name = member_name(member.family, swept)
        distinct.setdefault(name, replace(member, name=name, swept=swept))
    return list(distinct.values())


def check_sweeps(systems: Iterable[SystemTable], traits: Traits) -> None:
    """Raise if two members of a sweep are the same system on this corpus."""
    families = defaultdict(list)
    for system in systems:
        families[system.family].append(system)
    for family, members in families.items():
        if len(members) > 1:
            _unread(members, traits)
            seen: dict[str, str] = {}
            for member in members:
                if (first := seen.setdefault(_identity(member, traits), member.name)) != member.name:
                    raise UserError(
                        f"systems.{family}: {first} and {member.name} differ in no setting that they read"
                        f"{_on(traits)}; leave one out of the sweep"
                    )


def _unread(members: list[SystemTable], traits: Traits) -> list[set[str]]:
    """For each member, the swept settings whose values make no difference to it. Raises if one never does."""
    identities = [_identity(member, traits) for member in members]
    unread: list[set[str]] = [set() for _ in members]
    for key in dict.fromkeys(key for member in members for key in member.swept):
        alike = defaultdict(list)
        for at, member in enumerate(members):
            if key in member.swept:
                alike[repr(member.swept | {key: None})].append(at)
        varied = [group for group in alike.values() if len(group) > 1]
        flat = [group for group in varied if len({identities[at] for at in group}) == 1]
        if flat and len(flat) == len(alike):
            raise UserError(
                f"systems.{members[0].family}.{key}: every value gives the same scores, since this system "
                f"does not read it{_on(traits)}. docs/config.md says when each setting is read"
            )
        for at in (at for group in flat for at in group):
            unread[at].add(key)
    return unread


def _identity(system: SystemTable, traits: Traits) -> str:
    """Equal for systems that compute the same. Of the parts' weights, only the ratios count."""
    parts = list(system.design(traits).settings_read().values())
    total = sum(part.get("weight", 1) for part in parts)
    return repr([part | {"weight": round(part.get("weight", 1) / total, 12)} for part in parts])


def _on(traits: Traits) -> str:
    return f" on precomputed {'embeddings' if traits.embeddings else 'frames'}" * (not traits.audio)
