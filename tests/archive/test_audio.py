"""The archive's jobs on audio: caching, bad recordings, pages, and known people."""

import csv
import json
import shutil

import numpy as np
import pytest
import soundfile
import soxr

import rkhs_dask
from rkhs_dask import Archive, UserError, Verifier
from rkhs_dask.inference.model_format import open_recognizer
from rkhs_dask.inference.network_recognizer import uses_network
from rkhs_dask.storage.model_file import ModelFile
from tests.networks.tiny import write_network


def test_one_embedding_serves_all_questions_and_a_bad_recording_is_named(project, client):
    folder, network = project.folder / "heap", write_network(project.folder / "net.onnx")
    folder.mkdir()
    for path in project.audio("dev_test").values():
        shutil.copy(path, folder)
    (folder / "empty.wav").touch()
    options = {"network": network, "work": project.work, "client": client, "quiet": True}
    archive = Archive(folder, **options)
    with pytest.raises(UserError, match=r"mistyped\.wav: no such file"):
        archive.search(folder / "mistyped.wav")
    assert not project.entries()
    assert list(archive.skipped) == [str(folder / "empty.wav")]
    alone = rkhs_dask.embed([(folder / archive.recordings[0]).read_bytes()], network)[0]
    assert alone @ archive.vectors[0] > 0.99 * np.linalg.norm(alone) * np.linalg.norm(archive.vectors[0])

    entries = project.entries()
    result = project.command("group", "heap", "--network", "net.onnx", "--json")
    assert result.returncode == 3 and "empty.wav" in result.stderr and not project.computed_since(entries)
    assert [one["recording"] for one in json.loads(result.stdout)] == [
        f"heap/{name.rpartition('/')[2]}" for name in archive.recordings
    ]
    # The voice is left out of its own matches, however its path is typed.
    voice, *others = archive.recordings
    assert sorted(one.recording for one in archive.search(voice.replace("/heap/", "/heap/./"))) == others
    labelled = Archive(project.work / "group", **options)
    assert len(labelled.speakers) == len(archive.recordings) == len(labelled.recordings)


def test_a_copy_in_another_codec_is_found_and_ids_stay_text(project, client):
    audio, hostile = project.audio("dev_test"), '=1+<b>x</b>"'
    first = min(audio)
    samples = soxr.resample(*soundfile.read(audio[first]), 22_050)
    soundfile.write(project.folder / "copy.mp3", 0.5 * samples, 22_050)
    project.write("heap/wav.scp", [*((n, f"../audio/{n}.wav") for n in audio), (hostile, "../copy.mp3")])
    network = write_network(project.folder / "net.onnx")
    archive = Archive(project.folder / "heap", network=network, work=project.work, client=client, quiet=True)
    found = archive.audit()
    assert list(map(sorted, found.duplicates)) == [[hostile, first]]
    archive.write_audit(found)
    page = (project.work / "audit/audit.html").read_text()
    assert "&lt;b&gt;x" in page and "<b>x" not in page and page.count("<audio") == 2
    assert soundfile.info(project.work / "audit/clips/1.flac").duration > 1
    with (project.work / "audit/audit.csv").open(encoding="utf-8-sig") as file:
        assert f"'{hostile}" in list(csv.reader(file))[1]


def test_known_people_are_named_and_strangers_are_not(shared, tmp_path, client):
    speakers = [sorted(folder.iterdir()) for folder in sorted(shared.glob("an4/speakers/*"))[1:60:3]]
    for clips in speakers[:10]:
        (own := tmp_path / "people" / clips[0].parent.name).mkdir(parents=True)
        for clip in clips[-3:]:
            shutil.copy(clip, own)
    options = {"work": tmp_path / "work", "client": client, "quiet": True}
    network, model = shared / "network/campplus.onnx", tmp_path / "people.model"
    names = Archive(tmp_path / "people", network=network, **options).enroll(model)
    tests = [clips[-4] for clips in speakers]
    named = Archive(tests, model=model, **options).identify()
    assert sum(one.name == name for one, name in zip(named, names, strict=False)) >= 9
    assert not any(one.name for one in named[10:])
    best = Verifier(model).identify(tests[0])[0]
    assert (best.name, best.llr) == (named[0].closest, pytest.approx(named[0].llr, abs=1e-2))
    assert uses_network(open_recognizer(ModelFile(model)), network, None)
    assert not uses_network(open_recognizer(ModelFile(model)), write_network(tmp_path / "other.onnx"), None)
    shutil.copytree(own, own.with_name("newcomer"))
    for added in (["newcomer"], []):
        assert Archive(tmp_path / "people", model=model, **options).enroll(model) == added
    assert Verifier(model).identify(tests[0])[0].score == pytest.approx(best.score)


@pytest.mark.parametrize("text", ["", "path,speaker\n"])
def test_a_manifest_without_rows_is_refused(tmp_path, text):
    (tmp_path / "list.csv").write_text(text)
    with pytest.raises(UserError, match=r"list\.csv: holds no recordings"):
        Archive(tmp_path / "list.csv", work=tmp_path / "work").group()
