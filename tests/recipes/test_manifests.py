"""Other toolkits' manifests, each describing the same recordings."""

import gzip
import json
import tomllib
from pathlib import Path

import numpy as np
import pytest
import soundfile

from rkhs_dask.corpus.manifests.columns import texts
from rkhs_dask.corpus.recipes.manifest import read_manifest
from rkhs_dask.errors import UserError
from tests.manifests.listing import read_trials, rows, write
from tests.recipes.preparing import prepare

CLIPS = [(f"s{who}_{take}.wav", f"s{who}", ("en", "de")[take % 2]) for who in range(6) for take in range(6)]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "clips").mkdir()
    for name, _, _ in CLIPS:
        soundfile.write(tmp_path / "clips" / name, np.zeros((24000, 2)), 8000)
    return tmp_path


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def recording(name):
    source = {"type": "file", "channels": [0, 1], "source": f"clips/{name}"}
    return {"id": name, "sources": [source], "sampling_rate": 8000, "duration": 3.0}


def supervision(name, who, language, start):
    times = {"start": start, "duration": 1.5, "channel": 1}
    return {
        "id": f"{name}-0",
        "recording_id": name,
        **times,
        "speaker": who,
        "language": language,
        "text": 'a\t"b',
    }


MANIFESTS = {
    "nemo.json": lines(
        {"audio_filepath": f"clips/{name}", "offset": 1, "duration": 1.5, "label": who, "language": language}
        for name, who, language in CLIPS
    ),
    "cuts.jsonl.gz": lines(
        {"id": own[0], "start": 0.25, "duration": 2.5, "channel": 1, "type": "MonoCut"}
        | {"supervisions": [supervision(*own, 0.75)], "recording": recording(own[0])}
        for own in CLIPS
    ),
    "x_supervisions_all.jsonl": lines(supervision(*own, 1.0) for own in CLIPS),
    "speechbrain.json": json.dumps(
        {
            name: {"wav": {"file": f"{{data_root}}/clips/{name}", "start": 8000, "stop": 20000}}
            | {"length": 1.5, "spk_id": who, "language": language}
            for name, who, language in CLIPS
        },
        indent=2,
    ),
    "speechbrain.csv": "ID,duration,wav,start,stop,spk_id,language\n"
    + "".join(f"{name},3.0,$data_root/clips/{name},8000,20000,{who},{own}\n" for name, who, own in CLIPS),
}


@pytest.mark.parametrize("name", MANIFESTS)
def test_times_speakers_and_conditions(folder, name):
    content = MANIFESTS[name].encode()
    write(folder / name, gzip.compress(content) if name.endswith(".gz") else content)
    write(folder / "x_recordings_all.jsonl", lines(recording(own[0]) for own in CLIPS))
    found = read_manifest(folder / name, None)
    assert [(one.path.name, one.speaker, one.span) for one in found] == [
        (n, who, (1, 2.5)) for n, who, _ in CLIPS
    ]
    assert {one.channel for one in found} == {1 if "jsonl" in name else None}
    dev = prepare("folders", folder / name, folder / "out").sets["dev"]
    language = {name: own for name, _, own in CLIPS}
    expected = [language[Path(dev.test[test].source.location).name] for test in texts(dev.trials.test)]
    assert (
        list(dev.trials.conditions) == ["language"] and texts(dev.trials.conditions["language"]) == expected
    )


def test_common_voice(folder):
    genders = {"s0": "male_masculine", "s1": "female_feminine", "s2": "do_not_wish_to_say", "s3": "other"}
    body = "".join(
        f'{who}\t{name}\t"Well, he said; no\t2\t{genders.get(who, "female" if own == "en" else "male")}\tx"\n'
        for name, who, own in CLIPS
    )
    table = write(folder / "validated.tsv", "client_id\tpath\tsentence\tup_votes\tgender\taccents\n" + body)
    found = {one.speaker: one.gender for one in read_manifest(table, None)}
    assert found == {"s0": "m", "s1": "f"} | dict.fromkeys(["s2", "s3", "s4", "s5"])


def test_nemos_pairs_are_trials(folder):
    pairs = [("clips/s0_0.wav", "clips/s0_1.wav", True), ("clips/s0_0.wav", "clips/s1_1.wav", False)]
    records = ({"audio_filepath": [a, b], "duration": 0.0, "label": str(int(same))} for a, b, same in pairs)
    path = write(folder / "pairs.json", lines(records))
    assert (
        rows(read_trials(path)) == rows(prepare("folders", path, folder / "out").sets["dev"].trials) == pairs
    )
    assert list(tomllib.loads((folder / "out" / "config.toml").read_text())["systems"]) == ["neural"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"audio_filepath": "clips/s0_0.wav", "label": }', "m.jsonl:3: not JSON"),
        ('{"audio_filepath": "clips/s0_0.wav"}', "m.jsonl:3: expected"),
        ('{"audio_filepath": "clips/s0_0.wav", "offset": 9, "label": 1}', "m.jsonl:3: a segment cannot"),
        ('{"type": "MixedCut", "tracks": []}', "m.jsonl:3: a MixedCut"),
        ("[1]", "m.jsonl:3: the entry has a field of the wrong type"),
    ],
)
def test_a_bad_entry_is_named_by_its_line(folder, line, cause):
    good = MANIFESTS["nemo.json"].splitlines()[-1]
    with pytest.raises(UserError, match=cause):
        read_manifest(write(folder / "m.jsonl", f"{good}\n\n{line}\n"), None)


def test_speakers_in_file_names(folder):
    corpus = prepare(
        "folders", folder / "clips", folder / "out", "--pattern", r"^(?P<speaker>s\d)_(?P<session>\d)"
    )
    everything = {**corpus.background, **corpus.sets["dev"].enroll, **corpus.sets["dev"].test}
    assert {(Path(r.source.location).name, r.speaker) for r in everything.values()} == {
        own[:2] for own in CLIPS
    }
    for pattern, cause in [
        ("^(s0)", "no speaker in 30 file name"),
        ("s.", "in brackets"),
        ("(", "not a regular"),
    ]:
        with pytest.raises(UserError, match=cause):
            prepare("folders", folder / "clips", folder / "other", "--pattern", pattern)


@pytest.mark.parametrize("name", ["start-stop.csv", "nemo.jsonl", "cv-gender.tsv", "cv-quote.tsv"])
def test_manifests_of_real_speech(shared, name):
    found = read_manifest(shared / "failing" / "manifests" / name, None)
    lengths = {one.span[1] and one.span[1] - one.span[0] for one in found}
    assert lengths == {{"start-stop.csv": 2, "nemo.jsonl": 3}.get(name)}
    assert {one.gender for one in found} == {"m" if name == "cv-gender.tsv" else None}
