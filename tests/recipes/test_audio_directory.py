"""The speakers of a Hugging Face audio folder."""

from pathlib import Path

import polars as pl
import pytest

from rkhs_dask.corpus.archive import list_archive
from rkhs_dask.errors import UserError
from tests.manifests.listing import write
from tests.recipes.preparing import prepare

SPEAKERS = {f"{('train', 'test')[index % 2]}/{index}.wav": f"0{index // 4}" for index in range(24)}
TABLE = pl.DataFrame({"file_name": list(SPEAKERS), "speaker_id": list(SPEAKERS.values())}).with_columns(
    transcription=pl.lit('one, "two"\nthree'), start=pl.lit(700), gender=pl.lit("female")
)
"""`start` is a position in the recording that the clip was cut from."""
WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "jsonl": pl.DataFrame.write_ndjson,
    "parquet": pl.DataFrame.write_parquet,
}


@pytest.fixture
def root(tmp_path):
    for name in SPEAKERS:
        write(tmp_path / "set" / name, "")
    return tmp_path / "set"


def list_speakers(directory):
    return {
        name.removeprefix(f"{directory}/"): entry.speaker for name, entry in list_archive(directory).items()
    }


@pytest.mark.parametrize("per_split", [False, True])
@pytest.mark.parametrize("suffix", WRITERS)
def test_the_metadata_names_the_speakers(root, tmp_path, caplog, suffix, per_split):
    for split in ("train/", "test/") if per_split else ("",):
        rows = TABLE.filter(pl.col("file_name").str.starts_with(split))
        rows = rows.with_columns(pl.col("file_name").str.strip_prefix(split))
        rows = rows.drop("transcription", "start") if split == "test/" else rows
        WRITERS[suffix](rows, root / f"{split}metadata.{suffix}")
    assert list_speakers(root) == SPEAKERS and caplog.text == ""
    assert {(r.gender, r.source.start) for r in list_archive(root).values()} == {("f", 0)}
    corpus = prepare("folders", root, tmp_path / "out")
    recordings = [*corpus.background.values(), *corpus.sets["dev"].test.values()]
    recordings += corpus.sets["dev"].enroll.values()
    assert {str(Path(r.source.location).relative_to(root)): r.speaker for r in recordings} == SPEAKERS


def test_files_without_a_row_and_rows_without_a_file_are_named(root, caplog):
    write(root / "metadata.csv", "file_name;speaker\n.\\train\\0.wav;ana\ntrain/2.wav;\nabsent.wav;Ana\n")
    assert list_speakers(root) == dict.fromkeys(SPEAKERS) | {"train/0.wav": "ana"}
    assert "metadata.csv:4: no recording is named 'absent.wav'" in caplog.text
    assert "23 recording(s)" in caplog.text and "'Ana' looks like 'ana'" in caplog.text


@pytest.mark.parametrize("metadata", ["", "file_name,text\ntrain/0.wav,yes\n", 'LJ001|"an open quote|x\n'])
def test_splits_are_not_speakers(root, tmp_path, metadata):
    for directory in (root, tmp_path / "nested") if metadata else ():
        write(directory / "metadata.csv", metadata)
    assert list_speakers(root) == dict.fromkeys(SPEAKERS)
    expected = {"train/ana/1.wav": "ana", "train/dev/1.wav": "dev", "test/ana/2.wav": "ana"}
    for name in expected:
        write(tmp_path / "nested" / name, "")
    assert list_speakers(tmp_path / "nested") == expected


def test_a_person_may_have_the_name_of_a_split(tmp_path):
    write(tmp_path / "Val/1.wav", "")
    assert list_speakers(tmp_path) == {"Val/1.wav": "Val"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("metadata.csv", "file_name,speaker\ntrain/0.wav,a\ntrain/0.wav,b\n", ":3: 'train/0.wav' has the"),
        ("metadata.csv", "file_name,text,speaker\ntrain/0.wav,a,b,c\n", ":2: has 4 field"),
        ("metadata.csv", 'file_name,speaker\n"train/0.wav,a\n', ":2: the quotes are broken"),
        ("metadata.jsonl", '{"file_name": "train/0.wav"}\n{"file\n', ":2: not JSON"),
        ("metadata.parquet", "PAR1", ": cannot be read"),
    ],
)
def test_bad_metadata_is_refused(root, name, content, message):
    write(root / name, content)
    with pytest.raises(UserError, match=name + message):
        list_archive(root)
