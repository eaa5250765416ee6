"""Starting or joining a Dask cluster, and watching the work on it."""
