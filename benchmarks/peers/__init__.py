"""Whole jobs that ours is timed against. Each runs as `python -m benchmarks.peers.NAME`."""
