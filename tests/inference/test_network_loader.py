"""The user's cache of what is learned from a network's file."""

import subprocess
import sys

import pytest

from rkhs_dask.extractors.network import Network
from rkhs_dask.inference.network_loader import NetworkLoader
from tests.networks.test_source import write_external_network
from tests.networks.tiny import write_network

SCRIPT = """
import sys
from rkhs_dask.inference.network_recognizer import load_network_recognizer
load_network_recognizer(sys.argv[1])
print("onnx" in sys.modules)
"""


@pytest.fixture(autouse=True)
def user_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


def resolve_network(path, **settings):
    loader = NetworkLoader(path.parent)
    return loader.resolve_network(Network(network=path.name, **settings)), loader.contents


def test_a_cached_network_is_not_parsed_and_still_warns_of_conventions(tmp_path):
    command = [sys.executable, "-c", SCRIPT, write_network(tmp_path / "n.onnx", "wespeaker")]
    cold, warm = (subprocess.run(command, capture_output=True, text=True, check=True) for _ in range(2))
    assert (cold.stdout, warm.stdout) == ("True\n", "False\n")
    assert "WeSpeaker" in warm.stderr and warm.stderr == cold.stderr


def test_a_warm_a_damaged_and_an_unwritable_cache_give_the_same_result(tmp_path, user_cache):
    expected = resolve_network(path := write_network(tmp_path / "n.onnx"))
    assert resolve_network(path) == expected
    files = list(user_cache.glob("rkhs-dask/descriptions/*"))
    for file in files:
        file.write_bytes(file.read_bytes()[:-1])
    assert files and resolve_network(path) == expected
    user_cache.rename(tmp_path / "moved")
    user_cache.touch()
    assert resolve_network(path) == expected


def test_the_cache_follows_the_content_and_the_settings(tmp_path):
    first, _ = resolve_network(path := write_network(tmp_path / "n.onnx"))
    assert resolve_network(path, fbank_window="hann")[0].fbank_window == "hann"
    second, _ = resolve_network(write_network(path, "nemo"))
    assert second.front_end == "nemo" and second.network != first.network


def test_a_change_of_external_data_changes_the_digest(tmp_path):
    path = write_external_network(tmp_path / "network", lambda name: "weights")
    before, _ = resolve_network(path)
    weights = path.with_name("weights")
    weights.write_bytes(bytes(4) + weights.read_bytes()[4:])
    assert resolve_network(path)[0].network != before.network
