"""A `[systems.NAME]` table: its sweep expanded, and its preset and keys resolved to a design."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from pydantic import create_model

from rkhs_dask.backends.normalisation import Normalisation
from rkhs_dask.config.presets import PRESETS, Traits
from rkhs_dask.config.system_spec import REGISTRIES, BackgroundUse, Choices, SystemSpec
from rkhs_dask.config.validation import validated
from rkhs_dask.errors import UserError, suggestion
from rkhs_dask.mappings.projection import Projection
from rkhs_dask.mappings.transform import Transform
from rkhs_dask.settings import Settings

MAX_SWEEP = 1000


@dataclass(frozen=True)
class SystemTable:
    """One system as the config gives it."""

    name: str
    family: str
    """The name of its table; a sweep makes many systems from one."""
    preset: str
    overrides: dict[str, Any]
    parts: dict[str, dict[str, Any]]
    swept: dict[str, Any] = field(default_factory=dict)

    def design(self, traits: Traits) -> SystemSpec:
        """Fit the preset to the corpus, and override it. Most systems have one part, named `main`."""
        where = f"systems.{self.family}"
        if self.preset not in PRESETS:
            hint = suggestion(self.preset.lower(), PRESETS) or f"; choose from {', '.join(PRESETS)}"
            raise UserError(f"{where}.preset: there is no preset {self.preset!r}{hint}")
        tables = {where: self.overrides} | {f"{where}.parts.{name}": own for name, own in self.parts.items()}
        keys = system_keys(*(kind for place, own in tables.items() for kind in _named(own, place)))
        for place, own in tables.items():
            validated(keys, own, place)
        audio = traits.audio and self.overrides.get("extractor") != "precomputed"
        rate = self.overrides.get("sample_rate", traits.sample_rate)
        base = PRESETS[self.preset](replace(traits, sample_rate=rate, audio=audio))
        parts = base.pop("parts", {})
        matrices = {"input_width": traits.width or 1, "input_embeddings": traits.embeddings}
        values = {
            name: base | parts.get(name, {}) | self.overrides | self.parts.get(name, {}) | matrices
            for name in (parts | self.parts) or ["main"]
        }
        self._check_networks(values, traits, where)
        if not traits.audio:
            values = {name: own | {"extractor": "precomputed"} for name, own in values.items()}
        design = SystemSpec.of(
            values,
            lambda kind, own: validated(kind, {k: own[k] for k in kind.model_fields if k in own}, where),
        )
        self._check(design, traits, where)
        return design

    def _check_networks(self, values: Mapping[str, Mapping[str, Any]], traits: Traits, where: str) -> None:
        """A network that is named must be run: scores from anything else would pass for its own."""
        named = [own for own in values.values() if "network" in own]
        if named and not any(own.get("extractor", "mfcc") not in ("mfcc", "precomputed") for own in named):
            raise UserError(
                f'{where}.network: the preset {self.preset} runs no network; set preset = "neural"'
            )
        runs = any(own.get("extractor") == "network" for own in values.values())
        if runs and not traits.audio and (named or not traits.embeddings):
            raise UserError(f"{where}: a network needs audio, and these data directories hold none")

    def _check(self, design: SystemSpec, traits: Traits, where: str) -> None:
        shared = {"scorer", *Normalisation.model_fields, *BackgroundUse.model_fields}
        shared |= type(design.backend).model_fields.keys() if design.mapped_parts else set()
        if misplaced := sorted(shared & {key for table in self.parts.values() for key in table}):
            raise UserError(
                f"{where}.parts: {misplaced[0]} holds for all parts together; set it in [{where}]"
            )
        if len(design.parts) > 1 and not design.mapped_parts:
            scorer = next(iter(design.parts.values())).choices.scorer
            raise UserError(
                f"{where}: the scorer {scorer} takes the frames of one part; start from its own preset"
            )
        if (design.background.augment or design.background.degraded) and not traits.audio:
            raise UserError(
                "`augment` and `degraded` need audio, and these data directories hold precomputed frames"
            )


@cache
def system_keys(*named: type[Settings]) -> type[Settings]:
    """Return a model of every key that a system may have: those of all built-in components, and of these."""
    built_in = [kind for registry in REGISTRIES.values() for kind in registry.built_in.values()]
    groups: list[Any] = [Choices, *built_in, Transform, Projection, Normalisation, BackgroundUse, *named]
    fields: dict[str, Any] = {
        name: (found.rebuild_annotation(), None)
        for group in groups
        for name, found in group.model_fields.items()
        if not name.startswith("input_")
    }
    return create_model("System", __base__=Settings, preset=(str, None), parts=(dict, None), **fields)


def _named(table: Mapping[str, Any], where: str) -> list[type[Settings]]:
    """The components that a table chooses."""
    found = []
    for key in REGISTRIES.keys() & table.keys():
        try:
            found.append(REGISTRIES[key].find(str(table[key])))
        except UserError as error:
            raise UserError(f"{where}.{key}: {error}") from None
    return found


def expand(family: str, table: dict[str, Any]) -> list[SystemTable]:
    """Return one system for each combination of the values of the table's lists, named `NAME-KEY=VALUE`."""
    settings = dict(table)
    parts = validated(dict[str, dict[str, Any]], settings.pop("parts", {}), f"systems.{family}.parts")
    lists = {key: value for key, value in settings.items() if isinstance(value, list)}
    for key, values in lists.items():
        if not values or len(set(map(_word, values))) < len(values):
            raise UserError(f"systems.{family}.{key}: a sweep needs one or more values, all different")
    if math.prod(map(len, lists.values())) > MAX_SWEEP:
        raise UserError(f"systems.{family}: a sweep may have at most {MAX_SWEEP:,} systems")
    systems = []
    for combination in itertools.product(*lists.values()):
        swept = dict(zip(lists, combination, strict=True))
        overrides = settings | swept
        neural = "network" in overrides or overrides.get("extractor") == "network"
        preset = str(overrides.pop("preset", "neural" if neural else "default"))
        systems.append(SystemTable(member_name(family, swept), family, preset, overrides, parts, swept))
        systems[-1].design(Traits())
    return systems


def member_name(family: str, swept: dict[str, Any]) -> str:
    """Return the name of the sweep's system with these values."""
    return family + "".join(f"-{key}={_word(value)}" for key, value in swept.items())


def _word(value: Any) -> str:
    return str(value).lower()
