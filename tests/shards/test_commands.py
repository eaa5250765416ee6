"""Every command on shards, locally and on a mock S3."""

import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from rkhs_dask import Archive, Experiment, UserError
from rkhs_dask.cli.main import app
from rkhs_dask.corpus.archive import list_archive
from rkhs_dask.corpus.shards import locations, spool
from tests.networks.tiny import write_network
from tests.shards.writers import FORMATS, write_shard

OPTIONS = ["--network", "net.onnx", "--segmentation", "none"]


@pytest.fixture
def recordings(voices, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_network(tmp_path / "net.onnx")
    return [
        (path.name, path.name.split("-")[0], path.read_bytes()) for path in sorted(voices.glob("audio/dev*"))
    ]


@pytest.fixture
def count_requests(caplog):
    """Return a function that counts the mock server's requests since its last call, by method and key."""
    caplog.set_level("INFO", "werkzeug")

    def count():
        requests = re.findall(r"(GET|HEAD) /calls/?([^ ?]*)", caplog.text)
        caplog.clear()
        return Counter(requests)

    return count


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def open_archive(source, work="work"):
    return Archive(source, network="net.onnx", segmentation="none", work=work, quiet=True)


def test_commands_take_shards_that_the_shell_expanded(recordings):
    shards = [
        write_shard(Path(name), recordings[index::3])
        for index, name in enumerate(["a.parquet", "b.tar", "c.parquet"])
    ]
    run_command("embed", *shards, "v.npy", *OPTIONS)
    names = Path("v.ids").read_text().split()
    assert np.load("v.npy").shape[0] == len(recordings) and names[0] == f"a.parquet/{recordings[0][0]}"
    with pytest.raises(UserError, match=r"c\.parquet holds audio"):
        run_command("embed", *shards, *OPTIONS)

    for query in (names[0], Path(names[0]).absolute()):
        matches = json.loads(run_command("search", *shards, query, "--json", *OPTIONS))
        assert sorted(match["recording"] for match in matches) == sorted(names[1:])
    assert list(Path("work/search").rglob("*.flac"))
    assert len(json.loads(run_command("group", *shards, "--json", *OPTIONS))) == len(names)
    assert np.array_equal(np.sort(open_archive("work/group").vectors, 0), np.sort(np.load("v.npy"), 0))
    assert not any("leak" in kind for kind in json.loads(run_command("audit", *shards, "--json", *OPTIONS)))
    assert any("leak" in kind for kind in json.loads(run_command("audit", *shards[:2], "--json", *OPTIONS)))

    assert "Enrolled 6 speaker(s)" in run_command("enroll", "m.model", "--folder", *shards, *OPTIONS)
    answers = json.loads(run_command("identify", "m.model", "b.tar", "--json", "--segmentation", "none"))
    assert [answer["recording"] for answer in answers] == names[6:12]


def test_loose_files_share_the_cache(recordings):
    shard = open_archive(write_shard(Path("a.zip"), recordings))
    vectors, entries = shard.vectors, set(Path("work").glob("stages/*/*.json"))
    Path("loose").mkdir()
    for name, _, content in recordings:
        Path("loose", name).write_bytes(content)
    assert np.array_equal(open_archive("loose").vectors, vectors)
    assert set(Path("work").glob("stages/*/*.json")) == entries


@pytest.mark.parametrize(
    "suffix", [*FORMATS[:2], *(pytest.param(suffix, marks=pytest.mark.extended) for suffix in FORMATS[2:])]
)
def test_each_byte_on_s3_is_fetched_once(
    recordings, put, count_requests, restart_process, monkeypatch, suffix
):
    monkeypatch.setattr(spool, "CHUNK_BYTES", 150_000)
    monkeypatch.setattr(locations, "REMOTE_STATUS_SECONDS", 3600)
    shards = [write_shard(Path(f"{index}.{suffix}"), recordings[index::2]) for index in range(2)]
    for shard in shards:
        put(f"{suffix}/{shard}", shard.read_bytes())
    chunk_counts = {("GET", f"{suffix}/{s}"): -(-s.stat().st_size // spool.CHUNK_BYTES) for s in shards}
    assert min(chunk_counts.values()) > 1

    def embed_remote(source, work):
        restart_process()
        count_requests()
        archive = open_archive(source, work)
        archive.write_groups(archive.group())
        assert len(archive.recordings) == len(recordings)
        assert all(name.startswith(f"s3://calls/{suffix}/") for name in archive.recordings)
        requests = count_requests()
        assert all(0 < requests.pop(key) <= count for key, count in chunk_counts.items())
        assert requests.total() <= 16  # listings and fingerprints
        return archive.vectors

    vectors = embed_remote(f"s3://calls/{suffix}", "work")
    assert np.array_equal(embed_remote(f"s3://calls/{suffix}/*.{suffix}", "other-work"), vectors)
    assert np.array_equal(open_archive(shards, "local-work").vectors, vectors)
    restart_process()
    count_requests()
    assert np.array_equal(open_archive(f"s3://calls/{suffix}/{{0..1}}.{suffix}").vectors, vectors)
    assert count_requests().keys().isdisjoint(chunk_counts)


@pytest.mark.extended
def test_prepare_and_run_on_s3(recordings, put, client):
    url = put("prepare/a.parquet", write_shard(Path("a.parquet"), recordings).read_bytes())
    run_command("prepare", "folders", url, "prepared", "--network", "none")
    assert f" {url}/" in Path("prepared/dev_test/wav.scp").read_text()
    changes = {
        "systems.default.preset": "neural",
        "systems.default.network": str(Path("net.onnx").absolute()),
    }
    Experiment.from_toml("prepared/config.toml", changes).run(client, quiet=True)
    scores = Path("prepared/work/results/default/dev.scores").read_text().splitlines()
    assert len(scores) == len(Path("prepared/dev_trials").read_text().splitlines()) > 0


@pytest.mark.extended
def test_shards_as_the_lists_of_a_config(project, client):
    project.configure_preset("neural")
    project.run(client)
    expected, changes = project.scores("s"), {}
    for key, part, suffix in (("background", "background", "parquet"), ("dev.enroll", "dev_enroll", "tar")):
        speakers = dict(project.table(f"{part}/utt2spk"))
        rows = [
            (f"{name}.wav", speakers[name], path.read_bytes()) for name, path in project.audio(part).items()
        ]
        changes[f"data.{key}"] = write_shard(project.folder / f"{part}.{suffix}", rows).name
    rows = [(f"{name}.wav", "", path.read_bytes()) for name, path in project.audio("dev_test").items()]
    changes["data.dev.test"] = write_shard(project.folder / "test.tar.gz", rows).name
    project.run(client, changes)
    assert project.scores("s") == pytest.approx(expected, abs=1e-4)


@pytest.mark.extended
def test_diarization_equals_that_of_the_loose_file(shared, tmp_path):
    meeting = shared / "failing/datasets/rttm/meeting0.wav"
    shard = write_shard(tmp_path / "a.parquet", [(meeting.name, "", meeting.read_bytes())])
    options = {"network": shared / "network/campplus.onnx", "quiet": True}
    archive = Archive(shard, work=tmp_path / "work", **options)
    turns = archive.diarize(output=tmp_path / "turns")
    assert list(turns.values()) == list(
        Archive(meeting, work=tmp_path / "other", **options).diarize().values()
    )
    turn_sources = [entry.source for entry in list_archive(tmp_path / "turns/meeting0.rttm").iter_entries()]
    assert [source.location for source in turn_sources] == [name for name in turns for _ in turns[name]]
    assert ".flac" in Path(archive.write_diarization(turns)).read_text()
