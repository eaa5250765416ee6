"""Real Grid Engine on this host, inside sge.sh."""

import subprocess

import pytest
from numpy.testing import assert_allclose

from rkhs_dask import Experiment, UserError
from tests.cluster.rig import paper_scores, until, write_config
from tests.cluster.sandbox import Sandbox

pytestmark = pytest.mark.long
SGE = {"kind": "sge", "interface": "lo", "wait": 120, "workers": 2}
with_sge = Sandbox("sge.sh", ["sge_qmaster", "sge_execd", "csh"])


@with_sge
def test_a_whole_run_and_a_wrong_queue(voices, expected, tmp_path):
    with pytest.raises(UserError, match='unknown queue "shrot"'):
        Experiment.from_toml(write_config(tmp_path, voices, queue="shrot", **SGE)).run()
    Experiment.from_toml(write_config(tmp_path, voices, **SGE)).run()
    assert_allclose(paper_scores(tmp_path), expected, atol=1e-5)
    until(lambda: not subprocess.check_output(["qstat"]))


test_with_sge = with_sge.outer_test()
