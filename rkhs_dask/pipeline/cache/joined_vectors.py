"""The vectors that a back end takes. The parts are projected and joined as they are read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rkhs_dask.engine.tasks import Keyed, Ref, compute_key, load_arrays
from rkhs_dask.inference.system import joined
from rkhs_dask.mappings.projection import Projection
from rkhs_dask.pipeline.cache.selection import PackedTable, Selection, count_block_rows
from rkhs_dask.settings import Arrays

PROJECTED_ROWS = 256
"""The rows that are projected at once. It is fixed, since the rounding depends on it."""


class JoinedSelection(Keyed):
    """Some rows' vectors in each of `parts`, with its projection and that projection's state."""

    def __init__(self, parts: list[tuple[Selection, Projection, Ref | None]]) -> None:
        self._parts = parts
        self.key, self.refs = compute_key(parts)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"refs": []}

    def load(self) -> np.ndarray:
        """Return the (rows, size) float32 vectors, in the order in which they were selected."""
        return self._load_block([selection for selection, _, _ in self._parts], self._load_states())

    def iter_blocks(self) -> Iterator[np.ndarray]:
        """Yield the same in consecutive blocks of rows."""
        row_count = count_block_rows(sum(selection.vector_size for selection, _, _ in self._parts))
        states = self._load_states()
        for block in zip(
            *(selection.split_blocks(row_count) for selection, _, _ in self._parts), strict=True
        ):
            yield self._load_block(block, states)

    def _load_states(self) -> list[tuple[Projection, Arrays]]:
        return [(projection, load_arrays(state)) for _, projection, state in self._parts]

    @staticmethod
    def _load_block(selections: Sequence[Selection], states: list[tuple[Projection, Arrays]]) -> np.ndarray:
        ends = np.cumsum([selection.vector_size for selection in selections])
        output = np.empty((len(selections[0]), ends[-1]), np.float32)
        parts = list(map(Selection.load_into, selections, np.split(output, ends[:-1], axis=1), strict=True))
        for start in range(0, len(output), PROJECTED_ROWS):
            rows = slice(start, start + PROJECTED_ROWS)
            output[rows] = joined([(part[rows], *state) for part, state in zip(parts, states, strict=True)])
        return output


@dataclass(frozen=True)
class JoinedTable:
    """Each part's table of vectors, with its projection and the entry of what that has learned."""

    parts: Sequence[tuple[PackedTable, Projection, Ref | None]]

    def select(self, rows: np.ndarray) -> JoinedSelection:
        """Return where `rows` are stored, in a form that a worker can read."""
        return JoinedSelection(
            [(table.select(rows), projection, state) for table, projection, state in self.parts]
        )


ItemSelection = Selection | JoinedSelection
"""Some rows as a back end takes them: their frames, or their joined vectors."""
ItemTable = PackedTable | JoinedTable
