"""Dictionary encoding of text columns."""

import numpy as np
import polars as pl
import pytest

from rkhs_dask.corpus.manifests.columns import texts
from rkhs_dask.corpus.manifests.encoder import ColumnEncoder


@pytest.mark.parametrize(("name_count", "block_count"), [(1, 3), (256, 7), (70_000, 40), (3, 500)])
def test_blocks_are_encoded_with_sorted_distinct_names(name_count, block_count):
    rng = np.random.default_rng(0)
    numbers = rng.permutation(np.arange(name_count).repeat(2)).repeat(rng.integers(1, 3, 2 * name_count))
    values = [f"é-{number}" * (number % 4) for number in numbers]
    encoder = ColumnEncoder()
    for block in np.array_split(values, block_count):
        encoder.append(pl.Series(block.tolist(), dtype=pl.String))
    column = encoder.to_column()
    assert column.names.to_list() == sorted(set(values))
    assert column.codes.dtype == np.int32 and texts(column) == values
