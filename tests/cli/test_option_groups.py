"""Dataclasses of options reach Typer as separate parameters, and commands as instances."""

from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from rkhs_dask.cli.option_groups import ArchiveOptions, DecisionOptions, JobOptions
from rkhs_dask.cli.signatures import expand_option_groups


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", ArchiveOptions()),
        (
            "--model m --allow-module a --allow-module b --workers 3 --set x=1",
            ArchiveOptions(model=Path("m"), allow_modules=["a", "b"], job=JobOptions(3, changes=["x=1"])),
        ),
    ],
)
def test_nested_groups_are_constructed_from_flags(arguments, expected):
    app, calls = typer.Typer(), []

    @app.command()
    @expand_option_groups
    def record_call(source: str, options: ArchiveOptions, top: int = 20) -> None:
        calls.append((source, options, top))

    CliRunner().invoke(app, ["audio", *arguments.split()], catch_exceptions=False)
    assert calls == [("audio", expected, 20)]


def test_two_groups_cannot_declare_the_same_option():
    def run_command(archive: ArchiveOptions, decision: DecisionOptions) -> None:
        pass

    with pytest.raises(ValueError, match="channel"):
        expand_option_groups(run_command)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (JobOptions(), {}),
        (JobOptions(2, changes=["cluster.workers=5", "work=w"]), {"cluster.workers": 2, "work": "w"}),
        (JobOptions(scheduler="address"), {"cluster.workers": None, "cluster.scheduler": "address"}),
    ],
)
def test_cluster_options_override_the_config(options, expected):
    assert options.parse_changes() == expected
