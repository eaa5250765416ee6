"""Nearest-neighbour search and clustering of vectors."""
