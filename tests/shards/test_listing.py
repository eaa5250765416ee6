"""Which shards a source names, and where their speakers come from."""

import json
from pathlib import Path

import pytest

from rkhs_dask.corpus.archive import list_archive
from rkhs_dask.corpus.shards.discovery import find_shards
from rkhs_dask.corpus.shards.listing import list_shard_entries
from rkhs_dask.errors import UserError
from tests.shards.writers import (
    FORMATS,
    create_recordings,
    encode_noise,
    list_labels,
    write_parquet,
    write_shard,
    write_tar,
    write_zip,
)

AUDIO = encode_noise(0, 100)


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_way_to_name_shards(tmp_path, monkeypatch, suffix):
    monkeypatch.chdir(tmp_path)
    (directory := Path("data")).mkdir()
    recordings = create_recordings(frame_count=100)
    shards = [write_shard(directory / f"0{index}.{suffix}", recordings[index::2]) for index in range(2)]
    Path("data/shard.list").write_bytes(
        f'\ufeff# shards\r\n"{shards[0].name}"\r\n\r\n{shards[1]} \r\n'.encode()
    )
    expected = {name: speaker for name, speaker, _ in recordings}
    for source in ("data", f"data/*.{suffix}", f"data/{{00..01}}.{suffix}", "data/shard.list"):
        assert list_labels(Path(source)) == expected
        assert find_shards(source) == list(map(str, shards))
    assert list_labels(list(map(str, [*shards, shards[0].absolute()]))) == expected
    assert len(list_labels(shards[0])) == 3
    with pytest.raises(UserError, match=rf"data/02\.{suffix}: no such file; 2 shards are missing"):
        list_archive(Path(f"data/{{00..03}}.{suffix}"))
    with pytest.raises(UserError, match="matches no Parquet, tar or zip file"):
        list_archive(Path(f"other/*.{suffix}"))
    Path("data/shard.list").write_text(f"{shards[0]}\ngone.tar\n")
    with pytest.raises(UserError, match=r"shard\.list:2: no file 'gone\.tar'"):
        list_archive(Path("data/shard.list"))


def test_sidecars(tmp_path, caplog):
    files = [
        *(("a.wav", AUDIO), ("a.json", json.dumps({"Speaker ID": 7, "sex": "Female", "words": []}).encode())),
        *(("b.1.spk", b"bob\n"), ("b.1.wav", AUDIO), ("b.2.spk", b"bea"), ("b.2.wav", AUDIO)),
        *(("c.clean.wav", AUDIO), ("c.noisy.wav", AUDIO), ("c.cls", b"3"), ("c.txt", b"some words")),
        *(("d.wav", AUDIO), ("d.speaker.txt", b"dee"), ("e.wav", AUDIO), ("e.json", b"{"), ("f.pcm", b"\0")),
    ]
    shard = write_tar(tmp_path / "a.tar", files)
    assert list(list_labels(shard).values()) == ["7", "bob", "bea", "3", "3", "dee", None]
    assert list_archive(shard)[f"{shard}/a.wav"].gender == "f"
    assert "left out 2 file(s)" in caplog.text and "e.json: is not valid JSON" in caplog.text
    assert "1 recording(s), first" in caplog.text


def test_class_labels_and_a_named_column(tmp_path):
    columns = {"audio": [AUDIO] * 3, "label": [1, 0, -1], "gender": [0, 1, 1], "reader": [4.0, None, 5.0]}
    features = {"label": ["ann", "bob"], "gender": ["male", "female"]}
    features = {name: {"names": names, "_type": "ClassLabel"} for name, names in features.items()}
    shard = write_parquet(tmp_path / "a.parquet", columns, features)
    labels = [(entry.speaker, entry.gender) for entry in list_archive(shard).iter_entries()]
    assert labels == [("bob", "m"), ("ann", "f"), (None, "f")]
    assert [e.speaker for e in list_shard_entries([str(shard)], columns=["speaker=reader"])] == [
        "4",
        None,
        "5",
    ]
    for columns, cause in ((["speaker=who"], "no column or sidecar 'who'"), (["path"], "takes ROLE=FIELD")):
        with pytest.raises(UserError, match=cause):
            list(list_shard_entries([str(shard)], columns=columns))


def test_a_zip_is_labelled_like_its_directory(tmp_path):
    files = [("set/train/a.wav", AUDIO), ("set/test/b.wav", AUDIO)]
    table = b"file_name;speaker\r\ntrain/a.wav;ann\r\ntest/b.wav;bob\r\n"
    assert list_labels(write_zip(tmp_path / "a.zip", files)) == {"a.wav": None, "b.wav": None}
    shard = write_zip(tmp_path / "b.zip", [*files, ("set/metadata.csv", table)])
    assert list_labels(shard) == {"a.wav": "ann", "b.wav": "bob"}
    shard = write_zip(tmp_path / "c.zip", [*files, ("set/metadata.csv", table + b"a;b;c\n")])
    with pytest.raises(UserError, match=r"c\.zip/set/metadata\.csv:4: has 3 field"):
        list_archive(shard)


def test_vectors_and_loose_audio_take_precedence(tmp_path, caplog):
    vectors = write_parquet(tmp_path / "v.parquet", {"id": ["a"], "vector": [[1.0, 2.0]], "audio": [AUDIO]})
    assert list_archive(vectors)["a"].source.kind == "row"
    write_shard(tmp_path / "a.tar", create_recordings(1))
    (tmp_path / "loose.wav").write_bytes(AUDIO)
    assert list(list_labels(tmp_path)) == ["loose.wav"] and "a.tar; name them as the source" in caplog.text
    with pytest.raises(UserError, match=r"b\.tar: holds no audio files"):
        list_archive(write_tar(tmp_path / "b.tar", [("a.txt", b"")]))


def test_a_work_directory_among_shards_is_no_loose_audio(tmp_path):
    shard = write_shard(tmp_path / "a.tar", create_recordings(1))
    for name in ("work/stages/store.json", "work/group/clips/a.flac"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    assert find_shards(tmp_path) == [str(shard)]
