"""Extractors turn samples into frames. `registry.py` lists them; the other files are their parts."""
