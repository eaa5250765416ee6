"""Enrolled speakers as arrays with a row for each, ready for scoring."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from rkhs_dask.settings import Arrays


class Gallery(NamedTuple):
    """`arrays` has the keys of a speaker from `Recognizer.enroll`, with a row for each of `names`."""

    names: list[str]
    arrays: Arrays

    @classmethod
    def from_mapping(cls, speakers: Mapping[str, Arrays]) -> Gallery:
        """Return the gallery of `speakers`, which are keyed by name."""
        return cls.stack(list(speakers), speakers.values())

    @classmethod
    def stack(cls, names: list[str], speakers: Iterable[Arrays]) -> Gallery:
        """Return the gallery of `speakers`, which are read one at a time in the order of `names`."""
        arrays: Arrays = {}
        for row, speaker in enumerate(speakers):
            for key, values in speaker.items():
                if not row:
                    arrays[key] = np.empty(
                        (len(names), *values.shape), "U3" if key == "gender" else np.float32
                    )
                arrays[key][row] = values
        return cls(names, arrays)

    def get_speaker(self, row: int) -> Arrays:
        """Return the arrays of the speaker `names[row]`."""
        return {key: values[row] for key, values in self.arrays.items()}
