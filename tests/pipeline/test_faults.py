"""Real processes, really killed."""

import os
import random
import resource
import shutil
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest
from distributed import Client, WorkerPlugin

from rkhs_dask.cluster.local import local_cluster
from rkhs_dask.cluster.settings import Cluster
from rkhs_dask.pipeline import sharding
from rkhs_dask.pipeline.stages import learning
from tests.project import COMMAND, SMALL, Project, assert_same

SYSTEMS = SMALL + 'norm = "s"\n[systems.default]\n'


@pytest.fixture(scope="module")
def reference(voices, tmp_path_factory):
    project = Project(shutil.copytree(voices, tmp_path_factory.mktemp("reference") / "corpus"))
    project.configure(SYSTEMS)
    assert project.command("run", project.config).returncode == 0
    return project


@pytest.fixture
def project(project):
    project.configure(SYSTEMS)
    return project


def assert_resumes(project, reference):
    kept, result = project.entries(), project.command("run", project.config)
    assert result.returncode == 0, result.stderr
    assert kept <= project.entries()
    for system in ("paper", "default"):
        assert_same(project.scores(system), reference.scores(system))


def started(project, entries):
    """A run that has finished so many entries."""
    process = subprocess.Popen(
        [*COMMAND, "run", project.config], stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    while len(project.entries()) < entries and process.poll() is None:
        time.sleep(0.005)
    return process, psutil.Process(process.pid).children(recursive=True)


def assert_gone(processes):
    def alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + 20
    while any(map(alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not list(filter(alive, processes))


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 20))]
)
@pytest.mark.extended
def test_a_killed_driver_leaves_no_process_and_the_rerun_gives_the_same_scores(project, reference, seed):
    rng = random.Random(seed)
    process, children = started(project, rng.randint(1, len(reference.entries())))
    time.sleep(rng.uniform(0, 0.1))
    process.kill()
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    assert_gone(children)
    assert_resumes(project, reference)


@pytest.mark.extended
def test_ctrl_c_stops_everything_with_a_short_message(project, reference):
    process, children = started(project, 2)
    os.killpg(process.pid, signal.SIGINT)
    errors = process.communicate(timeout=60)[1]
    assert process.returncode != 0
    assert "Traceback" not in errors
    assert "Finished work is kept" in errors
    assert_gone(children)
    assert not (project.results / "metrics.json").exists()
    assert_resumes(project, reference)


@pytest.mark.extended
def test_a_second_run_is_turned_away_and_the_first_is_unharmed(project, reference):
    process, _ = started(project, 1)
    process.send_signal(signal.SIGSTOP)
    try:
        second, status = project.command("run", project.config), project.experiment().status()
    finally:
        process.send_signal(signal.SIGCONT)
    assert (second.returncode, status) == (1, ("running", None))
    assert "another run is using" in second.stderr
    process.communicate()
    assert process.returncode == 0
    assert_same(project.scores(), reference.scores())


@pytest.mark.long
def test_a_worker_killed_in_each_stage_changes_no_score(project, client, tmp_path, monkeypatch):
    monkeypatch.setattr(sharding, "SHARD_SECONDS", 30)
    monkeypatch.setattr(learning, "BLOCK_FRAMES", 2000)  # so that workers hold blocks for k-means and EM
    project.run(client)
    expected = {system: project.scores(system) for system in ("paper", "default")}
    on_workers = {path.parent.name for path, _ in project.entries()} - {"trials"}
    shutil.rmtree(project.work)

    class DieOncePerStage(WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if finish == "executing":
                stage = (key[0] if isinstance(key, tuple) else key).split("-")[0]
                with suppress(FileExistsError):
                    (tmp_path / "killed" / stage).touch(exist_ok=False)
                    os.kill(os.getpid(), signal.SIGKILL)

    (tmp_path / "killed").mkdir()
    with local_cluster(Cluster(workers=2)) as cluster, Client(cluster, set_as_default=False) as mortal:
        mortal.register_plugin(DieOncePerStage())
        project.run(mortal)
    assert on_workers <= {path.name for path in (tmp_path / "killed").iterdir()}
    for system, scores in expected.items():
        assert_same(project.scores(system), scores)


@pytest.mark.extended
def test_a_disk_that_takes_no_more_gives_a_message_and_loses_nothing(project, reference):
    """A limit on file size fails writes halfway, as a full disk does."""
    result = project.command(
        "run", project.config, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000,) * 2)
    )
    assert result.returncode == 1
    assert "cannot write in" in result.stderr
    assert "Traceback" not in result.stderr
    assert not (project.results / "metrics.json").exists()
    assert_resumes(project, reference)


@pytest.mark.parametrize(
    ("options", "cause"), [("size=600k", "No space left"), ("ro", "Read-only file system")]
)
def test_a_full_or_read_only_file_system_is_named(project, options, cause):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs a mount namespace of its own")
    project.work.mkdir()
    script = f'mount -t tmpfs -o {options} none work && exec "$@"'
    words = ["unshare", "-rm", "sh", "-c", script, "sh", *COMMAND, "run", project.config]
    result = subprocess.run(words, cwd=project.folder, capture_output=True, text=True)
    assert result.returncode == 1
    assert cause in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
