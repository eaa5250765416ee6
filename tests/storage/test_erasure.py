"""A removed or replaced voiceprint is gone from the bytes of the model file."""

import io
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from rkhs_dask.storage.model_file import ModelFile, write_model

OLD_MODEL = Path(__file__).parents[1] / "fixtures/format-1/default.model"


def create_voiceprints(size):
    return {f"s{n}": {"v": np.random.default_rng(n).random(size, np.float32)} for n in range(30)}


def count_fragments(path, voiceprint):
    """Count the 16-byte pieces of a voiceprint that occur in the file."""
    content = path.read_bytes()
    return sum(piece.tobytes() in content for piece in voiceprint["v"].reshape(-1, 4))


def write_as_earlier_release(path, voiceprints, removed_name=None):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA secure_delete = OFF")
        for name, arrays in voiceprints.items():
            np.savez(content := io.BytesIO(), **arrays)
            database.execute("INSERT OR REPLACE INTO speakers VALUES (?, '', ?)", (content.getvalue(), name))
        database.execute("DELETE FROM speakers WHERE name = ?", (removed_name,))


@pytest.mark.parametrize("size", [192, 3000])
@pytest.mark.parametrize("is_old_file", [False, True])
def test_removed_and_replaced_voiceprints_are_erased(tmp_path, size, is_old_file):
    path, voiceprints = tmp_path / "m", create_voiceprints(size)
    if is_old_file:
        write_as_earlier_release(shutil.copy(OLD_MODEL, path), voiceprints)
    else:
        write_model(path, {}, {}, voiceprints)
    file = ModelFile(path)
    for index, (name, voiceprint) in enumerate(list(voiceprints.items())[:8]):
        assert count_fragments(path, voiceprint)
        if index % 2:
            file.add({name: {"v": np.zeros(4)}}, replace=True)
        else:
            file.remove(name)
        assert count_fragments(path, voiceprint) == 0
    assert count_fragments(path, voiceprints["s29"]) and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("is_old_file", [False, True])
def test_what_an_earlier_release_left_is_erased_by_the_next_write(tmp_path, is_old_file):
    path, voiceprints = tmp_path / "m", create_voiceprints(30_000)
    if is_old_file:
        shutil.copy(OLD_MODEL, path)
    else:
        write_model(path, {}, {})
    write_as_earlier_release(path, {"ann": voiceprints["s0"]}, removed_name="ann")
    assert count_fragments(path, voiceprints["s0"])
    ModelFile(path).add({"bob": {"v": np.zeros(4)}}, replace=False)
    assert count_fragments(path, voiceprints["s0"]) == 0
