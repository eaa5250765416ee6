"""Keyed, checksummed arrays in a folder or an object store."""
