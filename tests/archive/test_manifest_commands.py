"""Enrolling from one manifest and identifying another, on the command line."""

import json

import pytest
from typer.testing import CliRunner

from rkhs_dask.cli.main import app


@pytest.mark.extended
def test_identify_answers_for_each_row_of_a_manifest(people, open_archive, tmp_path):
    paths = sorted(str(path.relative_to(tmp_path)) for path in people.glob("*/*"))
    rows = [{"clip": path, "who": path.split("/")[1]} for path in paths]
    (tmp_path / "enroll.json").write_text(json.dumps(rows))
    open_archive(tmp_path / "enroll.json", columns="path=clip,speaker=who").enroll(tmp_path / "m.model")
    (tmp_path / "test").write_text("".join(f"x,{path}\n" for path in paths[::3]))
    arguments = [tmp_path / "m.model", tmp_path / "test", "--work", tmp_path / "work", "--workers", 1]
    result = CliRunner().invoke(app, ["identify", *map(str, arguments), "--columns", "-,path", "--json"])
    answers = json.loads(result.stdout)
    assert [answer["recording"] for answer in answers] == paths[::3]
    assert {answer["closest"] for answer in answers} <= {row["who"] for row in rows}
