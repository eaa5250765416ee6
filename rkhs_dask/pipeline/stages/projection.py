"""The stage `projection`: learning a part's centring, standardisation and NAP from background vectors."""

import numpy as np

from rkhs_dask.backends.sampling import sample_speakers
from rkhs_dask.engine.tasks import Graph, Ref, Stage
from rkhs_dask.mappings.projection import Projection, fit_nuisance, fit_standardisation
from rkhs_dask.pipeline.cache.selection import PackedTable, Selection
from rkhs_dask.storage.store import Entry

STAGE = Stage("projection", 5, 2)
MAX_NAP_ROWS = 3000
"""The most that NAP learns from; its cost grows with the cube of this."""


def add_projection(
    graph: Graph, projection: Projection, vectors: PackedTable, rows: np.ndarray, speakers: np.ndarray
) -> Ref | None:
    """Add the task that learns `projection` from `rows`, if it learns anything. `speakers` is by row."""
    if not projection.learns:
        return None
    nap_rows = sample_speakers(rows, speakers, MAX_NAP_ROWS if projection.nap else 0)
    selections = (vectors.select(rows), vectors.select(nap_rows))
    return graph.add_task(
        STAGE, fit_projection, projection.replace(weight=1.0), *selections, speakers[nap_rows]
    )


def fit_projection(
    projection: Projection, background: Selection, nap_vectors: Selection, speakers: np.ndarray
) -> Entry:
    """Return the arrays that `Projection.apply` takes. NAP learns from `nap_vectors`, and `speakers`."""
    blocks = (np.asarray(block.load()) for block in background.split_blocks())
    state = fit_standardisation(blocks, projection.standardise)
    if len(speakers):
        state |= fit_nuisance(
            projection.apply(np.asarray(nap_vectors.load()), state), speakers, projection.nap
        )
    return Entry(state)
