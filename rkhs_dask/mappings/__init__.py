"""Mappings turn a sequence of frames into one vector. `registry.py` lists them."""
