import os

import pytest

from rkhs_dask.corpus.audio import files
from rkhs_dask.pipeline.stages import digests


@pytest.fixture
def identity(project):
    """What decides whether results and cached stages are served, for a work directory in use."""
    project.experiment()._load_workload().store.create()
    return lambda: project.experiment()._load_workload().identity


@pytest.fixture
def opened(monkeypatch):
    """The files that are read. Files count as settled at once."""
    paths, real = [], files.opened
    monkeypatch.setattr(digests, "SETTLED_SECONDS", -1)
    monkeypatch.setattr(files, "opened", lambda path: paths.append(path) or real(path))
    return paths


def test_permissions_groups_and_times_recompute_nothing(project, client):
    project.run(client)
    entries, scores = project.entries(), project.scores()
    for path in project.folder.glob("audio/*"):
        path.chmod(0o640)
        os.chown(path, -1, os.getgid())
        os.utime(path, (1, 1))
    assert project.experiment().status()[0] == "complete"
    project.run(None, {"cluster.scheduler": "tcp://127.0.0.1:1"})
    assert (project.entries(), project.scores()) == (entries, scores)


def test_one_changed_bit_is_noticed_behind_the_old_size_and_time(project, identity, opened):
    before, path = identity(), next(iter(project.audio("dev_test").values()))
    status, data = path.stat(), bytearray(path.read_bytes())
    data[len(data) // 3] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert identity() != before


def test_only_files_whose_status_changed_are_read_again(project, identity, opened):
    before, path = identity(), next(iter(project.audio("dev_test").values())).resolve()
    assert len(opened) > 10
    opened.clear()
    path.chmod(0o600)
    assert identity() == identity() == before
    assert opened == [str(path)]


@pytest.mark.parametrize("content", [b"{", b"[1]", b'{"a": 1}', b"\xff"])
def test_damaged_digests_cost_only_a_reading(project, identity, opened, content):
    before = identity()
    (project.work / "stages/scan/digests").write_bytes(content)
    assert identity() == before


def test_a_file_that_was_just_written_is_read_again(identity, opened, monkeypatch):
    monkeypatch.setattr(digests, "SETTLED_SECONDS", 3600)
    assert identity() == identity()
    assert len(opened) == 2 * len(set(opened)) > 20
