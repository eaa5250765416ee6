"""A check that holds for local folders and object stores alike."""

import numpy as np

from rkhs_dask.storage.folder import Folder
from rkhs_dask.storage.store import Entry, Store

KEY = "stage/" + "0123456789abcdef" * 2
PATTERNS = ["run[1]", "run*", "run?", "run::1"]


def check_that_neighbours_are_left_alone(root, name):
    """`name` is a folder under `root`; read as a pattern, it may match `run1`."""
    ours, theirs = (Store(Folder(f"{root}/{folder}")) for folder in (name, "run1"))
    theirs.write(KEY, Entry({"values": np.arange(3)}))
    for length in (500, 5):
        ours.write(KEY, Entry({"values": np.arange(length)}))
        assert len(ours.read(KEY).arrays["values"]) == length
    assert ours.finished("stage") == {KEY} and 0 < ours.size(KEY) < 1.5 * theirs.size(KEY)

    for store in (ours, theirs):
        store.folder.write("notes", store.folder.url.encode())
        store.folder.write("notes.old", b"")
    ours.folder.move("notes", ours.folder / "aside")
    assert ours.folder.read("aside/notes") == ours.folder.url.encode()
    ours.folder.remove("notes")
    ours.discard(KEY)
    assert not ours.contents() and ours.folder.size("notes.old") == 0
    assert theirs.read(KEY).arrays["values"].tolist() == [0, 1, 2] and theirs.folder.read("notes")
