"""The manual's commands and examples, run as they stand."""

import importlib
import inspect
import json
import os
import pkgutil
import re
import subprocess
import sys
from functools import cached_property
from pathlib import Path
from types import FunctionType

import pytest

import rkhs_dask
from rkhs_dask.config.load import load_config

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def run(words, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        words, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorial")
    return folder, run(["bash", "-ec", "".join(blocks("docs/tutorial.md", "sh"))], folder)


def test_the_tutorial(tutorial):
    folder, output = tutorial
    metrics = json.loads((folder / "demo/work/previous-results/metrics.json").read_text())
    assert all(0 < figures["eer"] < 0.25 for sets in metrics.values() for figures in sets.values())
    assert all(words in output for words in ("synthetic", "Status: out of date", "Freed", "alice: accept"))
    assert '[{"name": "bob"' in output and "eval0002-002.wav\tcarol" in output
    assert "eval0004-002.wav\tnone of these" in output
    assert len(re.findall(r"^leaked_speaker\t(\w+)\t\1", output, re.M)) >= 14
    assert re.search(r"^eval0004-\d+\taccept", output, re.M)


def test_the_python_examples_as_a_script_without_a_guard(tutorial):
    folder, _ = tutorial
    check = "assert decision.accept and min(accuracy.values()) > 0.95 and figures['eer'] < 0.05"
    (folder / "script.py").write_text("".join(blocks("docs/python.md", "python")) + check)
    assert "['alice']" in run([sys.executable, "script.py"], folder)


def test_the_config_examples_load_together(tmp_path):
    (tmp_path / "config.toml").write_text("".join(blocks("docs/config.md", "toml")))
    assert len(load_config(tmp_path / "config.toml", {}).systems) > 5


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_have_their_options(page):
    from typer.main import get_command

    from rkhs_dask.cli.main import app

    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]
    for line in re.findall(r"(?:^ *|`)rkhs-dask ([a-z][^`\n#]*)", page.read_text().replace("\\\n", ""), re.M):
        words, command = line.split(), get_command(app)
        if words[0] in command.commands:
            while words and words[0] in getattr(command, "commands", {}):
                command = command.commands[words.pop(0)]
            known = {option for parameter in command.params for option in parameter.opts}
            assert set(re.findall(r"--[\w-]+", line)) <= known | {"--help"}, line


@pytest.mark.long
def test_the_example_components(tutorial):
    folder, _ = tutorial
    (folder / "moments.py").write_text("".join(blocks("docs/components.md", "python")))
    shown = ['>order</td><td class="name">4<', "moments:Distance", "moments:Bands"]
    for commands, words in zip(blocks("docs/components.md", "sh"), shown, strict=True):
        run(["bash", "-ec", f"export PYTHONPATH=$PWD\n{commands}"], folder)
        assert words in (folder / "demo/work/results/report.html").read_text()


def test_another_toolkits_embeddings(tmp_path):
    for name, language in {"save.py": "python", "config.toml": "toml"}.items():
        (tmp_path / name).write_text("".join(blocks("docs/embeddings.md", language)))
    run(["bash", "-ec", "".join(blocks("docs/embeddings.md", "sh"))], tmp_path)
    metrics = json.loads((tmp_path / "work/results/metrics.json").read_text())
    assert metrics["plda"]["dev"]["eer"] < metrics["cosine"]["dev"]["eer"] < 0.25
    assert (tmp_path / "work/results/plda/dev.llr").exists()


def test_every_public_class_and_function_has_a_docstring():
    lacking = []
    for found in pkgutil.walk_packages(rkhs_dask.__path__, "rkhs_dask."):
        module = importlib.import_module(found.name)
        own = [value for value in vars(module).values() if getattr(value, "__module__", None) == found.name]
        for value in (one for one in own if inspect.isclass(one) or inspect.isfunction(one)):
            kinds = (FunctionType, property, cached_property, classmethod, staticmethod)
            members = [
                getattr(value, n) for n, v in vars(value).items() if n[0] != "_" and isinstance(v, kinds)
            ]
            if value.__name__[0] != "_" and not (value.__doc__ and all(map(inspect.getdoc, members))):
                lacking.append(f"{found.name}.{value.__name__}")
    assert lacking == []
