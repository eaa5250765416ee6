"""Average-linkage clustering on a graph of nearest neighbours, so that it scales to whole archives."""

import heapq

import numpy as np

from rkhs_dask.clustering.neighbours import nearest
from rkhs_dask.compiled.jit import jit_sums
from rkhs_dask.vector_math import cluster_means

NEIGHBOUR_COUNT, MAX_ROUNDS = 8, 12


def agglomerate(units: np.ndarray, threshold: float, start: np.ndarray | None = None) -> np.ndarray:
    """Return (vectors,) cluster labels for the unit vectors `units` (vectors, size).

    The closest two clusters are merged while the mean cosine between their members reaches `threshold`.
    Each round considers only NEIGHBOUR_COUNT neighbours per cluster. `start` (vectors,) has initial labels.
    """
    labels = np.arange(len(units)) if start is None else np.unique(start, return_inverse=True)[1]
    for _ in range(MAX_ROUNDS):
        means, counts = cluster_means(units, labels)
        products, neighbours = nearest(means, NEIGHBOUR_COUNT)
        left, rank = np.nonzero(products >= threshold)
        if not len(left):
            break
        roots = _merge_clusters(
            means, counts.astype(np.float32), left, neighbours[left, rank], products[left, rank], threshold
        )
        labels = np.unique(roots, return_inverse=True)[1][labels]
    return labels


@jit_sums
def _merge_clusters(
    means: np.ndarray,
    counts: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    products: np.ndarray,
    threshold: float,
) -> np.ndarray:
    """Merge along the edges, best first, and return each cluster's root. Outdated edges are requeued."""
    roots = np.arange(len(means))
    queue = [(-np.float64(products[n]), left[n], right[n]) for n in range(len(left))]
    heapq.heapify(queue)
    while queue:
        queued, a, b = heapq.heappop(queue)
        while roots[a] != a:
            a = roots[a]
        while roots[b] != b:
            b = roots[b]
        product = 0.0
        for j in range(means.shape[1] * (a != b)):
            product += means[a, j] * means[b, j]
        if a == b or product < threshold - 1e-5:
            continue
        if product < -queued - 1e-5:
            heapq.heappush(queue, (-np.float64(product), a, b))
            continue
        a, b = (a, b) if counts[a] >= counts[b] else (b, a)
        means[a] += (means[b] - means[a]) * (counts[b] / (counts[a] + counts[b]))
        roots[b], counts[a] = a, counts[a] + counts[b]
    for n in range(len(roots)):
        while roots[roots[n]] != roots[n]:
            roots[n] = roots[roots[n]]
    return roots
