"""Ranges and `vad.scp`, against kaldiio."""

import kaldiio
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rkhs_dask.corpus.audio.files import source_fingerprints
from rkhs_dask.corpus.audio.reader import probe
from rkhs_dask.corpus.precomputed import read_matrix
from rkhs_dask.errors import BadRecording, Problems
from tests.manifests.listing import write
from tests.manifests.loading import load_corpus

FRAMES = np.random.default_rng(0).normal(size=(300, 7)).astype(np.float32)
SPEECH = (np.arange(300) % 3 > 0).astype(np.float32)


def listed(folder, name, array, ranges="", **options):
    kaldiio.save_ark(str(folder / f"{name}.ark"), {"a": array}, scp=str(folder / f"{name}.scp"), **options)
    entry = (folder / f"{name}.scp").read_text().split()[1] + ranges
    write(folder / f"{name}.scp", f"a {entry}\n")
    return entry


def source(folder):
    return load_corpus(folder, {}).background["a"].source


@pytest.mark.parametrize("ranges", ["[0:299]", "[7:7]", "[29:57]", "[100:302]", "[10:20,2:4]", "[:,0:0]"])
@pytest.mark.parametrize("options", [{}, {"compression_method": 2}])
def test_ranges(tmp_path, ranges, options):
    expected = kaldiio.load_mat(listed(tmp_path, "feats", FRAMES, ranges, **options))
    assert_array_equal(read_matrix(source(tmp_path)), expected)
    assert probe(source(tmp_path)).seconds == len(expected) / 100


@pytest.mark.parametrize(
    ("ranges", "cause"),
    [
        ("[0:303]", "outside"),
        ("[300:301]", "outside"),
        ("[:,0:7]", "column 7"),
        ("[5:4]", "not a range"),
        ("[5]", "not a range"),
    ],
)
def test_bad_ranges(tmp_path, ranges, cause):
    listed(tmp_path, "feats", FRAMES, ranges)
    with pytest.raises((BadRecording, Problems), match=cause):
        probe(source(tmp_path))


@pytest.mark.parametrize(("ranges", "rows"), [("", slice(None)), ("[50:149]", slice(50, 150))])
@pytest.mark.parametrize("text", [False, True])
def test_only_frames_of_speech_are_kept(tmp_path, ranges, rows, text):
    listed(tmp_path, "feats", FRAMES, ranges)
    listed(tmp_path, "vad", SPEECH, ranges, text=text)
    assert_array_equal(read_matrix(source(tmp_path)), FRAMES[rows][SPEECH[rows] == 1])
    before = source_fingerprints([source(tmp_path)])
    listed(tmp_path, "vad", np.r_[SPEECH, SPEECH], ranges, text=text)
    assert source_fingerprints([source(tmp_path)]) != before


@pytest.mark.parametrize(
    ("marks", "cause"),
    [
        (SPEECH[:-1], "300 frames, and its vector in vad.scp 299"),
        (0 * SPEECH, "no speech"),
        (SPEECH / 2, "only 0 and 1"),
    ],
)
def test_marks_that_cannot_be_used(tmp_path, marks, cause):
    listed(tmp_path, "feats", FRAMES)
    listed(tmp_path, "vad", marks)
    with pytest.raises(BadRecording, match=cause):
        read_matrix(source(tmp_path))


def test_a_recording_without_marks_is_named(tmp_path):
    listed(tmp_path, "feats", FRAMES)
    write(tmp_path / "vad.scp", "b /vad.ark:2\n")
    with pytest.raises(Problems, match=r"feats.scp:1: 'a' is not in vad.scp"):
        source(tmp_path)
