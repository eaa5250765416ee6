"""Members against the same bytes as loose files, and damaged shards."""

import io
import os
import subprocess
import sys
import tarfile
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rkhs_dask.corpus.archive import list_archive
from rkhs_dask.corpus.audio.reader import probe
from rkhs_dask.corpus.records import Source
from rkhs_dask.corpus.segments import SegmentTable
from rkhs_dask.corpus.shards import spool
from rkhs_dask.engine.scheduling import run_in_process
from rkhs_dask.errors import BadRecording
from rkhs_dask.pipeline.scan import Scan
from rkhs_dask.storage.folder import Folder
from rkhs_dask.storage.permissions import PRIVATE, derive_access
from tests.shards.writers import (
    FORMATS,
    create_recordings,
    decode,
    encode_noise,
    list_errors,
    write_parquet,
    write_shard,
    write_tar,
    write_zip,
)


def scan_source(source, work):
    work.mkdir(exist_ok=True)
    (work / "file").touch()
    return Scan(SegmentTable.from_manifests([list_archive(source)])[0], Folder(str(work)), run_in_process)


@pytest.mark.parametrize("suffix", [*FORMATS, "tar.bz2", "tar.xz", "tar.zst"])
def test_a_member_equals_its_loose_file(tmp_path, monkeypatch, restart_process, suffix):
    monkeypatch.setattr(spool, "CHUNK_BYTES", 20_000)
    recordings = [
        (f"r{index}.{kind.lower()}", "s", encode_noise(index, 4000 + index, 2, kind))
        for index, kind in enumerate(["WAV", "FLAC", "MP3", "OGG", "WAV"])
    ]
    (loose := tmp_path / "loose").mkdir()
    for name, _, content in recordings:
        (loose / name).write_bytes(content)
    shard = write_shard(tmp_path / f"a.{suffix}", recordings)
    scan, loose_scan = (scan_source(source, tmp_path / f"work-{source.name}") for source in (shard, loose))
    assert_array_equal(scan.keys, loose_scan.keys)
    assert_array_equal(scan.metadata.seconds, loose_scan.metadata.seconds)

    pairs = list(zip(scan.table.sources, loose_scan.table.sources, strict=True))
    for is_spooled in (True, False):
        for pair in pairs[::-1]:
            for path in [] if is_spooled else spool.join_spool().glob("*.chunk"):
                path.unlink()
            member, file = (source._replace(channel=1, start=0.1, end=0.3) for source in pair)
            assert probe(member) == probe(file)
            assert_array_equal(decode(member), decode(file))


def test_a_replaced_shard_is_indexed_again(tmp_path):
    for count in (2, 3):
        assert len(list_archive(write_shard(tmp_path / "a.tar", create_recordings(count)))) == count
    with pytest.raises(BadRecording, match=r"a\.tar/r9\.wav: the shard has no such recording"):
        probe(Source(f"{tmp_path}/a.tar/r9.wav"))


def test_a_directory_may_be_named_like_a_shard(tmp_path):
    (tmp_path / "a.zip").mkdir()
    (tmp_path / "a.zip/r.wav").write_bytes(encode_noise(0))
    assert list_errors(tmp_path / "a.zip") == {"r.wav": None}


@pytest.mark.parametrize("suffix", FORMATS)
def test_truncation_never_passes_unnoticed(tmp_path, suffix):
    content = write_shard(tmp_path / f"whole.{suffix}", create_recordings()).read_bytes()
    write_shard(tmp_path / f"good.{suffix}", [("good.wav", "s", encode_noise(9))])
    rng = np.random.default_rng(0)
    # In the tar file, 9,728 bytes end exactly after a recording.
    for size in [0, 9728, *rng.integers(1, 45_000, 8)]:
        (tmp_path / f"cut-{size}.{suffix}").write_bytes(content[:size])
        errors = list_errors(tmp_path / f"{{cut-{size},good}}.{suffix}")
        assert "truncated" in errors.pop("(remainder)") and not any(errors.values())
        assert "good.wav" in errors and len(errors) > (size >= 9728 and suffix == "tar")


@pytest.mark.parametrize("suffix", FORMATS)
def test_random_damage_raises_only_recording_errors(tmp_path, suffix):
    content = write_shard(tmp_path / f"whole.{suffix}", create_recordings(3, frame_count=50)).read_bytes()
    write_shard(tmp_path / f"good.{suffix}", [("good.wav", "s", encode_noise(9))])
    rng = np.random.default_rng(1)
    for index in range(30):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[rng.integers(0, min(len(content), 6000), 3)] = rng.integers(0, 256, 3)
        (tmp_path / f"{index}.{suffix}").write_bytes(damaged)
        assert list_errors(tmp_path / f"{{{index},good}}.{suffix}")["good.wav"] is None


def test_a_damaged_tar_header_is_not_taken_for_the_end(tmp_path):
    content = bytearray(write_shard(tmp_path / "a.tar", create_recordings()).read_bytes())
    content[9728 + 5] ^= 1
    (tmp_path / "b.tar").write_bytes(content)
    errors = list_errors(tmp_path / "b.tar")
    assert errors["r0.wav"] is None and "byte 9,728 on has no valid tar header" in errors["(remainder)"]


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("write", [write_tar, write_zip])
def test_duplicate_keys_and_names_outside_the_shard(tmp_path, write):
    files = [("a.wav", encode_noise(0)), ("./a.wav", encode_noise(1)), ("../../b.wav", encode_noise(2))]
    shard = write(tmp_path / f"a.{write.__name__[-3:]}", [*files, ("__MACOSX/._a.wav", b"x"), ("c.wav", b"")])
    errors = list_errors(shard)
    assert "duplicate key" in errors.pop("a~2.wav") and "empty" in errors.pop("c.wav")
    assert errors == {"a.wav": None, "b.wav": None}
    assert f"{shard}/__/__/b.wav" in list_archive(shard) and list(tmp_path.iterdir()) == [shard]


def test_encrypted_and_corrupt_files_of_a_zip(tmp_path):
    shard = write_zip(tmp_path / "stored.zip", [(name, content) for name, _, content in create_recordings(3)])
    content = bytearray(shard.read_bytes())
    content[content.index(b"PK\1\2") + 8] |= 1  # the first file's flag for encryption
    content[12_000] ^= 1
    shard.write_bytes(content)
    errors = list_errors(shard)
    assert "is encrypted" in errors["r0.wav"] and "Bad CRC-32" in errors["r1.wav"] and not errors["r2.wav"]


def test_a_link_in_a_tar_is_not_followed(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        entry = tarfile.TarInfo("a.wav")
        entry.type, entry.linkname = tarfile.SYMTYPE, "b.wav"
        archive.addfile(entry, io.BytesIO())
    assert "is a link" in list_errors(tmp_path / "a.tar")["a.wav"]


def test_parquet_rows_without_bytes_or_names(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "loose.wav").write_bytes(content := encode_noise(0))
    rows = [(None, "loose.wav"), (None, None), (content, None), (content, "x/a.wav"), (content, "y/a.wav")]
    audio = [{"bytes": content, "path": path} for content, path in rows]
    errors = list_errors(write_parquet(tmp_path / "data/a.parquet", {"audio": audio}))
    assert "neither audio bytes nor a path" in errors.pop("row-1")
    assert errors == dict.fromkeys(["loose.wav", "row-2", "a.wav", "a~2.wav"])
    columns = {"thumbnail": [b"x"], "wav": [content], "ID": [7]}
    assert list_errors(write_parquet(tmp_path / "b.parquet", columns)) == {"7": None}


def test_a_member_is_as_private_as_its_shard(tmp_path):
    (shard := write_shard(tmp_path / "a.zip", create_recordings(2))).chmod(0o600)
    assert derive_access([f"{shard}/corpus/s0/r0.wav"], tmp_path) == PRIVATE
    assert scan_source(shard, tmp_path / "work").access == PRIVATE


def test_the_least_recently_used_chunks_are_evicted(spool_directory, monkeypatch):
    for name in "abcd":
        spool.open_chunk(name, lambda file: file.write(bytes(100))).close()
        os.utime(spool_directory / f"{name}.chunk", (ord(name), ord(name)))
    spool.open_chunk("a", None).close()
    monkeypatch.setattr(spool, "shutil", SimpleNamespace(disk_usage=lambda _: SimpleNamespace(free=0)))
    spool.evict_chunks(spool_directory)
    assert sorted(path.stem for path in spool_directory.glob("*.chunk")) == ["a", "d"]


@pytest.mark.extended
def test_a_large_row_group_is_streamed_and_the_spool_is_emptied(tmp_path):
    content = encode_noise(0, 250_000)
    options = {"compression": "none", "use_dictionary": False, "write_batch_size": 8}
    shard = write_parquet(tmp_path / "a.parquet", {"audio": [content] * 600}, **options)
    program = (
        "import sys, pathlib, pyarrow; from rkhs_dask.corpus.archive import list_archive;"
        "print(len(list_archive(pathlib.Path(sys.argv[1]))), pyarrow.default_memory_pool().max_memory())"
    )
    (tmp_path / "tmp").mkdir()
    environment = os.environ | {"TMPDIR": str(tmp_path / "tmp")}
    count, peak_bytes = map(
        int, subprocess.check_output([sys.executable, "-c", program, shard], env=environment).split()
    )
    assert count == 600 and peak_bytes < shard.stat().st_size / 5
    assert [list(directory.iterdir()) for directory in (tmp_path / "tmp").iterdir()] == [[]]


def test_the_marker_of_a_killed_worker_does_not_keep_the_spool(spool_directory):
    spool.open_chunk("a", lambda file: file.write(b"x")).close()
    (other_marker := spool_directory / f"{os.getppid()}.process").touch()
    spool._leave_spool(spool_directory / f"{os.getpid()}.process")
    assert (spool_directory / "a.chunk").exists()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as worker:
        other_marker.rename(spool_directory / f"{worker.pid}.process")
        spool._leave_spool(spool.join_spool() / f"{os.getpid()}.process")
    assert not list(spool_directory.iterdir())
