"""File names that are not UTF-8, or that hold line breaks or separators."""

import json
import os
import shutil
from pathlib import Path

import kaldiio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from rkhs_dask.cli.main import app
from rkhs_dask.corpus.manifests.escapes import escape_key, escape_name, unescape_name

LATIN_1 = os.fsdecode(b"caf\xe9")
STEMS = [LATIN_1, "two\nlines", "Smith, John", "tab\tand\rreturn", r"literal\x20", ' "quoted" ']


@pytest.fixture
def recordings(people):
    """Rename each speaker of `people`, and their recordings. Return the speaker by path."""
    for directory, stem in zip(sorted(people.iterdir()), STEMS, strict=True):
        for path in sorted(directory.iterdir()):
            path.rename(directory / f"{stem}{path.name}")
        directory.rename(people / stem)
    return {str(path): path.parent.name for path in people.glob("*/*")}


@given(
    st.lists(st.sampled_from([*'\\x20u \n\t,"#é\udce9\u2028', "x20", "x5c", "udce9"]), min_size=1).map(
        "".join
    )
)
def test_escapes_are_reversible(name):
    assert unescape_name(escape_name(name)) == unescape_name(escape_key(name)) == name
    assert len(escape_key(name).encode().decode().split()) == len(escape_name(name).splitlines()) == 1


def test_saved_vectors_are_read_back_under_the_same_names(recordings, people, open_archive, tmp_path):
    archive, directory = open_archive(people), tmp_path / f"{LATIN_1} out"
    outputs = [directory / name for name in ("v.npy", "v.ark", "v.parquet")]
    for output in outputs:
        archive.save(output)
    for saved in map(open_archive, outputs):
        assert (saved.recordings, saved.speakers) == (archive.recordings, recordings)
        np.testing.assert_allclose(saved.vectors, archive.vectors, rtol=1e-6)
        assert len(saved.search(archive.recordings[0])) == 17
    archive.save(tmp_path / "v.ark")
    np.testing.assert_array_equal(list(kaldiio.load_scp(str(tmp_path / "v.scp")).values()), archive.vectors)


def test_the_directory_that_group_writes_is_read_back(recordings, people, open_archive):
    archive = open_archive(people)
    groups = archive.group()
    grouped = open_archive(Path(archive.write_groups(groups)).parent)
    assert grouped.speakers == {name: f"group-{groups[name]}" for name in recordings}
    assert not grouped.skipped


def test_every_command_answers(recordings, people, open_archive, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    original, duplicate = next(people.glob("caf*/*")), people / LATIN_1 / "a\ncopy.wav"
    shutil.copy(original, duplicate)
    open_archive(people).audit()  # fills the cache, so that no command starts a cluster

    def run_command(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0
        return json.loads(result.stdout) if "--json" in arguments else result.stdout.splitlines()

    network, expected = ("--network", "net.onnx"), {*recordings, str(duplicate)}
    assert "caf\\udce9" in run_command("enroll", "m", "--folder", people, *network)[0]
    assert len(run_command("speakers", "m")) == 6
    for arguments, names, header_count in [
        (("group", people, *network), expected, 1),
        (("search", people, original, *network), expected - {str(original)}, 1),
        (("identify", "m", people, "--workers", 1), expected, 0),
    ]:
        assert {row["recording"] for row in run_command(*arguments, "--json")} == names
        assert len(run_command(*arguments)) == len(names) + header_count
    assert run_command("audit", people, *network, "--json")["duplicates"] == [[str(duplicate), str(original)]]
    rows = [line.split("\t") for line in run_command("audit", people, *network)]
    assert [row[1] for row in rows if row[0] == "duplicate"] == [f"{people}/caf\\udce9/a\\ncopy.wav"]
