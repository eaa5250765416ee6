"""A run across hosts, over TLS, with the audio and the store on a real S3 server. See hosts.sh."""

import subprocess

import boto3
import pytest
from distributed import Client, Security
from numpy.testing import assert_array_equal

from tests.cluster.rig import ROOT, SECRETS, objects, paper_scores, scores, until, uploaded, write_config
from tests.cluster.sandbox import Sandbox

pytestmark = pytest.mark.long
across_hosts = Sandbox("hosts.sh", ["weed", "openssl"])
ENDPOINT, SCHEDULER = "http://10.77.0.2:8333", "tls://10.77.0.1:8786"


@across_hosts
def test_a_host_whose_link_is_cut_changes_no_score(shared, start, tmp_path, monkeypatch):
    corpus, systems = shared / "speech", {"paper": {"preset": "rkhs"}}
    assert start("rkhs_dask", "run", write_config(tmp_path / "local", corpus, systems)).end(600) == 0

    for name, value in {
        "AWS_ENDPOINT_URL": ENDPOINT,
        "AWS_DEFAULT_REGION": "us-east-1",
        "no_proxy": "*",
    }.items():
        monkeypatch.setenv(name, value)
    store = boto3.Session(*SECRETS.values()).client("s3")
    store.create_bucket(Bucket="speech")
    subprocess.run(["sh", ROOT / "deploy/make-keys.sh", tmp_path / "tls"], check=True, capture_output=True)
    cert, key = (str(tmp_path / "tls" / name) for name in ("tls.crt", "tls.key"))
    keys = ["--tls-ca-file", cert, "--tls-cert", cert, "--tls-key", key, "--dashboard-address", "127.0.0.1:0"]
    keys += ["--preload", "rkhs_dask.cluster.tls"]
    start("dask", "scheduler", "--host", SCHEDULER, *keys)
    for host in ("one", "two"):
        start(
            "dask",
            "worker",
            SCHEDULER,
            "--nthreads=1",
            "--name",
            host,
            *keys,
            prefix=["ip", "netns", "exec", host],
        )

    table = {"scheduler": SCHEDULER, "workers": 2, "tls_ca": cert, "tls_cert": cert, "tls_key": key}
    lists = uploaded(store, corpus, tmp_path / "lists")
    run = start(
        "rkhs_dask", "run", write_config(tmp_path / "hosts", lists, systems, "s3://speech/work", **table)
    )
    security = Security(require_encryption=True, tls_ca_file=cert, tls_client_cert=cert, tls_client_key=key)
    with Client(SCHEDULER, security=security, set_as_default=False) as watcher:

        def busy_with_frames():
            tasks = (own for address, own in watcher.processing().items() if "10.77.0.4" in address)
            stored = store.list_objects_v2(Bucket="speech", Prefix="work/stages/frames/")["KeyCount"]
            return stored > 10 and any("frames" in str(own) for own in tasks)

        until(busy_with_frames, 300)
        subprocess.run(["ip", "link", "set", "two", "down"], check=True)
        assert run.end(600) == 0, run.output
        assert [worker["name"] for worker in watcher.scheduler_info()["workers"].values()] == ["one"]
    print(run.output)
    (text,) = objects(store, "work/results/paper/dev.scores").values()
    assert_array_equal(scores(text.decode()), paper_scores(tmp_path / "local"))


test_across_hosts = across_hosts.outer_test()
