"""Fitting combs of harmonics to the spectra of `LANES` frames at once."""

import numpy as np

from rkhs_dask.compiled.jit import jit
from rkhs_dask.compiled.simd import LANES, ROWS, load, maximum, products, splat, store, where_greater


def comb_table(hertz: np.ndarray, pitches: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """Return (pitches + 1, bins): for each pitch a cosine that peaks at its harmonics, times `slope`.

    The last row is `slope` itself, which is the best fit there can be.
    """
    return (np.vstack([np.cos(2 * np.pi * hertz / pitches[:, None]), np.ones(len(hertz))]) * slope).astype(
        "f4"
    )


@jit
def best_combs(combs: np.ndarray, heights: np.ndarray, found: np.ndarray) -> None:
    """Fill the two rows of `found`: the number of the best comb, and its fit as a share of the best possible.

    `heights` is (bins, LANES), with more bins than the combs have.
    """
    last, bins = len(combs) - 2, combs.shape[1]
    best, number, possible = splat(-np.inf), splat(0.0), splat(1e-20)
    for first in range(0, last + 1, ROWS):
        fits = products(combs, first, last, bins, heights, 0)
        for row in range(ROWS):
            number = where_greater(fits[row], best, splat(np.float32(first + row)), number)
            best = maximum(fits[row], best)
    for k in range(bins):
        possible = possible + splat(combs[last + 1, k]) * load(heights, k * LANES)
    store(found, 0, number)
    store(found, LANES, (best - load(heights, bins * LANES)) / possible)  # `products` took that for a bias
