"""Tests that run inside a script of this folder, which sets up servers in namespaces of their own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cluster.rig import ROOT, SECRETS

INSIDE = "RKHS_DASK_TEST_SANDBOX"


class Sandbox:
    """Marks tests that only run inside `script`. `outer_test` starts that for each of them."""

    def __init__(self, script, programs):
        self.script, self.programs, self.tests = (
            Path(__file__).with_name(script),
            [*programs, "ip", "unshare"],
            [],
        )

    def __call__(self, test):
        self.tests.append(f"{test.__code__.co_filename}::{test.__name__}")
        test.__test__ = INSIDE in os.environ
        return test

    def outer_test(self):
        @pytest.mark.parametrize("test", self.tests, ids=lambda test: test.rpartition(":")[2])
        def run(test, tmp_path_factory):
            if os.geteuid() or not all(map(shutil.which, self.programs)):
                pytest.skip(f"needs root, and {', '.join(self.programs)}: see {self.script.name}")
            state = tmp_path_factory.mktemp("sandbox")
            inner = [sys.executable, "-m", "pytest", "-qs", "-m", "long", f"--basetemp={state}/tmp", test]
            env = os.environ | SECRETS | {INSIDE: "1", "AWS_EC2_METADATA_DISABLED": "true"}
            ran = subprocess.run(
                ["bash", self.script, state, *inner], cwd=ROOT, env=env, capture_output=True, text=True
            )
            print(ran.stdout, ran.stderr)
            if "1 skipped" in ran.stdout:
                pytest.skip("needs the real recordings in ../shared")
            assert ran.returncode == 0

        return run
