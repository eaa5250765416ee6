"""Fitting and measuring the built-in calibration of CAM++."""
