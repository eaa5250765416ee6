"""The cost of 2019's video trials, whose ids have no suffix."""

import tomllib

import pytest

from tests.manifests.listing import write
from tests.recipes.preparing import prepare


@pytest.mark.parametrize(
    ("prefix", "suffix", "expected"),
    [
        ("sre19_av_eval_", ".mp4", 0.05),
        ("sre19_av_eval_", ".flac", 0.05),
        ("", ".mp4", 0.05),
        ("sre19_cts_challenge_", ".sph", [0.01, 0.005]),
    ],
)
def test_the_names_of_lists_or_files_show_video(tmp_path, prefix, suffix, expected):
    for name in "abcd":
        write(tmp_path / "data" / f"{name}_sre19{suffix}", name)
    enrollment = write(tmp_path / f"{prefix}enrollment.tsv", "modelid\tsegmentid\tside\n1001\ta_sre19\ta\n")
    trials = "modelid\tsegmentid\tside\ttargettype\n1001\tb_sre19\ta\ttarget\n1001\tc_sre19\ta\tnontarget\n"
    options = ["--train", enrollment, "--key", write(tmp_path / f"{prefix}trial_key.tsv", trials)]
    options += ["--background", write(tmp_path / "background", "d_sre19\n")]
    prepare("nist", tmp_path / "data", tmp_path / "out", *options)
    cost = tomllib.loads((tmp_path / "out/config.toml").read_text())["cost"]
    assert cost == {"p_target": expected, "c_miss": 1, "c_fa": 1}
