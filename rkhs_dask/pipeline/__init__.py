"""Batch jobs: from tables of segments to cached frames, vectors and scores, on Dask."""

PRELOAD = (f"{__name__}.preload",)
"""The modules that local workers import before their first task."""
STORE_DIRECTORY = "stages"
"""The store, within the work directory."""
