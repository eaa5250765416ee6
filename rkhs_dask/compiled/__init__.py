"""What the numba hot loops are written with."""
