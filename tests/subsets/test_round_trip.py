"""Reading a subset gives exactly the recordings that were assigned to it, in every format."""

import os
import random

import numpy as np
import pytest

from rkhs_dask.corpus.archive import list_archive
from rkhs_dask.corpus.precomputed import read_matrix
from tests.subsets.sources import SOURCE_NAMES, write_assigned, write_source


def describe_source(source):
    if source.precomputed:
        return np.round(read_matrix(source), 4).tolist()
    return source._replace(location=os.path.realpath(source.location))


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", SOURCE_NAMES)
def test_each_split_has_its_recordings_with_their_labels(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    source = write_source(tmp_path / "a corpus, v2", name).relative_to(tmp_path)
    entries, source_files = list(list_archive(source).iter_entries()), read_tree(source.parent)
    speakers = sorted({entry.speaker or "404" for entry in entries} | {"404"})
    genders = {entry.speaker: entry.gender for entry in entries}
    for seed in range(3):
        generator, output_directory = random.Random(seed), tmp_path / "out" / str(seed)
        assignments = [
            (
                entry,
                generator.choice(["train", "dev"]),
                generator.choice([None, None, generator.choice(speakers)]),
            )
            for entry in entries
            if generator.random() < 0.8
        ]
        monkeypatch.chdir(tmp_path)
        paths = write_assigned(source, output_directory, [(entry.id, *rest) for entry, *rest in assignments])
        monkeypatch.chdir(output_directory)
        for split in ("train", "dev"):
            actual = list(list_archive(next(p for p in paths if p.name.startswith(split))).iter_entries())
            expected = [
                (describe_source(entry.source), new_speaker or entry.speaker)
                for entry, entry_split, new_speaker in assignments
                if entry_split == split
            ]
            assert [(describe_source(entry.source), entry.speaker) for entry in actual] == expected
            assert all(entry.gender in (None, genders.get(entry.speaker, entry.gender)) for entry in actual)
    monkeypatch.chdir(tmp_path)
    assert read_tree(source.parent) == source_files
