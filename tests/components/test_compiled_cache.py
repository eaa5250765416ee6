"""Machines of different kinds that share numba's cache."""

import json
import os
import subprocess
import sys

import numpy as np

SCRIPT = """
import sys
from unittest.mock import patch

import numpy as np
import numba

with patch("rkhs_dask.compiled.intrinsics.host_features", return_value="+avx512f" * (sys.argv[1] == "wide")):
    import rkhs_dask.compiled.simd
from rkhs_dask.mappings.kernels import Kernel, KernelMean

print(KernelMean(np.arange(64, dtype="f")[:, None], Kernel(degree=2))(np.ones((9, 1), "f")).tolist())
"""


def kernel_mean(cache, vectors, **environment):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache), "NUMBA_CPU_NAME": "generic"} | environment
    return json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT, vectors], env=environment))


def test_each_kind_of_processor_runs_its_own_code(tmp_path):
    for vectors in ("wide", "narrow"):
        np.testing.assert_allclose(kernel_mean(tmp_path, vectors), np.arange(1, 65) ** 2)
    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb?")}
    kernel_mean(tmp_path, "wide")
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nb?")} == written

    kernel_mean(tmp_path, "wide", NUMBA_CPU_FEATURES="-avx")
    assert len(list(tmp_path.rglob("*.nbi"))) == 3, "a shared index has no lock"
