"""Metrics, intervals, calibration and fusion, computed on arrays."""
