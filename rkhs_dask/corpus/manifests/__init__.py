"""List formats: `kaldi`, `speakers`, `trials`, `scores` and `submission`. A new one builds on `table`."""
