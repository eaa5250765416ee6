import os
import shutil
from pathlib import Path

import pytest

from rkhs_dask.corpus.synthetic import write_corpus
from rkhs_dask.networks.source import DEFAULT_SEGMENTATION
from tests.project import Project

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session", autouse=True)
def cache_directory(tmp_path_factory):
    """Keep the quantised networks of tests out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(directory := tmp_path_factory.mktemp("cache")))
        _link_segmentation(directory / "huggingface/hub")
        yield directory


def _link_segmentation(hub_cache):
    """Put the shared copy of the default segmentation network into `hub_cache`. Otherwise it is fetched."""
    repository, file, revision, *_ = DEFAULT_SEGMENTATION
    if (network := SHARED / "network/segmentation.onnx").exists():
        path = hub_cache / f"models--{repository.replace('/', '--')}" / "snapshots" / revision / file
        path.parent.mkdir(parents=True)
        path.symlink_to(network)


@pytest.fixture(scope="session")
def shared():
    """The folder of real speech and SPHERE files, which cannot be shipped with the project."""
    if not (SHARED / "speech").is_dir():
        pytest.skip("needs the real recordings in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def voices(tmp_path_factory):
    folder = tmp_path_factory.mktemp("voices")
    write_corpus(folder, background_speakers=12, speakers=6, recordings=3, seconds=3)
    return folder


@pytest.fixture(scope="module")
def client():
    """A cluster inside this process, for tests that are not about processes."""
    import dask.config
    from distributed import Client

    with (
        dask.config.set({"distributed.worker.profile.enabled": False}),
        Client(
            processes=False,
            protocol="tcp",
            n_workers=1,
            threads_per_worker=1,
            dashboard_address="127.0.0.1:0",
            host="127.0.0.1",
        ) as client,
    ):
        yield client


@pytest.fixture
def project(voices, tmp_path):
    """A small corpus of its own, in a folder whose name holds a space."""
    return Project(shutil.copytree(voices, tmp_path / "my corpus"))


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def umask_022():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


@pytest.fixture(scope="module")
def put():
    """Return a function that stores an object in the bucket `calls` of a mock S3 on loopback."""
    import boto3
    import s3fs
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "no_proxy": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()
        client = boto3.Session().client("s3")
        client.create_bucket(Bucket="calls")

        def put(key, data):
            client.put_object(Bucket="calls", Key=key, Body=data)
            return f"s3://calls/{key}"

        yield put
        s3fs.S3FileSystem.clear_instance_cache()
    server.stop()
