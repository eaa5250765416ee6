"""The files in deploy/: valid against their schemas, and with no way in but TLS."""

import json
import re
import shutil
import socket
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml
from distributed import Client, Security

from rkhs_dask import Experiment, __version__
from rkhs_dask.cluster.tls import IsolatedSocket
from tests.cluster.rig import ROOT, write_config

DEPLOY = ROOT / "deploy"
COMPOSE = yaml.safe_load((DEPLOY / "docker/compose.yaml").read_text())
JOB = yaml.safe_load((DEPLOY / "kubernetes/job.yaml").read_text())
TLS = "DASK_DISTRIBUTED__COMM__TLS__"
CLUSTER = JOB["spec"]["cluster"]["spec"]


def strict(schema):
    """As the API server reads a CRD when asked to be strict: an unknown field is an error."""
    if not isinstance(schema, dict):
        return schema
    if schema.get("x-kubernetes-int-or-string") or schema.get("format") == "int-or-string":
        return {"type": ["integer", "string"]}
    closed = {key: strict(value) for key, value in schema.items() if key != "properties"}
    if "properties" in schema:
        closed["properties"] = {name: strict(value) for name, value in schema["properties"].items()}
        closed.setdefault("additionalProperties", False)
    return closed


def test_the_dask_job_fits_the_operators_schema():
    jsonschema = pytest.importorskip("jsonschema")
    package = find_spec("dask_kubernetes") or pytest.skip(
        "needs dask-kubernetes, for the schema in its wheel"
    )
    (path,) = Path(package.origin).parent.glob("**/crds/daskjob.yaml")
    definition = yaml.load(path.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))["spec"]
    (version,) = definition["versions"]
    assert JOB["apiVersion"] == f"{definition['group']}/{version['name']}"
    assert JOB["kind"] == definition["names"]["kind"]
    validator = jsonschema.Draft4Validator(strict(version["schema"]["openAPIV3Schema"]["properties"]["spec"]))
    validator.validate(JOB["spec"])
    assert not validator.is_valid(json.loads(json.dumps(JOB["spec"]).replace("mountPath", "mountpath")))


def test_the_compose_file_fits_its_schema():
    find_spec("check_jsonschema") or pytest.skip("needs check-jsonschema")
    command = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.compose-spec"]
    ran = subprocess.run([*command, DEPLOY / "docker/compose.yaml"], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout


def test_only_tls_ports_are_reachable():
    assert [port for s in COMPOSE["services"].values() for port in s.get("ports", [])] == [
        "127.0.0.1:8787:8787"
    ]
    service = CLUSTER["scheduler"]["service"]
    assert service["type"] == "ClusterIP" and [port["port"] for port in service["ports"]] == [8786]
    for role in ("scheduler", "worker"):
        arguments = CLUSTER[role]["spec"]["containers"][0]["args"]
        assert arguments[arguments.index("--dashboard-address") + 1].startswith("127.0.0.1:")
    assert "tcp://" not in json.dumps([COMPOSE, JOB])


def test_the_containers_leave_the_datas_owner_alone():
    assert "fsGroup" not in json.dumps(JOB) and f"rkhs-dask:{__version__}" in json.dumps(JOB)
    dockerfile = (DEPLOY / "docker/Dockerfile").read_text()
    assert "WORKDIR /data" in dockerfile and "HOME=/tmp" in dockerfile


def test_every_worker_command_preloads_the_tls_module_into_its_nanny():
    commands = [
        COMPOSE["services"]["worker"]["command"],
        CLUSTER["worker"]["spec"]["containers"][0]["args"],
        (ROOT / "docs/clusters.md").read_text().partition("\ndask worker")[2].split(),
    ]
    assert [words[words.index("--preload-nanny") + 1] for words in commands] == ["rkhs_dask.cluster.tls"] * 3


def test_the_slurm_example_loads():
    assert Experiment.from_toml(DEPLOY / "slurm/config.toml").config.file.cluster.is_batch


@pytest.mark.long
@pytest.mark.parametrize("kind", ["compose", "kubernetes"])
def test_the_commands_run_outside_their_containers(kind, start, voices, tmp_path):
    """With the image's environment and the script's keys, but on loopback."""
    shutil.which("openssl") or pytest.skip("needs openssl")
    subprocess.run(["sh", DEPLOY / "make-keys.sh", tmp_path / "tls"], check=True, capture_output=True)
    variables = re.findall(r"(DASK_\w+)=(\S+)", (DEPLOY / "docker/Dockerfile").read_text())
    env = {name: value.strip("'").replace("/tls/", f"{tmp_path}/tls/") for name, value in variables}
    pods = {"run": JOB["spec"]["job"], **CLUSTER}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    config, address = write_config(tmp_path, voices), f"tls://127.0.0.1:{port}"

    def launch(role, *more):
        words = pods[role]["spec"]["containers"][0]["args"]
        words = COMPOSE["services"][role]["command"] if kind == "compose" else words
        here = {"rkhs-dask": "rkhs_dask", "/data/config.toml": config}
        here |= {"8786": port} | dict.fromkeys([":8787", "127.0.0.1:8787"], "127.0.0.1:0")
        return start(*(address if w.startswith("tls://") else here.get(w, w) for w in words), *more, env=env)

    run = launch("run")  # the operator does not wait for the scheduler
    run.said("waiting up to")
    time.sleep(12)
    launch("scheduler", "--host", "127.0.0.1").said("Scheduler at")
    launch("worker", "--host", "127.0.0.1")
    assert run.end() == 0
    key_files = {f"tls_client_{part}": env[f"{TLS}CLIENT__{part.upper()}"] for part in ("cert", "key")}
    security = Security(require_encryption=True, tls_ca_file=env[f"{TLS}CA_FILE"], **key_files)
    with Client(address, security=security, set_as_default=False) as client:
        for nanny in (False, True):
            socket_classes = client.run(
                lambda dask_worker: dask_worker.connection_args["ssl_context"].sslsocket_class, nanny=nanny
            )
            assert list(socket_classes.values()) == [IsolatedSocket]
    for stranger, security in [(address, Security.temporary()), (address.replace("tls", "tcp"), None)]:
        with pytest.raises(OSError):
            Client(stranger, security=security, timeout=2, set_as_default=False)
