"""The Python interface. `rkhs_dask` exports its public names."""
