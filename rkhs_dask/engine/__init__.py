"""Tasks keyed by content. Those that are stored are dropped, and the rest go to Dask."""
