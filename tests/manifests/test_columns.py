"""Naming a manifest's columns, and reading a doubtful table as an archive."""

import json

import numpy as np
import pytest
import soundfile
from typer.main import get_command
from typer.testing import CliRunner

from rkhs_dask import Archive, UserError
from rkhs_dask.cli.main import app
from rkhs_dask.cli.option_groups import ArchiveOptions
from rkhs_dask.corpus.archive import list_archive
from rkhs_dask.corpus.manifests.multiline import LINE_BREAK, join_records
from rkhs_dask.corpus.recipes.manifest import read_manifest


@pytest.fixture
def write_table(tmp_path):
    for name in "abc":
        soundfile.write(tmp_path / f"{name}.wav", np.zeros(32000), 8000)

    def write(text, name="list.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("x,ana,a.wav\ny,bob,b.wav\n", "-,speaker,path"),
        ("note,who,clip\nx,ana,a.wav\ny,bob,b.wav\n", "-, speaker, path"),
        ("Clip;speaker;who\na.wav;x;ana\nb.wav;x;bob\n", "path=clip,speaker=who"),
        ("path,who,duration\na.wav,ana,99\nb.wav,bob,99\n", ["speaker=who", "duration=-"]),
        ('{"f": "a.wav", "label": "x", "who": "ana"}\n{"f": "b.wav", "who": "bob"}', "path=f,speaker=who"),
    ],
)
def test_columns_are_named_in_order_or_renamed(write_table, text, columns):
    assert Archive(write_table(text), columns=columns).speakers == {"a.wav": "ana", "b.wav": "bob"}


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("a.wav,ana\n", "speaker,-", "lack 'path'"),
        ("path,who\na.wav,ana\n", "speaker=who,gender=sex", "no column 'sex' .* it has path, who"),
        ('{"clip": "a.wav"}\n', None, "`columns=path=clip`"),
    ],
)
def test_wrong_columns_are_explained(write_table, text, columns, message):
    with pytest.raises(UserError, match=message):
        _ = Archive(write_table(text), columns=columns).speakers


def test_columns_apply_to_those_of_two_sources_that_are_tables(write_table, tmp_path):
    first, second = write_table("x,ana,a.wav\n"), write_table("b.wav,y,bob\n", "second.csv")
    options = ArchiveOptions(columns="-,speaker,path")
    assert [archive.speakers for archive in options.open_archives([tmp_path, first])] == [
        {},
        {"a.wav": "ana"},
    ]
    archives = options.open_archives([first, second], "path,-,speaker")
    assert [archive.speakers for archive in archives] == [{"a.wav": "ana"}, {"b.wav": "bob"}]
    with pytest.raises(UserError, match="is not a table"):
        _ = options.open_archives([tmp_path])[0].speakers


def test_every_command_that_takes_a_manifest_takes_columns():
    for name, command in get_command(app).commands.items():
        parameters = {parameter.name for parameter in command.params}
        assert ("columns" in parameters) == ("work" in parameters), name


@pytest.mark.parametrize("command", ["embed LIST x.npy", "audit LIST", "enroll x.model --folder LIST"])
def test_the_option_reaches_the_reader(write_table, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    write_table("path,who\na.wav,ana\n", "LIST")
    result = CliRunner().invoke(app, [*command.split(), "--columns", "speaker=who,gender=sex"])
    assert "has no column 'sex' for --columns to rename" in str(result.exception)


@pytest.mark.parametrize(
    ("fields", "span"),
    [
        ({"duration": 4.0, "length": 4.0}, (0, None)),
        ({"length": 57, "duration": 4.0}, (0, None)),
        ({"start": 1, "length": 16000, "duration": 2.0}, (1, 3)),
        ({"start_samples": 8000, "start_s": 1.0, "end": "0:02.5", "stop_ms": 2500}, (1, 2.5)),
    ],
)
def test_redundant_time_columns_are_accepted(write_table, fields, span):
    path = write_table(json.dumps({"id": {"wav": "a.wav", "spk_id": "ana", **fields}}), "train.json")
    (entry,) = list_archive(path).values()
    assert (entry.source.start, entry.source.end) == span


def test_redundant_time_columns_must_agree_in_every_row(write_table):
    path = write_table("path,start,begin,end\n" + "a.wav,1,1.0,3\n" * 300 + "b.wav,1,2,3\n")
    with pytest.raises(
        UserError, match=r"list\.csv:302: both 'start' and 'begin' give the start, and differ"
    ):
        list_archive(path)


def test_segments_that_differ_in_the_seventh_digit_are_both_listed(write_table):
    path = write_table("path,start,end\nlong.wav,1000.001,1002\nlong.wav,1000.002,1002\n")
    assert [entry.source.start for entry in list_archive(path).values()] == [1000.001, 1000.002]


def test_doubtful_labels_stop_prepare_but_not_an_archive(write_table, caplog):
    rows = "a.wav,ana,f,0,1\nb.wav,ana,f,0,1\nc.wav,ana,m,0,1\nc.wav,Ana,f,1,99\n"
    path = write_table(f"path,speaker,gender,start_s,end_s\n{rows}")
    assert [entry.gender for entry in list_archive(path).values()] == ["f"] * 4
    assert "different genders" in caplog.text and "looks like" in caplog.text
    with pytest.raises(UserError, match=r"(?s)another gender.*cannot go from 1 s to 99 s"):
        read_manifest(path, None)


def test_a_stray_quote_does_not_swallow_the_next_rows(write_table):
    path = write_table('path,text\na.wav,"two\nlines"\nb.wav,"open\nc.wav,"closed"\n')
    with pytest.raises(UserError, match=r"list\.csv:4: the quotes are broken"):
        list_archive(path)


def test_records_are_joined_across_blocks():
    lines = [b'a,"first\n', b"middle" * 50 + b"\n", b'last"\n', b"b,plain\n"] * 500
    blocks = [(start + 1, b"".join(lines[start : start + 301])) for start in range(0, len(lines), 301)]
    numbered = [
        pair for first, block in join_records(blocks, ",", 2) for pair in enumerate(block.splitlines(), first)
    ]
    record = LINE_BREAK.join(['a,"first', "middle" * 50, 'last"']).encode()
    assert numbered == list(enumerate([record, b"", b"", b"b,plain"] * 500, 1))
