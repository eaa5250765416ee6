"""WeSpeaker's `vad` intervals, and NeMo's placeholder labels."""

import json

import numpy as np
import pytest
import soundfile

from rkhs_dask import Archive
from rkhs_dask.corpus.archive import list_archive
from rkhs_dask.corpus.audio.reader import probe, stream
from rkhs_dask.corpus.synthetic import utterances
from rkhs_dask.errors import BadRecording, UserError
from tests.audio.test_media import encode
from tests.manifests.listing import write
from tests.networks.tiny import write_network
from tests.recipes.preparing import prepare

RATE = 16_000
SAMPLES = np.concatenate(list(utterances(4, 2, RATE))).astype("f4")[: 8 * RATE]


def write_list(directory, *records):
    soundfile.write(directory / "call.wav", SAMPLES, RATE, "FLOAT")
    return write(directory / "raw.list", "".join(json.dumps(record) + "\n" for record in records))


def make_entry(key, vad, speaker="ana", path="call.wav"):
    return {"key": key, "wav": path, "spk": speaker, "vad": vad}


def join_intervals(intervals, samples=SAMPLES):
    return np.concatenate([samples[round(start * RATE) : round(end * RATE)] for start, end in intervals])


def decode(source):
    return np.concatenate(list(stream(source, RATE)))


def test_each_entry_is_one_recording_of_its_intervals(tmp_path):
    entries = [
        make_entry("a", [["4.0", "5.5"], [0, 1.5], [1, 2], [3, 3]]),
        make_entry("b", [[2, 4]], "bo"),
        make_entry("c", None),
    ]
    recordings = list_archive(write_list(tmp_path, *entries))
    expected = {"call.wav#vad=a": [(0, 2), (4, 5.5)], "call.wav#vad=b": [(2, 4)], "call.wav": [(0, 8)]}
    assert [recording.speaker for recording in recordings.values()] == ["ana", "bo", "ana"]
    for name, intervals in expected.items():
        np.testing.assert_array_equal(decode(recordings[name].source), join_intervals(intervals))
        assert probe(recordings[name].source).seconds == sum(end - start for start, end in intervals)


def test_intervals_of_a_format_that_cannot_seek(tmp_path):
    encode(tmp_path / "a.m4a", "mp4 aac", [SAMPLES])
    entries = [make_entry("a", vad, path="a.m4a") for vad in (None, [[0, 1], [3, 4]])]
    whole, cut = (
        decode(recording.source) for recording in list_archive(write_list(tmp_path, *entries)).values()
    )
    np.testing.assert_array_equal(cut, join_intervals([(0, 1), (3, 4)], whole))


def test_the_vector_is_that_of_the_joined_audio(tmp_path, client):
    intervals = [[0, 2], [4, 6]]
    soundfile.write(tmp_path / "joined.wav", join_intervals(intervals), RATE, "FLOAT")
    entries = [
        make_entry("a", intervals),
        make_entry("b", None, path="joined.wav"),
        make_entry("c", [[0, 6]]),
    ]
    options = {"network": write_network(tmp_path / "n.onnx"), "work": tmp_path / "work", "quiet": True}
    archive = Archive(write_list(tmp_path, *entries), client=client, **options)
    vectors = dict(zip(archive.recordings, archive.vectors, strict=True))
    np.testing.assert_allclose(vectors["call.wav#vad=a"], vectors["joined.wav"], atol=1e-6)
    assert not np.allclose(vectors["call.wav#vad=a"], vectors["call.wav#vad=c"], atol=1e-3)


def test_prepare_keeps_the_intervals_of_speakers_who_share_files(tmp_path):
    turns = {f"s{index}": [[index, index + 0.75], [index + 4, index + 5]] for index in range(4)}
    for name in ("first call.wav", "second.wav"):
        soundfile.write(tmp_path / name, SAMPLES, RATE, "FLOAT")
    entries = [
        make_entry(speaker, vad, speaker, name)
        for speaker, vad in turns.items()
        for name in ("first call.wav", "second.wav")
    ]
    corpus = prepare("folders", write_list(tmp_path, *entries), tmp_path / "out")
    dev = corpus.sets["dev"]
    recordings = [*corpus.background.values(), *dev.enroll.values(), *dev.test.values()]
    assert len(recordings) == 8
    for recording in recordings:
        np.testing.assert_array_equal(decode(recording.source), join_intervals(turns[recording.speaker]))


def test_segments_count_in_the_joined_audio(tmp_path):
    write_list(tmp_path)
    write(tmp_path / "wav.scp", "r sox call.wav -t wav - trim 1 =2 =4 =5 =6 =8 |\n")
    write(tmp_path / "segments", "a r 0 -1\nb r 0.5 1.5\nc r 2.5 3\n")
    joined = join_intervals([(1, 2), (4, 5), (6, 8)])
    for recording, span in zip(list_archive(tmp_path).values(), [(0, 4), (0.5, 1.5), (2.5, 3)], strict=True):
        np.testing.assert_array_equal(decode(recording.source), join_intervals([span], joined))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (make_entry("b", []), "`vad` selects no audio"),
        (make_entry("b", [0, 1]), r"`vad` must be a list of \[start, end\]"),
        (make_entry("b", ["12"]), r"`vad` must be a list of \[start, end\]"),
        (make_entry("b", [[3, 2]]), "an interval of `vad` cannot go from 3 s to 2 s"),
        (make_entry("b", [[0, 1]]) | {"start": 2.5}, "give either `vad` or a start"),
        (make_entry("a", [[2, 3]]), "line 1 has the same file and `key`"),
    ],
)
def test_bad_intervals_are_refused(tmp_path, entry, message):
    with pytest.raises(UserError, match=f"raw.list:2: {message}"):
        list_archive(write_list(tmp_path, make_entry("a", [[0, 1]]), entry))


def test_an_interval_past_the_end_is_a_bad_recording(tmp_path):
    (recording,) = list_archive(write_list(tmp_path, make_entry("a", [[0, 1], [4500, 8500]]))).values()
    with pytest.raises(BadRecording, match="from 4500 to 8500 s is outside its 8 s"):
        probe(recording.source)


def test_nemos_placeholders_are_not_speakers(tmp_path):
    entries = [
        {"audio_filepath": "call.wav", "offset": index, "duration": 1, "label": label}
        for index, label in enumerate(["infer", "UNK", "ana"])
    ]
    path = write_list(tmp_path, *entries)
    assert [recording.speaker for recording in list_archive(path).values()] == [None, None, "ana"]
    with pytest.raises(UserError, match=r"raw\.list:1: expected a value for 'speaker'"):
        prepare("folders", path, tmp_path / "out")


def test_enrolling_a_partly_labelled_source_names_an_unlabelled_recording(tmp_path, client):
    entries = [
        {"audio_filepath": "call.wav", "offset": 0, "duration": 4, "label": "ana"},
        {"audio_filepath": "call.wav", "offset": 4, "duration": 4, "label": "infer"},
    ]
    options = {"network": write_network(tmp_path / "n.onnx"), "work": tmp_path / "work", "quiet": True}
    with pytest.raises(UserError, match=r"1 recording\(s\) have no speaker, first call\.wav#t=4,8"):
        Archive(write_list(tmp_path, *entries), client=client, **options).enroll(tmp_path / "a.model")
