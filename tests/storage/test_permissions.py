"""The permission rule, and its enforcement on files that are still being written."""

import os
import pickle

import numpy as np
import pytest

from rkhs_dask.storage.folder import Folder
from rkhs_dask.storage.model_file import ModelFile, write_model
from rkhs_dask.storage.permissions import PRIVATE, PUBLIC, Access, derive_access
from rkhs_dask.storage.store import Entry, Store

KEY = "stage/" + "0" * 32

pytestmark = pytest.mark.usefixtures("umask_022")


@pytest.fixture
def group_id():
    """A group that this process can assign, other than its own."""
    groups = {54321} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    return min(groups) if groups else pytest.skip("needs a second group")


def create_source(path, mode, group_id=-1):
    path.parent.mkdir(exist_ok=True)
    path.touch()
    os.chown(path, -1, group_id)
    path.chmod(mode)
    return path


def read_permissions(paths):
    return {(path.stat().st_mode & 0o777, path.stat().st_gid) for path in paths}


def test_the_least_readable_source_sets_the_limit(tmp_path, group_id):
    public, private, grouped = (create_source(tmp_path / oct(mode), mode) for mode in (0o644, 0o600, 0o640))
    other_group, output = create_source(tmp_path / "other", 0o660, group_id), tmp_path / "output"
    assert derive_access([public, b"bytes", np.ones(2), "s3://bucket/a.wav", "missing"], output) == PUBLIC
    assert derive_access([public, other_group], output) == Access(0o770, group_id)
    assert (
        derive_access([public, private], output) == derive_access([grouped, other_group], output) == PRIVATE
    )
    assert derive_access([private], "s3://bucket/work") == PUBLIC


def test_a_private_directory_protects_its_files(tmp_path):
    source = create_source(tmp_path / "private/a.wav", 0o644)
    source.parent.chmod(0o700)
    (tmp_path / "link.wav").symlink_to(source)
    assert (
        derive_access([source], tmp_path / "v") == derive_access([tmp_path / "link.wav"], tmp_path) == PRIVATE
    )
    assert derive_access([source], source.with_name("v")) == PUBLIC


@pytest.mark.parametrize(
    ("umask", "file_mode", "directory_mode"), [(0o002, 0o660, 0o770), (0o022, 0o640, 0o750)]
)
@pytest.mark.parametrize("is_setgid", [False, True])
def test_a_worker_shares_entries_with_the_group(
    tmp_path, group_id, is_setgid, umask, file_mode, directory_mode
):
    source = create_source(tmp_path / "a.wav", 0o640, group_id)
    (work := tmp_path / "work").mkdir()
    if is_setgid:
        os.chown(work, -1, group_id)
        work.chmod(0o2775)
    store = pickle.loads(pickle.dumps(Store(Folder(str(work))).for_sources([source])))
    os.umask(umask)
    store.write(KEY, Entry({"values": np.ones(3)}))
    assert read_permissions(work.glob("stage/**/*")) == {(file_mode, group_id), (directory_mode, group_id)}


@pytest.mark.parametrize("mode", [0o600, 0o640])
def test_drafts_and_journals_are_restricted(tmp_path, group_id, mode):
    source, directory = create_source(tmp_path / "a.wav", mode, group_id), tmp_path / "output"
    snapshots = []

    class Speakers(dict):
        def items(self):
            yield from super().items()
            snapshots.append([read_permissions([path]).pop() for path in directory.iterdir()])

    expected = (mode, group_id if mode == 0o640 else os.getegid())
    write_model(directory / "new", {}, {}, Speakers(ann={"v": np.ones(9)}), [source])
    (directory / "new").unlink()
    write_model(directory / "old", {}, {})
    ModelFile(directory / "old").add(Speakers(ann={"v": np.ones(9)}), False, [source])
    assert snapshots == [[expected] * 2] * 2 and list(directory.iterdir()) == [directory / "old"]
    with Folder(str(tmp_path / "clips")).for_sources([source]).writing("1.flac"):
        assert read_permissions(tmp_path.glob("clips/*")) == {expected}
