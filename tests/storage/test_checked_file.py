import pytest

from rkhs_dask.storage.checked_file import read_checked, write_checked
from rkhs_dask.storage.folder import Folder


@pytest.mark.parametrize("content", [b"", b"content"])
def test_content_is_read_as_written(tmp_path, content):
    write_checked(Folder(str(tmp_path)), "new/file", content)
    assert read_checked(Folder(str(tmp_path)), "new/file") == content


@pytest.mark.parametrize("length", [0, 5, 16, 20])
def test_a_truncated_file_is_a_miss(tmp_path, length):
    write_checked(Folder(str(tmp_path)), "file", b"content")
    (tmp_path / "file").write_bytes((tmp_path / "file").read_bytes()[:length])
    assert read_checked(Folder(str(tmp_path)), "file") is None


@pytest.mark.parametrize("name", ["directory", "file/child"])
def test_an_unusable_path_is_a_miss(tmp_path, name):
    (tmp_path / "directory").mkdir()
    (tmp_path / "file").touch()
    write_checked(Folder(str(tmp_path)), name, b"content")
    assert read_checked(Folder(str(tmp_path)), name) is None
    assert sorted(path.name for path in tmp_path.iterdir()) == ["directory", "file"]
