"""What each format keeps, checked with readers other than ours."""

import csv
import gzip
import json
import zipfile

import kaldiio
import numpy as np
import polars as pl
import pytest

from rkhs_dask.corpus.archive import list_archive
from rkhs_dask.corpus.utterance_texts import read_utterance_texts
from rkhs_dask.errors import UserError
from rkhs_dask.report.archive.context import ReportContext
from rkhs_dask.report.archive.group_page import write_group_page
from rkhs_dask.storage.folder import Folder
from tests.subsets.sources import TRANSCRIPT, VECTORS, write_assigned, write_file, write_source


def write_first(source, count, new_speaker=None, **options):
    """Write the first `count` recordings as the split `train`, and give the first `new_speaker`."""
    names = list(list_archive(source, columns=options.get("columns")))[:count]
    rows = [(name, "train", None if index else new_speaker) for index, name in enumerate(names)]
    return write_assigned(source, source.parent / "out", rows, **options)[0]


def read_lines(path):
    return (
        (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
        .decode()
        .splitlines()
    )


def test_a_csv_keeps_its_header_and_cells_and_a_moved_row_takes_its_speakers_gender(tmp_path):
    output = write_first(write_source(tmp_path, "list.csv"), 2, "202")
    assert list(csv.reader(read_lines(output))) == [
        ["file", "spk", "sex", "text"],
        [f"{tmp_path}/clips/101-0.wav", "202", "m", TRANSCRIPT],
        [f"{tmp_path}/clips/101-1.wav", "101", "f", TRANSCRIPT],
    ]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("validated.tsv", ["client_id\tpath\tsentence\tup_votes", '101\tPATH\t"Yes"\t2']),
        ("list.csv.gz", ["text;speaker;path", '"a', "", 'b";101;PATH']),
    ],
)
def test_other_cells_are_copied_as_typed(tmp_path, name, expected):
    output = write_first(write_source(tmp_path, name), 1)
    assert read_lines(output) == [line.replace("PATH", f"{tmp_path}/clips/101-0.wav") for line in expected]


def test_named_columns_are_used_and_the_header_stays(tmp_path):
    write_source(tmp_path, "paths")
    source = write_file(tmp_path / "own.csv", "who,clip\nana,101-0.wav\nbob,101-1.wav\n")
    output = write_first(source, 1, "eve", columns=["speaker", "path"])
    assert read_lines(output) == ["who,clip", f"eve,{tmp_path}/clips/101-0.wav"]


def test_repeated_rows_follow_their_recording(tmp_path, caplog):
    write_source(tmp_path, "paths")
    rows = "101-0.wav,ana,one\n101-1.wav,ana,two\naudio/101-0.wav,ana,three\n101-1.wav,ana,four\n"
    output = write_first(write_file(tmp_path / "x.csv", f"path,speaker,text\n{rows}"), 1, "bob")
    assert [row[1:] for row in csv.reader(read_lines(output))][1:] == [["bob", "one"], ["bob", "three"]]
    assert "x.csv:4: 1 row(s) repeat the audio" in caplog.text


def test_json_keeps_nested_values_and_the_type_of_its_speakers(tmp_path):
    source = write_source(tmp_path, "array.json")
    expected = [{"path": f"{tmp_path}/clips/101-0.wav", "speaker": 202, "a": {"b": None}}]
    assert json.loads(write_first(source, 1, "202").read_text()) == expected
    with pytest.raises(UserError, match="numbers such as 303, so none can be named 'bob'"):
        write_first(source, 1, "bob")
    assert not list((tmp_path / "out").iterdir())


def test_a_cut_keeps_only_the_supervisions_of_its_split(tmp_path):
    source = write_source(tmp_path, "cuts.jsonl.gz")
    expected = json.loads(read_lines(source)[0])
    expected["recording"]["sources"][0]["source"] = f"{tmp_path}/clips/101-0.wav"
    expected["supervisions"] = [expected["supervisions"][0] | {"speaker": "202", "gender": "m"}]
    assert list(map(json.loads, read_lines(write_first(source, 1, "202")))) == [expected]


def test_metadata_keeps_its_columns_and_reports_rows_without_audio(tmp_path, caplog):
    source = write_source(tmp_path, "audiofolder-csv")
    (source / "303" / "303-3.wav").unlink()
    table = pl.read_csv(write_first(source, 1, "202"))
    assert table.to_dicts() == [
        {"file_name": f"{source}/101/101-0.wav", "speaker_id": 202, "gender": "m", "text": "two\nlines"}
    ]
    assert "metadata.csv:24: 1 row(s) that name no recording are in no split" in caplog.text


def test_kaldi_lists_are_filtered_by_what_their_ids_name(tmp_path, caplog):
    source = write_source(tmp_path, "kaldi")
    extra_files = {"frame_shift": "0.01\n", "category": "202-0-a y\n101-0-b x\n", "stm": "101-0 A\n101-0 B\n"}
    for name, text in extra_files.items():
        write_file(source / name, text)
    output = write_first(source, 2, "new name")
    assert {path.name: read_lines(path) for path in output.iterdir()} == {
        "wav.scp": [f"101-0 sox {tmp_path}/clips/101-0.wav -t wav - remix 1 |"],
        "segments": ["101-0-a 101-0 0 1.50", "101-0-b 101-0 1.5 -1"],
        "utt2spk": [r"101-0-a new\x20name", "101-0-b 101"],
        "spk2utt": ["101 101-0-b", r"new\x20name 101-0-a"],
        "spk2gender": ["101 f", r"new\x20name f"],
        "text": [f"101-0-a {TRANSCRIPT}", "101-0-b"],
        "reco2dur": ["101-0 3.0"],
        "category": ["101-0-b x"],
        "frame_shift": ["0.01"],
    }
    assert "recording or speaker: stm" in caplog.text and "`rename_utterances=True`" in caplog.text


def test_renamed_utterances_sort_by_speaker_and_keep_their_matrices(tmp_path):
    output = write_first(write_source(tmp_path, "kaldi-features"), 9, "202", rename_utterances=True)
    pairs = [line.split() for line in read_lines(output / "utt2spk")]
    assert pairs == sorted(pairs) == sorted(pairs, key=lambda pair: pair[::-1])
    renamed = [line for line in read_lines(output / "utt2source_id") if len(set(line.split())) == 2]
    assert renamed == ["202-101-0 101-0"]
    np.testing.assert_array_equal(kaldiio.load_scp(str(output / "feats.scp"))["202-101-0"], VECTORS[0])


def test_vectors_keep_their_type_and_other_columns(tmp_path):
    write_source(tmp_path, "x.npy")
    np.testing.assert_array_equal(np.load(write_first(tmp_path / "x.npy", 3)), VECTORS[:3], strict=True)
    ark = dict(kaldiio.load_ark(str(write_first(tmp_path / "x.ark", 3))))
    np.testing.assert_array_equal(np.array(list(ark.values())), VECTORS[:3], strict=True)
    expected = pl.read_parquet(tmp_path / "x.parquet").head(2).with_columns(speaker=pl.Series([202, 101]))
    actual = pl.read_parquet(write_first(tmp_path / "x.parquet", 2, "202"))
    assert actual.equals(expected) and actual.schema == expected.schema


def test_rttm_keeps_the_records_that_describe_its_turns(tmp_path, caplog):
    write_source(tmp_path, "paths")
    lines = [
        "SPKR-INFO 101-0 1 <NA> <NA> <NA> adult_female ana <NA> <NA>",
        "SPEAKER 101-0 1 0.00 1.0 <NA> <NA> ana 0.9 <NA>",
        "LEXEME 101-0 1 0.5 0.2 yes lex ana <NA> <NA>",
        "SPKR-INFO 101-0 1 <NA> <NA> <NA> adult_male bob <NA> <NA>",
        "SPEAKER 101-0 1 1 0 <NA> <NA> bob <NA> <NA>",
        "SPEAKER 101-0 1 2 1 <NA> <NA> ana <NA> <NA>",
        "LEXEME 101-0 1 2.5 0.2 no lex ana <NA> <NA>",
    ]
    assert read_lines(write_first(write_file(tmp_path / "x.rttm", "\n".join(lines)), 1)) == lines[:3]
    assert "x.rttm:5: 1 turn(s) with a duration of 0 are in no split" in caplog.text


def test_whisperx_keeps_only_the_words_of_its_segments(tmp_path):
    document = json.loads(write_first(write_source(tmp_path, "101-2.json"), 2, "ana").read_text())
    assert [(word["word"], word["speaker"]) for word in document["word_segments"]] == [
        ("w0", "ana"),
        ("w1", "SPEAKER_01"),
    ]
    assert document["language"] == "en"


def test_transcripts_are_read_from_the_sidecars_of_a_shard(tmp_path):
    write_source(tmp_path, "paths")
    with zipfile.ZipFile(source := tmp_path / "x.zip", "w") as shard:
        shard.write(tmp_path / "clips" / "101-0.wav", "a.wav")
        shard.writestr("a.txt", TRANSCRIPT)
    manifest = list_archive(source)
    assert read_utterance_texts(source, manifest) == {next(iter(manifest)): TRANSCRIPT}


def test_the_source_is_never_an_output(tmp_path):
    source = write_source(tmp_path, "list.csv")
    with pytest.raises(UserError, match="is the source"):
        write_assigned(source, tmp_path, [("clips/101-0.wav", "list", None)])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("kaldi", TRANSCRIPT),
        ("list.csv", TRANSCRIPT),
        ("list.csv.gz", "a b"),
        ("cuts.jsonl.gz", TRANSCRIPT),
        ("audiofolder-csv", "two lines"),
        ("101-2.json", "w0"),
    ],
)
def test_the_data_directory_of_group_has_the_transcripts(tmp_path, name, expected):
    manifest = list_archive(source := write_source(tmp_path, name))
    context, first_name = ReportContext(Folder(str(tmp_path)), manifest, 1, {}), next(iter(manifest))
    write_group_page(context, {first_name: 1}, read_utterance_texts(source, manifest))
    assert read_lines(tmp_path / "group" / "text") == [f"{first_name} {expected}"]
    assert read_lines(tmp_path / "group" / "utt2spk") == [f"{first_name} group-1"]
