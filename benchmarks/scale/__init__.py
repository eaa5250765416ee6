"""Time and memory of the real command on large generated corpora."""
