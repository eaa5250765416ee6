"""Small jobs, and the processes and servers that they run against."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import tomli_w

ROOT = Path(__file__).resolve().parents[2]
SMALL = {"paper": {"preset": "rkhs", "representers": 64}}
SECRETS = {"AWS_ACCESS_KEY_ID": "AKIADUMMYKEYID4TESTS", "AWS_SECRET_ACCESS_KEY": "dummy-secret-4-tests"}


def write_config(folder, corpus, systems=SMALL, work="work", **cluster):
    dev = {part: str(corpus / f"dev_{part}") for part in ("enroll", "test", "trials")}
    data = {"background": str(corpus / "background"), "dev": dev, "allow_commands": True}
    folder.mkdir(exist_ok=True)
    path = folder / "config.toml"
    path.write_text(tomli_w.dumps({"work": work, "data": data, "systems": systems, "cluster": cluster}))
    return path


def relisted(corpus, folder, change):
    """A copy of the lists, with `change(absolute path)` in place of each path of `wav.scp`."""
    for part in ("background", "dev_enroll", "dev_test"):
        (folder / part).mkdir(parents=True)
        for file in (corpus / part).iterdir():
            if file.is_file():
                (folder / part / file.name).write_bytes(file.read_bytes())
        rows = [line.split(maxsplit=1) for line in (corpus / part / "wav.scp").read_text().splitlines()]
        lines = [f"{name} {change((corpus / part / path).resolve())}\n" for name, path in rows]
        (folder / part / "wav.scp").write_text("".join(lines))
    (folder / "dev_trials").write_bytes((corpus / "dev_trials").read_bytes())
    return folder


def scores(text):
    return np.array([float(line.split()[2]) for line in text.splitlines()])


def paper_scores(folder):
    return scores((folder / "work/results/paper/dev.scores").read_text())


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(condition)
        time.sleep(0.05)
    return found


class Process:
    """A Python module, run with a mark in its environment by which all its descendants can be found."""

    def __init__(self, log, *arguments, env=None, prefix=()):
        self.log = log
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [*prefix, sys.executable, "-m", *map(str, arguments)],
                stdout=output,
                stderr=output,
                cwd=log.parent,
                env=os.environ | {"PYTHONPATH": str(ROOT), "TEST_FAMILY": str(log)} | (env or {}),
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # `pytest &` ignores it
            )

    @property
    def output(self):
        return self.log.read_text()

    def said(self, pattern):
        until(lambda: re.search(pattern, self.output) or self.process.poll() is not None)
        found = re.search(pattern, self.output)
        assert found, self.output
        return found

    def family(self):
        members = []
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                if process.environ().get("TEST_FAMILY") == str(self.log) and process.status() != "zombie":
                    members.append(process)
        return members

    def listening(self):
        sockets = []
        for process in self.family():
            with suppress(psutil.Error):
                sockets += [c.laddr for c in process.net_connections() if not c.raddr]
        return sockets

    def end(self, seconds=120):
        """The exit status, once it is checked that no traceback was shown and no process is left."""
        status = self.process.wait(seconds)
        assert "Traceback" not in self.output, self.output
        until(lambda: not self.family(), 10)
        return status

    def kill(self):
        for process in self.family():
            with suppress(psutil.Error):
                process.kill()
        self.process.wait()


@contextmanager
def s3_server():
    """The environment of an S3 server on loopback, and a client for it. It has the bucket `speech`."""
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    environment = SECRETS | {
        "AWS_ENDPOINT_URL": url,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
    }
    client = boto3.Session(*SECRETS.values(), region_name="us-east-1").client("s3", endpoint_url=url)
    client.create_bucket(Bucket="speech")
    try:
        yield environment, client
    finally:
        server.stop()


def uploaded(client, corpus, folder):
    """Lists in `folder` that name the corpus's audio on S3."""

    def upload(path):
        key = f"audio/{path.parent.name}/{path.name}"
        client.put_object(Bucket="speech", Key=key, Body=path.read_bytes())
        return f"s3://speech/{key}"

    return relisted(corpus, folder, upload)


def objects(client, prefix):
    pages = client.get_paginator("list_objects_v2").paginate(Bucket="speech", Prefix=prefix)
    keys = [entry["Key"] for page in pages for entry in page.get("Contents", [])]
    return {key: client.get_object(Bucket="speech", Key=key)["Body"].read() for key in keys}
