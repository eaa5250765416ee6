"""Recordings that are read in place from Parquet, tar and zip files."""
