"""`curate` on generated vectors with known faults: its outputs, corrections, and what it leaves alone."""

import csv
import json
import stat

import numpy as np
import pytest
from typer.testing import CliRunner

from rkhs_dask import Archive, UserError
from rkhs_dask.cli.main import app
from rkhs_dask.corpus.vector_output import write_vectors

SPLITS = {"train": 0.6, "dev": 0.2, "test": 0.2}


@pytest.fixture
def source(tmp_path):
    """Person N has the rows from 10 N on. Row 3 has a wrong label, and 71 is a copy, and 90 is unusable."""
    rng, people = np.random.default_rng(0), np.arange(400) // 10
    vectors = (rng.normal(size=(40, 96))[people] + 0.7 * rng.normal(size=(400, 96))).astype("f4")
    labels = [f"{person:03}" for person in people]
    labels[3], labels[56:60], vectors[71], vectors[90] = "020", ["alias"] * 4, vectors[70], 0
    names = [f"={row}" if row == 3 else f"r{row}" for row in range(400)]
    write_vectors(path := tmp_path / "v.npy", names, [vectors], dict(zip(names, labels, strict=True)))
    return path


def curate(source, **options):
    return Archive(source, work=source.parent / "work").curate(source.parent / "out", **options)


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_labels(path):
    return dict(map(str.split, path.with_suffix(".utt2spk").read_text().splitlines()))


def test_each_recording_is_in_one_split_or_removed_and_no_person_is_in_two(source):
    before, output = source.read_bytes(), source.parent / "out"
    result = curate(source, splits=SPLITS)
    written = {name: read_labels(output / name) for name in SPLITS}
    assert {name: sorted(labels) for name, labels in written.items()} == {
        name: sorted(names) for name, names in result.splits.items()
    }
    assert [len(labels) for labels in written.values()] == pytest.approx([240, 80, 80], abs=3)
    people = [{int(name[1:]) // 10 for name in labels} for labels in written.values()]
    assert sum(map(len, people)) == 40
    assert all(
        int(name[1:]) // 10 == int(label) for labels in written.values() for name, label in labels.items()
    )
    assert [tuple(row.values()) for row in read_rows(output / "removed.csv")] == [
        ("r71", "duplicate: is a copy of r70"),
        ("r90", f"skipped: row 91 of {source} is zero, or not finite"),
    ]
    assert [row["recording"] for row in read_rows(output / "relabelled.csv")] == [
        "r56",
        "r57",
        "r58",
        "r59",
        "'=3",
    ]
    assert source.read_bytes() == before


def test_an_edited_table_is_followed_and_kept(source, caplog):
    curate(source)
    table = source.parent / "out/findings.csv"
    rows = [row for row in read_rows(table) if row["finding"] != "duplicate"]
    for row in rows:
        row["action"] = {"mislabelled": "Remove ", "same_speaker": "keep"}.get(row["finding"], row["action"])
    rows += [
        {"action": "relabel", "recording": "r10", "suggested": "7"},  # a spreadsheet drops leading zeros
        {"action": "merge", "label": "011", "suggested": "new"},
        {"action": "remove", "label": "012"},
    ]
    with table.open("w", newline="") as file:
        (writer := csv.DictWriter(file, list(rows[0]), delimiter=";")).writeheader()
        writer.writerows(rows)
    edited = table.read_bytes()
    for _ in range(2):
        result, labels = curate(source), read_labels(source.parent / "out/clean")
        assert set(result.removed) == {"=3", "r90", *(f"r{row}" for row in range(120, 130))}
        assert [labels[name] for name in ("r10", "r59", "r71", "r115")] == ["007", "alias", "007", "new"]
        assert table.read_bytes() == edited and result.corrections == table
    assert "lacks 1 finding(s), such as duplicate for r71" in caplog.text
    splits = curate(source, splits=SPLITS).splits
    assert any({"r50", "r59"} <= set(names) for names in splits.values())  # one voice, whatever its labels
    assert not (source.parent / "out/clean.npy").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("delete,r1,,", r"table.csv:2: 'delete' is not an action"),
        ("remove,r1000,,", r"table.csv:2: the source has no recording named 'r1000'"),
        ("relabel,r1,,", r"table.csv:2: `relabel` needs a value in the column `suggested`"),
        ("merge,r1,000,001", r"table.csv:2: `merge` changes every recording of a label"),
        ("relabel,r1,,001\nrelabel,r1,,002", r"table.csv:3: line 2 relabels this recording as '001'"),
    ],
)
def test_a_bad_correction_is_refused_with_its_line(source, line, message):
    (table := source.parent / "table.csv").write_text(f"action,recording,label,suggested\n{line}\n")
    with pytest.raises(UserError, match=message):
        curate(source, findings=table)
    assert not (source.parent / "out").exists()


def test_limits_remove_more_and_say_why(source):
    result = curate(source, minimum={"similarity": 0.9})
    values = dict(result.audit.measures["recording", "similarity"].iter_rows())
    assert set(result.splits["clean"]) == {name for name, value in values.items() if value >= 0.9} - {"r71"}
    assert result.removed["=3"] == f"similarity is {values['=3']:g}, below 0.9"
    for limits, message in (
        ({"snr": 1}, "did you mean 'snr_db'"),
        ({"snr_db": 1}, "unknown for every recording"),
    ):
        with pytest.raises(UserError, match=message):
            curate(source, minimum=limits)
    with pytest.raises(UserError, match="every recording was removed"):
        curate(source, minimum={"similarity": 9})


def test_no_input_and_no_file_of_the_user_is_replaced(source):
    with pytest.raises(UserError, match=r"v\.npy would be replaced, but is an input"):
        Archive(source).curate(source.parent, splits={"v": 1})
    curate(source)
    (removed := source.parent / "out/removed.csv").write_text("my notes")
    with pytest.raises(UserError, match=r"removed\.csv would be replaced"):
        curate(source)
    assert removed.read_text() == "my notes"


def test_outputs_are_as_private_as_the_source(source, umask_022):
    source.chmod(0o600)
    curate(source)
    assert {stat.S_IMODE(path.stat().st_mode) for path in (source.parent / "out").iterdir()} == {0o600}


def test_the_commands_print_json(source):
    words = ["--work", str(source.parent / "work"), "--json"]
    audit = json.loads(CliRunner().invoke(app, ["audit", str(source), *words]).stdout)
    assert list(audit["skipped"]) == ["r90"] and len(audit["measures"]) == 399
    assert [row["finding"] for row in audit["findings"]] == [
        "mislabelled",
        "same_speaker",
        "duplicate",
        "skipped",
    ]
    assert all(0 <= row["score"] <= 1 for row in audit["findings"])
    words += [
        "--split",
        "a=50%",
        "--split",
        "b=0.5",
        "--findings",
        str(source.parent / "work/audit/audit.csv"),
    ]
    result = CliRunner().invoke(app, ["curate", str(source), str(source.parent / "out"), *words])
    assert result.exit_code == 3 and list(json.loads(result.stdout)["removed"]) == ["r71", "r90"]


def test_unlabelled_recordings_get_no_findings_and_stay_with_their_voice(source):
    labels = source.with_suffix(".utt2spk")
    lines = sorted(labels.read_text().splitlines(keepends=True), key=lambda line: int(line.split()[0][1:]))
    labels.write_text(
        "".join(
            line if row % 3 != 1 and row < 350 else f"{line.split()[0]} {line.split()[0]}\n"
            for row, line in enumerate(lines)
        )
    )
    result = curate(source, splits=SPLITS)
    assert result.audit.same_speaker == [["005", "alias"]] and result.relabelled["=3"].new_label == "000"
    assert set(result.removed) == {"r71", "r90"} and len(result.relabelled) == 4
    assert sum(len({int(name[1:]) // 10 for name in names}) for names in result.splits.values()) == 40


def test_a_table_that_does_not_name_an_unusable_recording_still_removes_it(source):
    (table := source.parent / "table.csv").write_text("action,recording\nremove,r1\n")
    assert list(curate(source, findings=table).removed) == ["r1", "r90"]


def test_embeddings_that_hardly_tell_speakers_apart_change_no_label(tmp_path, caplog):
    rng, people = np.random.default_rng(0), np.arange(2000) // 10
    vectors = (rng.normal(size=(200, 16))[people] + 3 * rng.normal(size=(2000, 16))).astype("f4")
    names = [f"r{row}" for row in range(2000)]
    write_vectors(
        path := tmp_path / "v.npy", names, [vectors], dict(zip(names, map(str, people), strict=True))
    )
    result = curate(path, splits=SPLITS)
    assert not result.removed and not result.relabelled and "hardly tell the labels apart" in caplog.text
    assert list(map(len, result.splits.values())) == [1200, 400, 400]
