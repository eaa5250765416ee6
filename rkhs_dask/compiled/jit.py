"""The one way in which this package compiles a function."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding

from rkhs_dask.compiled.intrinsics import host_features
from rkhs_dask.compiled.simd import LANES

_settings: Any = numba.config  # its names are made at run time


def jit(function: Callable[..., Any], *, reorder: bool = False) -> Any:
    """Compile on first call, without the GIL, and cache on disk where any folder is writable."""
    flags = {"contract", "reassoc", "nsz"} if reorder else {"contract"}
    options: dict[str, Any] = {"nogil": True, "fastmath": flags, "error_model": "numpy"}
    function.__qualname__ += f"_{_build_id()}"  # numba names the cache files after it
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # both the installation and the home folder are read-only
        return numba.njit(function, **options)


def jit_sums(function: Callable[..., Any]) -> Any:
    """Like `jit`, for loops whose sums the compiler may reorder so as to vectorise them."""
    return jit(function, reorder=True)


def cpu_features() -> str:
    """Return the processor features that numba compiles for, such as `+avx2,-avx512f`."""
    chosen = _settings.CPU_FEATURES
    return host_features() if chosen is None else chosen


@cache
def _build_id() -> str:
    """A digest of the target processor, the vector width and the source of this folder.

    numba's own key leaves out the last two. It has the processor, but in an index that is written without
    a lock, so that two machines can file their code under each other's key.
    """
    name = binding.get_host_cpu_name() if _settings.CPU_NAME is None else _settings.CPU_NAME
    target = binding.get_process_triple(), name, cpu_features(), bool(_settings.ENABLE_AVX)
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    return hashlib.sha256(repr((target, LANES, sources)).encode()).hexdigest()[:16]


@jit
def start_numba() -> None:
    """Do nothing. The first compiled call in a process pays for setting numba up, about 0.3 s."""
