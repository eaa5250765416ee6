"""The help text needs no numerical library."""

import subprocess
import sys

SCRIPT = """
import sys
from rkhs_dask.cli.main import app
app(["--help"], standalone_mode=False)
assert not (modules := {"dask", "numpy", "polars", "pydantic"} & sys.modules.keys()), modules
"""


def test_help_imports_no_heavy_module():
    result = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert result.returncode == 0 and "identify" in result.stdout, result.stderr
