"""Accuracy and scale of the commands on a whole archive."""
