"""A system before it has learned anything: its components, built from the config's flat keys."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field, StrictInt

from rkhs_dask.backends.base import BackEnd
from rkhs_dask.backends.normalisation import Normalisation
from rkhs_dask.backends.registry import BACKENDS
from rkhs_dask.component import Component, Registry
from rkhs_dask.extractors.base import Extractor
from rkhs_dask.extractors.registry import EXTRACTORS
from rkhs_dask.mappings.base import Mapping as SequenceMapping
from rkhs_dask.mappings.blocks import Learner
from rkhs_dask.mappings.projection import Projection
from rkhs_dask.mappings.registry import MAPPINGS
from rkhs_dask.mappings.transform import Transform
from rkhs_dask.settings import Settings

REGISTRIES: dict[str, Registry[Any]] = {"extractor": EXTRACTORS, "mapping": MAPPINGS, "scorer": BACKENDS}


class Choices(Settings):
    """The settings that name a component, each in its entry of REGISTRIES."""

    extractor: str = "mfcc"
    mapping: str = "rkhs"
    scorer: str = "svm"


class BackgroundUse(Settings):
    """Which recordings of the background, and which copies of them, the back end learns from."""

    match_gender: bool = True
    augment: Annotated[StrictInt, Field(ge=0, le=16)] = 0
    degraded: Annotated[StrictInt, Field(ge=0, le=1500)] = 0


@dataclass(frozen=True)
class Part:
    """One way from a recording to a vector. For a back end on frames, it ends after the transform."""

    choices: Choices
    extractor: Extractor
    transform: Transform
    mapping: SequenceMapping
    projection: Projection
    learner: Learner | None
    """The mapping's, or that of a back end on frames. Frames are transformed only if there is one."""

    @property
    def transform_learner(self) -> Learner | None:
        """How the transform is learned; None where the frames serve as they are."""
        needed = self.learner and (self.transform.reshapes or not self.extractor.bounded)
        return self.transform.learner() if needed else None

    @property
    def size(self) -> int:
        """The length of the part's vector."""
        width = self.extractor.width
        return self.mapping.size(self.transform.width(width) if self.learner else width)


@dataclass(frozen=True)
class SystemSpec:
    """The parts whose vectors are joined, and the back end that they share."""

    parts: dict[str, Part]
    backend: BackEnd
    norm: Normalisation
    background: BackgroundUse

    @classmethod
    def of(
        cls,
        values: Mapping[str, Mapping[str, Any]],
        build: Callable[[type[Settings], Mapping[str, Any]], Any] = lambda kind, own: kind.among(own),
    ) -> SystemSpec:
        """Route each part's flat settings to the components that own them. `build` makes each component."""
        parts = {}
        for name, own in values.items():
            choices = build(Choices, own)
            extractor, mapping, backend = (build(REGISTRIES[key].find(value), own) for key, value in choices)
            learner = (backend if backend.takes_frames else mapping).learner()
            parts[name] = Part(
                choices, extractor, build(Transform, own), mapping, build(Projection, own), learner
            )
        return cls(parts, backend, build(Normalisation, own), build(BackgroundUse, own))

    @property
    def mapped_parts(self) -> list[Part]:
        """The parts that give vectors: all, or none for a back end on frames."""
        return [] if self.backend.takes_frames else list(self.parts.values())

    @property
    def extractors(self) -> list[Extractor]:
        """Each part's extractor."""
        return [part.extractor for part in self.parts.values()]

    @property
    def lead_extractor(self) -> Extractor:
        """The extractor whose quality measures calibration takes: the first that reads audio, if any does."""
        return max(self.extractors, key=lambda extractor: extractor.reads_audio)

    @property
    def costly(self) -> bool:
        """Whether any extractor is."""
        return any(extractor.costly for extractor in self.extractors)

    @property
    def needs_background(self) -> bool:
        """Whether anything in the system is learned."""
        parts = (part.learner or part.projection.learns for part in self.parts.values())
        return bool(any(parts) or self.backend.background_limit or self.norm.sides)

    @property
    def compact(self) -> bool:
        """Whether the back end is fitted to a background that is rounded to 8 bits."""
        parts = (
            own.mapping.vector_type == np.float16 and own.projection.length_norm for own in self.mapped_parts
        )
        return self.backend.compact and all(parts)

    def rounds(self, background: int) -> bool:
        """Say whether the back end keeps so many background vectors in 8 bits."""
        standard = all(own.projection.centre and own.projection.standardise for own in self.mapped_parts)
        return self.compact or (standard and background > (self.backend.exact_limit or np.inf))

    def size(self) -> int:
        """Return the length of the joined vector. Raises if a mapping cannot give one."""
        return sum(part.size for part in self.mapped_parts)

    def versions(self) -> dict[str, int]:
        """Return each component's version, by its `module:Class`."""
        groups = (group for part in self.parts.values() for group in self._groups(part))
        return {group.path(): group.version for group in groups if isinstance(group, Component)}

    def settings(self) -> dict[str, dict[str, Any]]:
        """Return, by part, the flat settings from which `of` builds this design again."""
        return {
            name: {
                key: value
                for group in self._groups(part)
                for key, value in group.model_dump(mode="json").items()
            }
            for name, part in self.parts.items()
        }

    def settings_read(self) -> dict[str, dict[str, Any]]:
        """Return, by part, the settings that can change the system's scores."""
        backend, found = self.backend, {}
        uses_background = backend.takes_frames or backend.background_limit or self.norm.sides
        idle = {
            "weight": len(self.parts) == 1,
            "mapping": backend.takes_frames,
            "match_gender": not uses_background,
            "degraded": not backend.background_limit,
        }
        for name, part in self.parts.items():
            read = (
                (key, value)
                for group in self._groups(part)
                for key, value in group
                if key not in group.unread()
            )
            found[name] = {key: value for key, value in read if not idle.get(key)}
        return found

    def _groups(self, part: Part) -> Iterator[Settings]:
        yield from (part.choices, part.extractor, *[part.transform] * bool(part.learner))
        yield from (part.mapping, part.projection) if self.mapped_parts else ()
        yield from (self.backend, self.norm, self.background)
