"""The pages of `search`, `group` and `audit` for recordings with several speakers."""

import re
from pathlib import Path

import numpy as np
import pytest
import soundfile

from rkhs_dask.archive.findings import Audit, Finding
from rkhs_dask.archive.search import Match
from rkhs_dask.corpus.archive import list_archive
from rkhs_dask.corpus.audio.reader import stream
from rkhs_dask.corpus.records import Source
from rkhs_dask.report.archive.audit_page import write_audit_page
from rkhs_dask.report.archive.group_page import write_group_page
from rkhs_dask.report.archive.search_page import write_search_page
from rkhs_dask.turns import Turn
from tests.archive.page_files import create_context, create_tones, detect_seconds, read_table, write_call


def detect_clips(page_path):
    page = Path(page_path)
    return [detect_seconds(page.parent / path) for path in re.findall('src="(.*?)"', page.read_text())]


@pytest.mark.parametrize("suffix", ["wav", "ogg"])
def test_search_plays_only_the_matching_turns_of_a_segment(tmp_path, suffix):
    context = create_context(tmp_path, {"call": Source(write_call(tmp_path / f"call.{suffix}"), start=2.0)})
    path = write_search_page(context, [Match("call", 0.5, 6.0, True, None, [(3, 4), (6, 8.2)], 2)], [])
    assert detect_clips(path) == [[3, 6, 7]]
    assert all(text in Path(path).read_text() for text in ("0:03.0–0:04.0, 0:06.0–0:08.2", "one of 2"))
    assert [row[-2:] for row in read_table(path)] == [
        ["segments", "speaker_count"],
        ["3.000-4.000 6.000-8.200", "2"],
    ]


def test_a_clip_mixes_channels_unless_they_cancel(tmp_path):
    soundfile.write(tmp_path / "inverted.wav", np.column_stack([create_tones(2), -create_tones(2)]), 8000)
    sources = {"call": write_call(tmp_path / "call.wav", 3), "inverted": str(tmp_path / "inverted.wav")}
    context = create_context(tmp_path, {name: Source(path) for name, path in sources.items()})
    path = write_search_page(context, [Match(name, 0.5, 6.0, True) for name in sources], [])
    assert detect_clips(path) == [[0, 1, 2], [0, 1]]


@pytest.mark.parametrize("file_name", ["call.wav", "it's a $call | #1\n.wav"])
def test_groups_of_speakers_read_back_from_the_data_directory(tmp_path, file_name):
    call = Source(write_call(tmp_path / file_name))
    sources = {
        "a call#speaker=1": call._replace(channel=0).with_intervals(((0.0, 1.0), (4.0, 4.5), (4.5, 5.0))),
        "a call#speaker=2": call._replace(mix=True).with_intervals(((1.0, 3.0), (5.0, 6.0))),
        "a call#speaker=3": call._replace(mix=True).with_intervals(((6.0, 8.0),)),
        "other": call._replace(channel=1),
    }
    path = write_group_page(create_context(tmp_path, sources), dict(zip(sources, [1, 2, 3, 3], strict=True)))
    assert detect_clips(path) == [[0, 4], [1, 2, 5], [6, 7], [1, 3, 5, 7]]
    assert "2 recordings are of about 3 speaker(s)" in Path(path).read_text()
    assert read_table(path)[2] == ["a call#speaker=2", "2", "1.000-3.000 5.000-6.000"]
    manifest = list_archive(Path(path).parent)
    assert [manifest[name].speaker for name in sources] == ["group-1", "group-2", "group-3", "group-3"]
    for name, source in sources.items():
        actual, expected = (np.concatenate([*stream(item, 8000)]) for item in (manifest[name].source, source))
        np.testing.assert_array_equal(actual, expected)


def test_audit_has_a_clip_of_each_speaker(tmp_path):
    context = create_context(tmp_path, {"call": Source(write_call(tmp_path / "call.wav"))})
    turns = {"call": [Turn(0, 1, "<b>"), Turn(1, 3, "B"), Turn(5, 6, "<b>")]}
    audit = Audit([Finding("multi_speaker", "remove", "call")])
    path = write_audit_page(context, audit, None, turns=turns)
    assert detect_clips(path) == [[0, 5], [1, 2]]
    assert all(text in Path(path).read_text() for text in ("call: 2 speakers", "&lt;b&gt;", "1 finding(s)"))
    assert [row[:3] for row in read_table(path)[1:]] == [["multi_speaker", "remove", "call"]]
    assert detect_clips(write_audit_page(context, audit, None)) == [list(range(8))]
