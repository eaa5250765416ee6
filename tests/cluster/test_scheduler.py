"""Joining a scheduler and workers that run as processes of their own."""

import shutil
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Security
from numpy.testing import assert_allclose

from rkhs_dask import Experiment, UserError
from rkhs_dask.cluster import connect
from tests.cluster.rig import paper_scores, until, write_config

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
WORKER = (*LOOPBACK, "--no-nanny", "--nthreads", 1)


def write_keys(path):
    made = Security.temporary()
    path.write_text(made.tls_client_cert + made.tls_client_key)
    return (
        "--tls-ca-file",
        path,
        "--tls-cert",
        path,
        "--tls-key",
        path,
        "--preload",
        "rkhs_dask.cluster.tls",
    )


def test_tls_from_start_to_loss(start, voices, gated, expected, tmp_path, monkeypatch, capsys):
    keys = write_keys(tmp_path / "my keys.pem")
    scheduler = start("distributed.cli.dask_scheduler", *LOOPBACK, "--port", 0, *keys)
    address = scheduler.said(r"Scheduler at: +(tls://\S+)")[1]
    files = {"tls_ca": "my keys.pem", "tls_cert": "my keys.pem"}

    def run(corpus=voices, **cluster):
        Experiment.from_toml(write_config(tmp_path, corpus, scheduler=address, **cluster)).run()

    with pytest.raises(UserError, match=r"no workers for 2\.5 s"):
        run(wait=2.5, **files)
    assert "Waiting: no workers" in capsys.readouterr().err
    start("distributed.cli.dask_worker", address, *WORKER, *keys)
    with pytest.raises(UserError, match="needs TLS files"):
        run()
    write_keys(tmp_path / "other.pem")
    with monkeypatch.context() as patch, pytest.raises(UserError, match="cannot reach the scheduler"):
        patch.setattr(connect, "CONNECT_SECONDS", 1)
        run(tls_ca="other.pem", tls_cert="other.pem", wait=0.1)

    run(**files)
    assert_allclose(paper_scores(tmp_path), expected, atol=1e-5)
    link = capsys.readouterr().err.partition("Dashboard: ")[2].split()[0]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(link) as page:
        assert "<dd>computed</dd>" in page.read().decode()
    with pytest.raises(UserError, match="only 1 of 2 workers"):
        run(gated, workers=2, wait=0.1, **files)

    command = start("rkhs_dask", "run", write_config(tmp_path, gated, **files), "--scheduler", address)
    until((tmp_path / "reading").exists)
    scheduler.kill()
    assert command.end() == 1
    assert command.output.splitlines()[-1].startswith("error: the scheduler was lost")


def join(start, client, tmp_path, preload):
    (tmp_path / "preload.py").write_text(preload)
    address = client.scheduler.address
    worker = start("distributed.cli.dask_worker", address, *WORKER, "--preload", tmp_path / "preload.py")
    worker.said("Registered to")
    return worker.said(r"Start worker at: +(\S+)")[1]


def test_workers_with_another_version_or_none_are_named(start, client, voices, tmp_path):
    older = join(start, client, tmp_path, "import rkhs_dask; rkhs_dask.__version__ = '0.0.1'")
    without = join(start, client, tmp_path, "import sys; sys.modules['rkhs_dask'] = None")
    with pytest.raises(UserError) as refusal:
        Experiment.from_toml(write_config(tmp_path, voices)).run(client, quiet=True)
    assert f"worker {older}: has rkhs-dask 0.0.1" in str(refusal.value)
    assert f"worker {without}: cannot import rkhs_dask" in str(refusal.value)
    assert not (tmp_path / "work/stages/frames").exists()


@pytest.mark.long
def test_a_worker_that_joins_late_is_checked(start, client, gated, tmp_path):
    with ThreadPoolExecutor() as pool:
        run = pool.submit(Experiment.from_toml(write_config(tmp_path, gated)).run, client, quiet=True)
        until((tmp_path / "reading").exists)
        late = join(start, client, tmp_path, "import rkhs_dask; rkhs_dask.__version__ = '0.0.1'")
        try:
            assert f"worker {late}: has rkhs-dask 0.0.1" in str(run.exception(60))
        finally:
            (tmp_path / "go").touch()


def test_a_worker_without_the_files_is_named(start, client, voices, tmp_path):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-m", "true"], check=False).returncode:
        pytest.skip("needs the right to make a mount namespace")
    (tmp_path / "work").mkdir()
    mounts = f"mount -t tmpfs none {voices}/audio && mount -t tmpfs none {tmp_path}/work"
    prefix = ["unshare", "-m", "sh", "-c", f'{mounts} && exec "$@"', "sh"]
    worker = start("distributed.cli.dask_worker", client.scheduler.address, *WORKER, prefix=prefix)
    worker.said("Registered to")
    address = worker.said(r"Start worker at: +(\S+)")[1]
    with pytest.raises(UserError, match=f"worker {address}: does not see the store .* not see the audio"):
        Experiment.from_toml(write_config(tmp_path, voices)).run(client, skip_bad=True, quiet=True)
    assert not (tmp_path / "work/stages/frames").exists()
