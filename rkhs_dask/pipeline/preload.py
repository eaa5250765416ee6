"""What local workers would each load. The process that they are forked from imports this once for all."""

import gc
from importlib import import_module

MODULES = (
    "sklearn.svm",
    "zarr",
    "python_speech_features",
    "rkhs_dask.engine.dask_graph",
    "rkhs_dask.pipeline.experiment.graph",
)

gc.disable()  # imports make much that lives on, and little garbage
try:
    for name in MODULES:
        import_module(name)
    import_module("rkhs_dask.compiled.jit").start_numba()
finally:
    gc.freeze()  # a collection in a worker would walk all this, and so copy its pages
    gc.enable()
