"""A recording is decoded once, whatever else is in the corpus and whichever command asks."""

import os
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import soundfile

from rkhs_dask import Archive, embed
from rkhs_dask.corpus.archive import list_archive
from rkhs_dask.corpus.segments import SegmentTable
from rkhs_dask.corpus.tables import SOURCE_SCHEMA
from rkhs_dask.engine.tasks import Graph
from rkhs_dask.errors import BadRecording
from rkhs_dask.extractors.mfcc import Mfcc
from rkhs_dask.inference import extraction
from rkhs_dask.inference.network_recognizer import load_network_recognizer
from rkhs_dask.pipeline.decoding import store_frames
from rkhs_dask.pipeline.embed import TAPS, embed_segments
from rkhs_dask.pipeline.job import Job
from rkhs_dask.pipeline.rows import RowTable
from rkhs_dask.pipeline.scan import Scan
from rkhs_dask.pipeline.sharding import Shards
from rkhs_dask.pipeline.stages.frames import Frames, add_frame_tasks
from rkhs_dask.storage.folder import Folder
from tests.networks.tiny import write_network
from tests.project import assert_same


@pytest.fixture
def decoded(monkeypatch):
    """The file name of each source that is decoded in this process."""
    names, stream = [], extraction.stream
    monkeypatch.setattr(
        extraction,
        "stream",
        lambda source, rate: names.append(source.location.rpartition("/")[2]) or stream(source, rate),
    )
    return names


@pytest.fixture
def options(tmp_path):
    write_network(tmp_path / "net.onnx")
    return {"network": tmp_path / "net.onnx", "work": tmp_path / "work", "quiet": True}


def test_a_growing_archive_decodes_only_its_new_recordings(voices, tmp_path, options, decoded):
    paths, directory = sorted(voices.glob("audio/*")), tmp_path / "audio"
    directory.mkdir()
    for path in paths[6:]:
        shutil.copy(path, directory)
    assert len(Archive(directory, **options).recordings) == len(decoded) == len(paths) - 6
    decoded.clear()
    pack_count = len(list(tmp_path.glob("work/stages/*/*.json")))
    for path in paths[:6]:
        shutil.copy(path, directory)
    archive = Archive(directory.rename(tmp_path / "moved"), **options)
    vectors = archive.vectors
    assert sorted(decoded) == [path.name for path in paths[:6]]
    assert len(list(tmp_path.glob("work/stages/*/*.json"))) == pack_count + 2 + len(TAPS)  # frames, vectors
    assert np.array_equal(vectors, embed(archive.recordings, options["network"]))


def test_enroll_identify_and_audit_decode_nothing_after_embed(people, tmp_path, options, decoded):
    Archive(people, **options).save(tmp_path / "vectors.npy")
    assert len(decoded) == len(list(people.glob("*/*")))
    decoded.clear()
    Archive(people, **options).enroll(tmp_path / "people.model")
    Archive(people, **options).audit()
    assert Archive(people, **options | {"network": None, "model": tmp_path / "people.model"}).identify()
    assert not decoded


def test_an_audit_of_two_sources_is_one_job_that_decodes_each_recording_once(
    voices, tmp_path, options, decoded, monkeypatch
):
    jobs, enter = [], Job.__enter__
    monkeypatch.setattr(Job, "__enter__", lambda job: jobs.append(job) or enter(job))
    first, second = (Archive(voices / name, **options) for name in ("dev_test", "eval_test"))
    first.audit(second)
    assert (len(jobs), len(decoded)) == (1, len(first.recordings + second.recordings))


def test_a_cached_error_names_the_current_path(tmp_path, voices, options):
    (directory := tmp_path / "audio").mkdir()
    shutil.copy(next(voices.glob("audio/*")), directory)
    soundfile.write(directory / "first.wav", np.zeros(16_000), 8000)
    assert "first.wav: no speech" in Archive(directory, **options).skipped[str(directory / "first.wav")]
    (directory / "first.wav").rename(directory / "second.wav")
    assert "second.wav: no speech" in Archive(directory, **options).skipped[str(directory / "second.wav")]


@pytest.mark.parametrize("preset", ["rkhs", "default"])
def test_a_run_decodes_only_new_recordings_and_scores_as_without_a_cache(project, client, decoded, preset):
    project.configure_preset(preset)
    project.write("dev_trials", [row[:2] for row in project.table("dev_trials")])  # so that dev has no copies
    changes = {"systems.s.degraded": 0, "systems.s.augment": 0}
    tables = {name: project.table(f"background/{name}") for name in ("wav.scp", "utt2spk")}
    (project.folder / "background/spk2utt").unlink(missing_ok=True)
    for rows in (slice(None, None, 2), slice(None)):
        decoded.clear()
        for name, table in tables.items():
            project.write(f"background/{name}", table[rows])
        project.run(client, changes)
    assert sorted(decoded) == sorted(path.rpartition("/")[2] for _, path in tables["wav.scp"][1::2])
    scores = project.scores("s")
    shutil.rmtree(project.work)
    project.run(client, changes)
    assert_same(project.scores("s"), scores, tolerance=0)


def test_segments_that_a_stage_emits_are_embedded_in_the_same_job(voices, tmp_path, options):
    archive, recognizer = (
        Archive(voices / "dev_enroll", **options),
        load_network_recognizer(options["network"]),
    )
    manifest = list_archive(voices / "dev_enroll")
    with Job(archive._source.config, None, quiet=True) as job:
        table, (segment_ids,) = SegmentTable.from_manifests([manifest])
        rows = RowTable(Scan(table, job.work, job.run_calls), segment_ids)
        frames = Frames(
            graph := Graph(job.store), rows, Shards.create_single(512), Mfcc(), rows.seconds > 0, None
        )
        store_frames(job, graph, [frames], add_frame_tasks(graph, [frames]), is_small=True)
        spans = list(frames.table.select(np.arange(len(rows))).iter_spans())
        assert [int(runs[:, 2].sum()) for runs in spans] == frames.counts.tolist()
        bounds = {
            "start": [float(runs[0, 0]) for runs in spans],
            "end": [float(runs[-1, 1]) for runs in spans],
        }
        emitted, emitted_ids = SegmentTable.from_sources(
            manifest.table.select(*SOURCE_SCHEMA).with_columns(pl.DataFrame(bounds))
        )
        embedded = embed_segments(job, Scan(emitted, job.work, job.run_calls), emitted_ids, recognizer)
    samples = [
        (np.concatenate(list(extraction.stream(source, 16_000))), 16_000) for source in emitted.sources
    ]
    np.testing.assert_allclose(embedded.batch.items[0], embed(samples, options["network"]), atol=1e-4)


def test_an_audit_skips_a_recording_whose_fingerprint_cannot_be_computed(
    people, tmp_path, options, monkeypatch
):
    assert Archive(people, **options).recordings
    for path in tmp_path.glob("work/stages/frames/*/frames/zarr.json"):
        if '"int8"' in path.read_text():  # as if an experiment had cached the embeddings
            path.parents[1].with_suffix(".json").unlink()
    stream, lost = extraction.stream, str(min(people.glob("*/*")))

    def stream_others(source, rate):
        if source.location == lost:
            raise BadRecording("the connection was lost", transient=True)
        yield from stream(source, rate)

    monkeypatch.setattr(extraction, "stream", stream_others)
    (archive := Archive(people, **options)).audit()
    assert archive.skipped == {lost: "the connection was lost"}


def test_another_users_private_entries_are_computed_again_beside_them(people, options, monkeypatch):
    expected, read = Archive(people, **options).vectors, Folder.read
    private = {
        path.name
        for stage in ("frames", "mapping")
        for path in options["work"].glob(f"stages/{stage}/*.json")
    }

    def read_public(folder, name):
        if name.rpartition("/")[2] in private:
            raise PermissionError(name)
        return read(folder, name)

    monkeypatch.setattr(Folder, "read", read_public)
    monkeypatch.setattr(os, "access", lambda path, _: Path(path).name not in private and Path(path).exists())
    assert np.array_equal(Archive(people, **options).vectors, expected)
