"""Audio file formats. A new one is a module with `layout(file, size)`, and an entry in `reader.py`."""
