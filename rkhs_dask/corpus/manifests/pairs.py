"""Trials as sorted integers, for finding repeats and for joining."""

from dataclasses import dataclass

import numpy as np

from rkhs_dask.corpus.manifests.columns import slices


def has_repeats(model: np.ndarray, test: np.ndarray, test_count: int) -> bool:
    """Return whether a pair of (trials,) `model` and `test` codes recurs. `test` is below `test_count`."""
    pairs = np.empty(len(model), np.min_scalar_type((int(model.max(initial=0)) + 1) * test_count))
    for block in slices(len(model), 50_000):
        pairs[block] = model[block] * np.int64(test_count) + test[block]
    pairs.sort()
    return bool((pairs[1:] == pairs[:-1]).any())


@dataclass(frozen=True)
class SortedPairs:
    """The (model, test) pairs of a trial list in sorted order, with their rows."""

    pairs: np.ndarray
    """One int64 per trial, equal for equal model and test, ascending."""
    rows: np.ndarray
    """The row of each; among equal pairs, ascending."""

    @classmethod
    def of(cls, model: np.ndarray, test: np.ndarray, tests: int) -> SortedPairs:
        """Sort trials given as model and test codes, each (trials,). Test codes are below `tests`."""
        row_bits = len(model).bit_length()
        if ((int(model.max(initial=0)) + 1) * tests).bit_length() + row_bits > 63:
            pairs = model * np.int64(tests) + test
            rows = np.argsort(pairs, kind="stable")
            return cls(pairs[rows], rows)
        # Sorting values with the row in their low bits is several times faster than argsort.
        pairs = np.arange(len(model), dtype=np.int64)
        for part in slices(len(model), 50_000):
            pairs[part] |= (model[part] * np.int64(tests) + test[part]) << row_bits
        pairs.sort()
        rows = pairs.astype(np.uint32)
        rows &= (1 << row_bits) - 1
        pairs >>= row_bits
        return cls(pairs, rows)

    def conflicts(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the earlier and the later row of each repeated pair whose `values` differ."""
        repeats = np.flatnonzero(self.pairs[1:] == self.pairs[:-1])
        earlier, later = self.rows[repeats], self.rows[repeats + 1]
        differ = values[earlier] != values[later]
        return earlier[differ], later[differ]

    def find_in(self, other: SortedPairs) -> np.ndarray:
        """Return for each row a row of `other` with the same pair, or -1."""
        found = np.full(len(self.pairs), -1, np.int32)
        if np.array_equal(self.pairs, other.pairs):
            found[self.rows] = other.rows
        elif len(other.pairs):
            at = np.searchsorted(other.pairs[:-1], self.pairs)
            hit = other.pairs[at] == self.pairs
            found[self.rows[hit]] = other.rows[at][hit]
        return found
