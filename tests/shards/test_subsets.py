"""Subsets of shards, read back with the product and with pyarrow, tarfile and zipfile."""

import json
import tarfile
import zipfile

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rkhs_dask.corpus.archive import list_archive
from rkhs_dask.corpus.subsets import list_subset_paths, write_subsets
from rkhs_dask.errors import UserError
from tests.shards.writers import (
    FORMATS,
    create_recordings,
    decode,
    encode_noise,
    list_labels,
    write_parquet,
    write_shard,
    write_tar,
    write_zip,
)

AUDIO = encode_noise(0, 100)


def write_splits(source, output, targets):
    """`targets` has None, or a split and a new speaker, for each recording of `source`."""
    manifest = list_archive(source)
    rows = [(name, *target) for name, target in zip(manifest, targets, strict=True) if target]
    assignments = pl.DataFrame(rows, dict.fromkeys(["name", "split", "speaker"], pl.String), orient="row")
    return write_subsets(source, manifest, assignments, output)


def read_tar(path):
    with tarfile.open(path) as archive:
        return [(entry.name, archive.extractfile(entry).read()) for entry in archive]


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("seed", range(2))
def test_random_assignments_are_read_back(tmp_path, suffix, seed):
    (source := tmp_path / "source").mkdir()
    recordings, rng = create_recordings(12, frame_count=100), np.random.default_rng(seed)
    for number in range(2):  # names repeat across shards and speakers
        rows = [
            (f"r{index % 2}.wav" if "zip" in suffix else f"r{index}.wav", *row[1:])
            for index, row in enumerate(recordings[number::2])
        ]
        write_shard(source / f"{number}.{suffix}", rows)
    before = [path.read_bytes() for path in sorted(source.iterdir())]
    speakers = [None, None, "s0", "s2", "a/b"]
    targets = [
        (split, speakers[rng.integers(5)]) if (split := "ab "[rng.integers(3)].strip()) else None
        for _ in recordings
    ]
    entries = list(list_archive(source).iter_entries())
    paths = write_splits(source, tmp_path / "out", targets)
    assert paths == list_subset_paths(source, tmp_path / "out", [path.stem for path in paths])
    assert sorted(paths) == sorted((tmp_path / "out").iterdir())
    for path in paths:
        expected = [
            (target[1] or entry.speaker, decode(entry.source).tolist())
            for entry, target in zip(entries, targets, strict=True)
            if target and target[0] == path.stem
        ]
        assert [(e.speaker, decode(e.source).tolist()) for e in list_archive(path).iter_entries()] == expected
    assert [path.read_bytes() for path in sorted(source.iterdir())] == before


def test_parquet_keeps_columns_types_and_class_labels(tmp_path):
    (tmp_path / "loose.wav").write_bytes(AUDIO)
    (source := tmp_path / "data").mkdir()
    for number, names in enumerate([["ann", "bob"], ["bob", "cy"]]):
        columns = {
            "audio": [{"bytes": AUDIO, "path": "a.wav"}, {"bytes": None, "path": "loose.wav"}],
            "label": pa.array([0, 1], pa.int16()),
            "sex": ["F", "M"] if number == 0 else ["M", "F"],
            "words": [[{"word": "é", "start": 0.5}], []],
        }
        features = {"audio": {"_type": "Audio"}, "label": {"names": names, "_type": "ClassLabel"}}
        write_parquet(source / f"{number}.parquet", columns, features)
    (path,) = write_splits(source, tmp_path / "out", [("a", None), ("a", "ann"), ("a", None), ("a", "dee")])
    table, original = pq.read_table(path), pq.read_table(source / "0.parquet")
    assert table.schema == original.schema and table["words"].to_pylist() == original["words"].to_pylist() * 2
    features["label"]["names"] = ["ann", "bob", "cy", "dee"]
    assert json.loads(table.schema.metadata[b"huggingface"]) == {"info": {"features": features}}
    assert table["label"].to_pylist() == [0, 0, 1, 3] and table["sex"].to_pylist() == ["F", "F", "M", "F"]
    assert table["audio"][1].as_py() == {"bytes": None, "path": str(tmp_path / "loose.wav")}


def test_parquet_with_integer_speakers_or_none(tmp_path):
    source = write_parquet(
        tmp_path / "a.parquet", {"audio": [AUDIO] * 2, "speaker_id": pa.array([4, 5], "int8")}
    )
    (path,) = write_splits(source, tmp_path / "out", [("a", "5"), ("a", None)])
    assert pq.read_table(path)["speaker_id"].chunk(0) == pa.array([5, 5], "int8")
    for label in ("ann", "300", "05"):
        with pytest.raises(UserError, match=f"has the type int8, so it cannot hold '{label}'"):
            write_splits(source, tmp_path / "bad", [("a", label), None])
        assert not list((tmp_path / "bad").iterdir())
    source = write_parquet(tmp_path / "b.parquet", {"audio": [AUDIO] * 2})
    (path,) = write_splits(source, tmp_path / "out", [("b", "ann"), ("b", None)])
    assert pq.read_table(path)["speaker"].to_pylist() == ["ann", None]


def test_tar_keeps_sidecars(tmp_path, caplog):
    files = [
        *(
            ("a.txt", b"words"),
            ("a.cls", b"1\n"),
            ("a.json", b'{"speaker": 1, "x": [1.5]}'),
            ("a.wav", AUDIO),
        ),
        *(("b.wav", AUDIO), ("b.json", b'{ "speaker":2}'), ("b.npy", b"\0\1"), ("c.wav", AUDIO)),
        *(("d.wav", AUDIO), ("d.cls", b"3"), ("orphan.json", b"{}")),
    ]
    (path,) = write_splits(
        write_tar(tmp_path / "a.tar.gz", files), tmp_path, [("x", "2"), ("x", None), ("x", "7"), None]
    )
    files[1:3] = ("a.cls", b"2\n"), ("a.json", b'{"speaker": 2, "x": [1.5]}')
    assert path.name == "x.tar" and read_tar(path) == [*files[:8], ("c.spk", b"7")]
    assert "first orphan.json, are in no split" in caplog.text


def test_zip_keeps_its_metadata_file(tmp_path):
    table = 'file_name,speaker,text\r\na.wav,ann,"one,\ntwo"\r\nb.wav,bob,x\r\nc.wav,bob,y\r\n'
    files = [
        *((f"set/{name}.wav", AUDIO) for name in "abc"),
        ("set/metadata.csv", table),
        ("LICENSE", "text"),
    ]
    first, second = write_splits(
        write_zip(tmp_path / "a.zip", files), tmp_path, [("x", "bob"), None, ("y", None)]
    )
    with zipfile.ZipFile(first) as archive:
        assert archive.namelist() == ["set/a.wav", "LICENSE", "set/metadata.csv"]
        assert archive.read("set/metadata.csv") == b'file_name,speaker,text\na.wav,bob,"one,\ntwo"\n'
    assert list_labels(second) == {"c.wav": "bob"}


def test_the_source_is_never_replaced_and_formats_do_not_mix(tmp_path):
    shards = [write_shard(tmp_path / name, create_recordings(1)) for name in ("a.tar", "b.zip")]
    with pytest.raises(UserError, match="is a shard of the source"):
        write_splits(tmp_path / "*.tar", tmp_path, [("a", None)])
    with pytest.raises(UserError, match="have different formats"):
        write_splits(list(map(str, shards)), tmp_path / "out", [("a", None)] * 2)


def test_the_readable_part_of_a_truncated_tar(tmp_path):
    content = write_shard(tmp_path / "a.tar", create_recordings(2)).read_bytes()
    (tmp_path / "cut.tar").write_bytes(content[:15_000])
    (path,) = write_splits(tmp_path / "cut.tar", tmp_path / "out", [("a", None), None])
    assert read_tar(path) == read_tar(tmp_path / "a.tar")[:2]
