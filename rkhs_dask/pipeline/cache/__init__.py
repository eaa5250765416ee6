"""The cache of per-segment results: content keys, packs, and reading rows from them."""
