"""Nearest neighbours by inner product, with faiss. No matrix of all pairs is ever formed."""

from typing import Any

import numpy as np

EXACT_PAIRS = 10**9
"""The search is exact up to this number of (query, vector) pairs."""
LIST_LENGTH, LISTS_SEARCHED = 256, 32
"""Beyond that, k-means sorts the vectors into lists, and each query is compared with its closest lists."""
SHORTLIST = 4
"""Lists are scanned in 4-bit codes, and SHORTLIST times `count` candidates are then compared exactly."""


def nearest(
    vectors: np.ndarray, count: int, queries: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return (queries, count) inner products, highest first, and the rows of `vectors` that give them.

    `vectors` is (rows, size), and `queries` (queries, size). Without `queries`, each vector is a query
    that excludes itself. Where there are fewer than `count` neighbours, the product is -inf.
    """
    import faiss

    exclude_self, vectors = queries is None, np.ascontiguousarray(vectors, np.float32)
    queries = vectors if queries is None else np.ascontiguousarray(queries, np.float32)
    if len(queries) * len(vectors) <= EXACT_PAIRS or len(vectors) < 4 * LIST_LENGTH * LISTS_SEARCHED:
        products, rows = faiss.knn(queries, vectors, count + exclude_self, faiss.METRIC_INNER_PRODUCT)
    else:
        index, batches = build_approximate_index(vectors), np.array_split(queries, len(queries) // 16_384 + 1)
        results = [
            index.search(batch, count + exclude_self) for batch in batches
        ]  # faiss keeps a table for each query
        products, rows = (np.concatenate(part) for part in zip(*results, strict=True))
    products[(rows < 0) | (exclude_self & (rows == np.arange(len(rows))[:, None]))] = -np.inf
    order = np.argsort(-products, axis=1, kind="stable")[:, :count]
    return np.take_along_axis(products, order, 1), np.take_along_axis(rows, order, 1).clip(0)


def build_approximate_index(vectors: np.ndarray) -> Any:
    """Return a faiss index that holds the float32 `vectors` (rows, size), ready to search."""
    import faiss

    count, size = vectors.shape
    description = f"IVF{count // LIST_LENGTH},PQ{size if size % 2 else size // 2}x4fs,RFlat"
    index: Any = faiss.index_factory(size, description, faiss.METRIC_INNER_PRODUCT)
    index.k_factor, faiss.extract_index_ivf(index).nprobe = SHORTLIST, LISTS_SEARCHED
    index.train(vectors)
    index.add(vectors)
    return index
