"""The speaker screen, `audit`, `curate` and `prepare folders` on real speech with planted faults."""

import csv
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from rkhs_dask import Archive
from rkhs_dask.diarization import screen
from rkhs_dask.inference.network_recognizer import load_network_recognizer
from rkhs_dask.networks.runtime import Runtime
from rkhs_dask.vector_math import unit_length
from tests.diarization.conversations import RATE, Conversations
from tests.recipes.preparing import prepare


def test_the_screen_leaves_the_embedding_as_it_is_and_finds_the_change(shared, tmp_path):
    recognizer = load_network_recognizer(path := shared / "network/campplus.onnx")
    (system,), conversations = recognizer.systems, Conversations(shared, tmp_path)
    network, (loaded,) = system.design.lead_extractor, system.prepared
    first, second = conversations.read_clip("fash", 0), conversations.read_clip("mblb", 0)[: 2 * RATE]
    records = []
    for samples in (first, np.r_[first, second], first + np.resize(second, len(first))):
        speech, screened = recognizer.screen.extract([network, recognizer.screen], [samples], 0, [loaded] * 2)
        assert np.array_equal(speech.frames, network.extract([network], [samples], 0, [loaded])[0].frames)
        records.extend(screen.decode_screens([screened.frames]))
    clean, changed, overlapped = records
    assert changed["similarity"] < 0.5 < 0.9 < clean["similarity"]
    assert changed["passage"] == pytest.approx(len(first) / RATE + np.array([0, 2]), abs=0.7)
    assert clean["overlap"] < -2 < 0 < overlapped["overlap"]
    window = network.whole_input(first)
    embeddings = [runtime.embed_window(window) for runtime in (loaded.runtime, Runtime(path.read_bytes()))]
    assert np.vecdot(*unit_length(np.array(embeddings))) > 0.98


@pytest.mark.extended
def test_planted_faults_are_found_played_and_curated(shared, tmp_path):
    directories, conversations = sorted(shared.glob("an4/speakers/*"))[::6], Conversations(shared, tmp_path)
    a, b, c, d, e = (directory.name for directory in directories[:5])
    rows = {str(path): directory.name for directory in directories for path in sorted(directory.iterdir())}
    wrong, aliased = str(min(directories[5].iterdir())), list(map(str, sorted(directories[6].iterdir())[:5]))
    rows |= {wrong: a} | dict.fromkeys(aliased, "alias")
    clips = {name: conversations.read_clip(name, 0) for name in (a, b, c, d, e)}
    unlisted = (
        conversations.read_clip("mblb", 0),
        conversations.read_clip("fbbh", 0),
        conversations.read_clip("fbbh", 1),
    )
    planted = {
        "change.wav": (a, np.r_[unlisted[0][: 2 * RATE], unlisted[1][: 2 * RATE]]),
        "splice.wav": (b, np.r_[clips[b], clips[c]]),
        "overlap.wav": (d, unlisted[2] + np.resize(conversations.read_clip("mblb", 1), len(unlisted[2]))),
        "excerpt.mp3": (d, clips[d][RATE // 2 :][: 3 * RATE]),
        "copy.ogg": (e, np.pad(clips[e], (RATE, 0))),
        "silence.wav": (e, np.zeros(RATE)),
    }
    for name, (label, samples) in planted.items():
        soundfile.write(tmp_path / name, 0.5 * samples, RATE)
        rows[name] = label
    with (manifest := tmp_path / "corpus.csv").open("w", newline="") as file:
        cells = ((name, label, f"text, {index}") for index, (name, label) in enumerate(rows.items()))
        csv.writer(file).writerows([("path", "speaker", "text"), *cells])
    archive = Archive(manifest, network=shared / "network/campplus.onnx", work=tmp_path / "work", quiet=True)

    result = archive.curate(tmp_path / "out", splits={"train": 0.7, "test": 0.3})
    assert set(planted) <= set(result.removed) and len(result.removed) <= len(planted) + 2
    expected = {wrong: directories[5].name} | dict.fromkeys(aliased, directories[6].name)
    assert {name: row.new_label for name, row in result.relabelled.items()} == expected
    people = []
    for split in ("train", "test"):
        with (tmp_path / f"out/{split}.csv").open() as file:
            written = list(csv.DictReader(file))
        assert all(row["text"] == f"text, {list(rows).index(row['path'])}" for row in written)
        people.append({Path(row["path"]).parent.name for row in written})
    assert not people[0] & people[1]

    audit = archive.audit()
    assert audit.multi_speaker == ["change.wav", "overlap.wav", "splice.wav"]
    (excerpt,) = (row for row in audit.excerpts if row.recording == "excerpt.mp3")
    assert excerpt.start == pytest.approx(0.5, abs=0.05) and Path(excerpt.source).parent.name == d
    (copy,) = audit.select("duplicate")
    assert abs(copy.start - copy.other_start) == pytest.approx(1, abs=0.05)
    assert not {wrong, *planted} & {name for names in audit.examples.values() for name in names}
    page = Path(archive.write_audit(audit))
    card = next(part for part in page.read_text().split('class="card finding"') if "<div>excerpt.mp3" in part)
    played = [soundfile.read(page.parent / path)[0][: 2 * RATE] for path in re.findall(r'src="(.*?)"', card)]
    assert np.corrcoef([soxr.resample(abs(samples), RATE, 20) for samples in played])[0, 1] > 0.9


@pytest.mark.extended
def test_prepare_folders_merges_a_person_with_two_labels(shared, tmp_path):
    for directory in sorted(shared.glob("an4/speakers/*"))[::6]:
        shutil.copytree(directory, tmp_path / "audio" / directory.name)
    (alias := tmp_path / "audio/zoe").mkdir()
    for path in sorted((original := min((tmp_path / "audio").iterdir())).iterdir())[:5]:
        path.rename(alias / path.name)
    corpus = prepare(
        "folders", tmp_path / "audio", tmp_path / "out", "--network", shared / "network/campplus.onnx"
    )
    entries = [entry for manifest in corpus.manifests.values() for entry in manifest.iter_entries()]
    assert len({entry.speaker for entry in entries if entry.speaker}) == 14
    speakers = {entry.speaker for entry in entries if Path(entry.source.location).parent in (alias, original)}
    assert len(speakers - {None}) == 1
