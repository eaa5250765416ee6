"""The base of every group of settings, and the types that settings share."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, StrictFloat, StrictInt

Count = Annotated[StrictInt, Field(ge=1)]
Rank = Annotated[StrictInt, Field(ge=0)]
Positive = Annotated[StrictFloat, Field(gt=0)]
Share = Annotated[StrictFloat, Field(ge=0, le=1)]

Arrays = dict[str, np.ndarray]
"""Whatever is learned, as named arrays."""


class Settings(BaseModel):
    """An immutable, validated group of settings. Each field is a key of the config."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> Self:
        """Build the group from those of `values` that are its own."""
        return cls(**{name: values[name] for name in cls.model_fields if name in values})

    def only[Group: Settings](self, group: type[Group]) -> Group:
        """Return just the settings of one of this class's bases, so that a task is keyed by no more."""
        return group.among(dict(self))

    def replace(self, **changes: object) -> Self:
        """Return a copy with some settings changed."""
        return self.model_copy(update=changes)

    def unread(self) -> set[str]:
        """Name the settings that have no effect, given the values of the others."""
        return set()
