"""Degraded copies of audio, for training back ends and calibration."""
