"""What an experiment adds to embedding: a background, trials, calibration copies, and its commands."""
