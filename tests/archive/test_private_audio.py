"""What is derived from audio is no more readable than the audio."""

import os

import pytest

from rkhs_dask import Experiment, Verifier

BOOKKEEPING = {"store.json", "lock", ".manifest", "digests", "headers"}

pytestmark = pytest.mark.usefixtures("umask_022")


def set_modes(paths, mode):
    for path in paths:
        path.chmod(mode)


def read_modes(paths):
    return {path.stat().st_mode & 0o777 for path in paths if path.is_file() and path.name not in BOOKKEEPING}


def list_derived_files(work):
    """Return all files under `work` but the network, which owes nothing to audio."""
    return [path for path in work.rglob("*") if "network" not in path.relative_to(work).parts]


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644])
def test_an_archives_outputs_have_the_mode_of_its_audio(people, open_archive, tmp_path, mode):
    set_modes([next(people.glob("*/*"))], mode)
    archive, output = open_archive(people), tmp_path / "output"
    for name in ("v.ark", "v.npy", "v.parquet"):
        archive.save(output / name)
    archive.enroll(output / "m")
    open_archive(output / "v.npy").save(output / "converted.ark")
    archive.write_groups(archive.group())
    archive.write_audit(archive.audit())
    results = [path for path in list_derived_files(tmp_path / "work") if "stages" not in path.parts]
    assert read_modes(output.iterdir()) == read_modes(results) == {mode}
    assert read_modes(tmp_path.glob("work/stages/mapping/**")) <= {mode, 0o644}
    assert mode in read_modes(tmp_path.glob("work/stages/frames/**"))


def test_private_audio_in_an_existing_work_directory(people, open_archive, tmp_path):
    work = tmp_path / "work"
    assert len(open_archive(people / "dev0000").recordings) == 3
    public_files = set(work.rglob("*"))
    set_modes(people.glob("dev0001/*"), 0o600)
    assert len(open_archive(people / "dev0001").recordings) == 3
    assert (read_modes(public_files), read_modes(set(work.rglob("*")) - public_files)) == ({0o644}, {0o600})
    set_modes(people.glob("dev0000/*"), 0o600)
    assert len(open_archive(people / "dev0000").recordings) == 3
    assert read_modes(list_derived_files(work / "stages")) == {0o600}


@pytest.mark.parametrize("kind", ["path", "open file", "directory"])
def test_private_audio_enrolled_into_an_existing_model(people, open_archive, tmp_path, kind):
    model = tmp_path / "m"
    open_archive(people).enroll(model)
    assert read_modes([model]) == {0o644}
    (recording := people / "dev0000/000.wav").chmod(0o600)
    if kind == "directory":
        open_archive(people, model=model).enroll(model, replace=True)
    else:
        with recording.open("rb") as file:
            Verifier(model).enroll("ann", recording if kind == "path" else file)
    assert read_modes([model]) == {0o600}


def test_an_experiment_restricts_only_what_depends_on_private_audio(project, client):
    set_modes(project.audio("dev_test").values(), 0o600)
    project.run(client)
    project.run(client, {"systems.paper.degree": 2})
    project.experiment().export("paper", project.folder / "out/m", client, quiet=True)
    project.experiment().export_vectors("paper", project.folder / "out/vectors", client, quiet=True)
    for pattern in ("out/**", "work/*results/**", "work/stages/scores/**"):
        assert read_modes(project.folder.glob(pattern)) == {0o600}
    assert read_modes(project.work.glob("stages/representers/**")) == {0o644}
    assert read_modes(project.work.glob("stages/frames/**")) == {0o600, 0o644}


def test_the_stored_copy_of_an_open_file_is_private(people, tmp_path):
    (recording := people / "dev0000/000.wav").chmod(0o600)
    with recording.open("rb") as file:
        Experiment.from_memory({"a": file}, {"work": os.fspath(tmp_path / "work")})
    assert read_modes(tmp_path.glob("work/recordings/*")) == {0o600}


def test_a_public_archive_never_widens_the_log_or_the_scan_cache(people, open_archive, tmp_path):
    set_modes(people.glob("dev0001/*"), 0o600)
    open_archive(people / "dev0000").audit(open_archive(people / "dev0001"))
    assert read_modes(tmp_path.glob("work/logs/*")) == {0o600}
    assert open_archive(people / "dev0002").recordings
    assert (tmp_path / "work/stages/scan/headers").stat().st_mode & 0o777 == 0o600
