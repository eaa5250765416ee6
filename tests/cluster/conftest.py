import pytest
from distributed import Client, LocalCluster

from rkhs_dask import Experiment
from tests.cluster.rig import Process, paper_scores, relisted, write_config


@pytest.fixture(scope="session")
def expected(voices, tmp_path_factory):
    """The scores of `voices`, from threads of this process."""
    folder = tmp_path_factory.mktemp("expected")
    with threads() as cluster, Client(cluster, set_as_default=False) as client:
        Experiment.from_toml(write_config(folder, voices)).run(client, quiet=True)
    return paper_scores(folder)


def threads():
    return LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )


@pytest.fixture
def client():
    with threads() as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def gated(voices, tmp_path):
    """`voices` behind commands that touch `reading`, and then wait for the file `go`."""
    wait = f"touch {tmp_path}/reading; until test -e {tmp_path}/go; do sleep 0.1; done"
    yield relisted(voices, tmp_path / "gated", lambda path: f"{wait}; cat {path} |")
    (tmp_path / "go").touch()


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*arguments, **options):
        started.append(Process(tmp_path / f"output-{len(started)}", *arguments, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
