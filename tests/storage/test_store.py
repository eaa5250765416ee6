import numpy as np
import pytest

from rkhs_dask.errors import UserError
from rkhs_dask.storage import store as module
from rkhs_dask.storage.folder import Folder
from rkhs_dask.storage.store import ChecksumError, Entry, Store
from tests.storage.neighbours import PATTERNS, check_that_neighbours_are_left_alone

KEY = "stage/" + "0123456789abcdef" * 2
VALUES = np.arange(600, dtype=np.float32).reshape(100, 6)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "CHUNK_BYTES", 1200)
    store = Store(Folder(str(tmp_path)))
    store.write(
        KEY, Entry({"values": VALUES, "none": np.zeros((0, 3)), "zeros": np.zeros(4)}, {"n": {3: "é"}})
    )
    return store


def test_an_entry_reads_back(store):
    entry = store.read(KEY)
    assert np.array_equal(entry.arrays["values"], VALUES)
    assert (entry.arrays["none"].shape, entry.attributes) == ((0, 3), {"n": {"3": "é"}})
    assert store.finished("stage") == store.contents() == {KEY}


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    "damage",
    [flip, lambda p: p.unlink(), lambda p: p.write_bytes(b""), lambda p: p.write_bytes(p.read_bytes()[:-9])],
)
@pytest.mark.parametrize("name", ["/values/c.1.0", "/values/zarr.json", ".json"])
def test_damage_is_never_read_as_data(store, tmp_path, name, damage):
    damage(tmp_path / f"{KEY}{name}")
    with pytest.raises(ChecksumError):
        store.read(KEY)


def test_a_whole_chunk_in_the_wrong_place_is_damage(store, tmp_path):
    (tmp_path / KEY / "values/c.1.0").write_bytes((tmp_path / KEY / "values/c.0.0").read_bytes())
    with pytest.raises(ChecksumError):
        store.read(KEY)


def test_a_newer_format_is_refused(store, tmp_path):
    (tmp_path / "store.json").write_text('{"format": 99}')
    with pytest.raises(UserError, match="newer"):
        store.create()


@pytest.mark.parametrize("name", PATTERNS)
def test_a_path_is_never_a_pattern(tmp_path, name):
    check_that_neighbours_are_left_alone(tmp_path, name)


def test_a_move_leaves_no_empty_subfolder(tmp_path):
    old, new = (Folder(str(tmp_path / name)) for name in ("old", "new"))
    old.write("system/scores", b"1")
    old.move("system/scores", new)
    assert (list((tmp_path / "old").iterdir()), new.read("system/scores")) == ([], b"1")
