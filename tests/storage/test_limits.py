"""What file systems, SQLite and other operating systems do not allow."""

import errno
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from rkhs_dask.errors import InUse
from rkhs_dask.storage import model_file
from rkhs_dask.storage.folder import Folder
from rkhs_dask.storage.model_file import ModelFile, write_model


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP])
def test_a_folder_without_flock_is_held_by_a_lease(tmp_path, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.flock", refuse)
    folder = Folder(str(tmp_path))
    with folder.locked(), pytest.raises(InUse), folder.locked():
        pass
    (tmp_path / "locks" / "0_1_another-host").touch()
    with pytest.raises(InUse, match="another-host"), folder.locked():
        pass
    os.utime(tmp_path / "locks" / "0_1_another-host", (0, 0))  # its run was killed long ago
    with folder.locked():
        assert len(list((tmp_path / "locks").iterdir())) == 1


def test_a_model_file_where_the_system_refuses_all_locks(tmp_path):
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    script = (
        "import pathlib, numpy; from rkhs_dask.storage.model_file import *; path = pathlib.Path('m');"
        "write_model(path, {}, {}); ModelFile(path).add({'ann': {'v': numpy.ones(2)}}, False)"
    )
    refusing = ["strace", "-o", "calls", "-P", tmp_path / "m", "-e", "inject=fcntl,flock:error=ENOSYS"]
    subprocess.run([*refusing, sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert "INJECTED" in (tmp_path / "calls").read_text() and ModelFile(tmp_path / "m").names() == ["ann"]


def round_trip(path, array):
    write_model(path, {}, {"group": {"array": array}})
    file = ModelFile(path)
    return file.array(file.description["arrays"]["group"]["array"])


@pytest.mark.parametrize("shape", [(0, 3), (9000,), (700, 9), (300, 1100), (1, 5, 2000)])
def test_arrays_of_any_shape_are_stored_in_pieces(tmp_path, monkeypatch, shape):
    monkeypatch.setattr(model_file, "PIECE_BYTES", 10_000)
    array = np.random.default_rng(0).random(shape, np.float32)
    np.testing.assert_array_equal(round_trip(tmp_path / "m", array), array, strict=True)


@pytest.mark.long
def test_an_array_past_sqlites_limit(tmp_path):
    array = np.arange(1_100_000 * 256, dtype=np.uint32).reshape(-1, 256)
    assert np.array_equal(round_trip(tmp_path / "m", array), array)


def test_nothing_that_only_posix_has_is_needed_to_start():
    script = """
import importlib, os, pkgutil, signal, sys
import distributed, numba, rkhs_dask  # the libraries go by the real system
del signal.SIGHUP, signal.SIGPIPE, os.killpg, os.preadv
for module in pkgutil.walk_packages(rkhs_dask.__path__, "rkhs_dask."):
    module.name.endswith("__main__") or importlib.import_module(module.name)
with rkhs_dask.cluster.scheduler.signals_deferred():
    sys.argv[1:] = ["--version"]
    rkhs_dask.cli.main.main()
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
