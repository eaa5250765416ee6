import tempfile

import pytest

from rkhs_dask.corpus.shards import index_cache, locations, spool


@pytest.fixture(autouse=True)
def spool_directory(tmp_path_factory, monkeypatch):
    """Give each test a spool of its own."""
    monkeypatch.setattr(tempfile, "tempdir", str(directory := tmp_path_factory.mktemp("spool")))
    monkeypatch.setenv("TMPDIR", str(directory))
    return spool.join_spool()


@pytest.fixture
def restart_process(spool_directory):
    """Return a function that drops what does not outlive a command."""

    def restart():
        index_cache._indexes.clear()
        locations._remote_shards.clear()
        for path in spool_directory.glob("*.chunk"):
            path.unlink()

    return restart
