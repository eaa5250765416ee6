"""Speed and memory measurements, for Linux. See `python -m benchmarks --help`."""
