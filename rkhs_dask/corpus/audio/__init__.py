"""Reading audio. `reader` is the entry point, and `formats/` has a module for each file format."""
