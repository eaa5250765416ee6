"""Timing, corpora and reporting that all benchmarks share."""
