"""No command replaces its input, or a file that the user did not name and that it did not write."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from rkhs_dask import Archive, UserError
from rkhs_dask.corpus.vector_output import write_vectors

FORMATS = ["v.ark", "v.npy", "v.parquet"]


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def assert_refused(archive, output, cause, directory):
    """Also checks that nothing was embedded, since the work directory is under `directory`."""
    contents = read_tree(directory)
    with pytest.raises(UserError, match=cause):
        archive.save(output)
    assert read_tree(directory) == contents


@pytest.mark.parametrize("output", ["dev_test/wav.ark", "link/wav.ark", "audio/../dev_test/wav.ark"])
def test_the_list_of_a_data_directory_is_not_replaced(project, open_archive, tmp_path, output):
    (project.folder / "link").symlink_to("dev_test")
    archive = open_archive(project.folder / "dev_test")
    assert_refused(archive, project.folder / output, r"wav\.scp is an input", tmp_path)


@pytest.mark.parametrize(
    ("output", "existing"),
    [("v.ark", "v.scp"), ("v.ark", "v.utt2spk"), ("v.npy", "v.ids"), ("v.npy", "v.spk2utt")],
)
@pytest.mark.parametrize("has_earlier_output", [False, True])
def test_a_users_sidecar_is_not_replaced(
    people, open_archive, tmp_path, output, existing, has_earlier_output
):
    if has_earlier_output:
        open_archive(people).save(tmp_path / output)
    (tmp_path / existing).write_text("mine /audio/mine.wav\n")
    assert_refused(open_archive(people), tmp_path / output, existing, tmp_path)


def test_vectors_are_not_written_over_their_source(tmp_path):
    pl.DataFrame({"id": ["a", "b"], "vector": np.eye(2), "age": [30, 40]}).write_parquet(
        tmp_path / "t.parquet"
    )
    (tmp_path / "link.parquet").symlink_to("t.parquet")
    write_vectors(tmp_path / "v.ark", ["a", "b"], [np.eye(2)])
    (tmp_path / "data").mkdir()
    (tmp_path / "v.scp").rename(tmp_path / "data/xvector.scp")
    for source, output in [("t.parquet", "t.parquet"), ("link.parquet", "t.parquet"), ("data", "v.ark")]:
        archive = Archive(tmp_path / source, work=tmp_path / "work")
        assert_refused(archive, tmp_path / output, f"{output} is an input", tmp_path)


@pytest.mark.parametrize("name", FORMATS)
def test_new_vectors_replace_earlier_ones_and_their_speakers(people, open_archive, tmp_path, name):
    for _ in range(2):
        open_archive(people).save(tmp_path / name)
    assert len(open_archive(tmp_path / name).speakers) == 18
    open_archive(people / "dev0000").save(tmp_path / name)
    saved = open_archive(tmp_path / name)
    assert (len(saved.recordings), saved.speakers, (tmp_path / "v.utt2spk").exists()) == (3, {}, False)


@pytest.mark.parametrize("name", ["v.ark", "v.npy"])
def test_output_without_a_record_is_replaced_only_without_loss(people, open_archive, tmp_path, name):
    """Earlier releases wrote the same files, but no record of them."""
    archive = open_archive(people)
    write_vectors(tmp_path / name, archive.recordings, [archive.vectors], archive.speakers)
    assert_refused(open_archive(people / "dev0000"), tmp_path / name, "not on record", tmp_path)
    shutil.copytree(people / "dev0000", people / "newcomer")
    open_archive(people).save(tmp_path / name)
    assert len(open_archive(tmp_path / name).speakers) == 21


def test_formats_share_one_speaker_list(people, open_archive, tmp_path):
    open_archive(people).save(tmp_path / "v.npy")
    inode = (tmp_path / "v.utt2spk").stat().st_ino
    open_archive(tmp_path / "v.npy").save(tmp_path / "v.ark")
    assert (tmp_path / "v.utt2spk").stat().st_ino == inode
    assert open_archive(tmp_path / "v.ark").speakers == open_archive(people).speakers
    assert_refused(
        open_archive(people / "dev0000"), tmp_path / "v.parquet", "holds the speakers of", tmp_path
    )


def test_a_page_never_displaces_its_inputs(people, open_archive, tmp_path):
    archive, work = open_archive(people), tmp_path / "work"
    archive.write_groups(archive.group())
    archive.write_search(archive.search(archive.recordings[0]))
    contents = read_tree(work / "group") | read_tree(work / "search")
    grouped, clip = open_archive(work / "group"), work / "search/clips/1.flac"
    assert Path(grouped.write_groups(grouped.group())) == work / "group-2/group.html"
    assert Path(archive.write_search(archive.search(clip), clip)) == work / "search-2/search.html"
    assert read_tree(work / "group") | read_tree(work / "search") == contents


def test_edited_results_and_users_files_in_the_work_directory_are_kept(people, open_archive, tmp_path):
    archive, work = open_archive(people), tmp_path / "work"
    work.mkdir()
    (work / "digests.json").write_text("mine")
    for _ in range(2):
        archive.write_groups(archive.group())
    (work / "group/utt2spk").write_text("corrected")
    archive.write_groups(archive.group())
    assert [path.read_text() for path in work.glob("set-aside-*/*")] == ["corrected"]
    assert (work / "digests.json").read_text() == "mine"


def test_a_run_does_not_move_its_own_trial_list(project, client):
    project.run(client)
    trials = project.results / "paper/dev.scores"
    shutil.copy(project.folder / "dev_trials", trials)
    with pytest.raises(UserError, match=r"dev\.scores is an input"):
        project.run(client, {"data.dev.trials": str(trials)})
    assert trials.read_bytes() == (project.folder / "dev_trials").read_bytes()
