"""A duplicate matches over the whole recording."""

import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

RATE = 8000


@pytest.fixture(params=["synthetic", "an4"])
def speech(request, voices):
    """100 s of speech."""
    if request.param == "an4":
        paths = sorted(request.getfixturevalue("shared").glob("an4/speakers/*/*"))[:60]
    else:
        paths = sorted(voices.glob("audio/*"))[:40]
    return np.concatenate([soxr.resample(*soundfile.read(path), RATE) for path in paths])[: 100 * RATE]


def cut(samples, start, stop):
    return samples[start * RATE : stop * RATE]


def test_only_whole_copies_are_duplicates(speech, open_archive, tmp_path):
    original, introduction = cut(speech, 0, 20), cut(speech, 0, 6)
    recordings = {
        "original.wav": [original],
        "copy.mp3": [0.5 * original],
        "padded.flac": [np.zeros(RATE + 100), original, np.zeros(2 * RATE)],
        "middle.wav": [cut(speech, 0, 10), cut(speech, 50, 52), cut(speech, 12, 20)],
        "end.wav": [cut(speech, 0, 18), cut(speech, 60, 62)],
        "truncated.wav": [cut(speech, 0, 17)],
        "quiet-1.wav": [introduction, 0.02 * cut(speech, 32, 46)],
        "quiet-2.wav": [introduction, 0.02 * cut(speech, 72, 86)],
    }
    recordings |= {f"episode-{n}.wav": [introduction, cut(speech, 20 + 5 * n, 34 + 5 * n)] for n in range(12)}
    (directory := tmp_path / "episodes").mkdir()
    for name, parts in recordings.items():
        soundfile.write(directory / name, np.concatenate(parts), RATE)
    duplicates = open_archive(directory).audit().duplicates
    assert [[Path(name).name for name in group] for group in duplicates] == [
        ["copy.mp3", "original.wav", "padded.flac"]
    ]


@pytest.mark.parametrize("speech", ["synthetic"], indirect=True)
@pytest.mark.parametrize(("seconds", "starts", "length"), [(40, [0], 40), (100, [0, 45, 90], 10)])
def test_the_page_plays_more_than_the_start(speech, open_archive, tmp_path, seconds, starts, length):
    (directory := tmp_path / "copies").mkdir()
    for name in ("a.wav", "b.flac"):
        soundfile.write(directory / name, cut(speech, 0, seconds), RATE)
    archive = open_archive(directory)
    page = Path(archive.write_audit(archive.audit()))
    clip_path = page.parent / re.findall(r'src="(clips/.*?)"', page.read_text())[0]
    clip = soxr.resample(*soundfile.read(clip_path), RATE)
    for index, start in enumerate(starts):
        played = clip[index * (length * RATE + RATE // 2) :][: length * RATE]
        assert np.corrcoef(played, cut(speech, start, start + length))[0, 1] > 0.99


@pytest.mark.parametrize("speech", ["synthetic"], indirect=True)
def test_a_copy_with_trimmed_pauses_is_an_excerpt_and_never_replaces_its_original(
    speech, open_archive, tmp_path
):
    pause = np.random.default_rng(0).normal(0, 2e-4, 2 * RATE)
    original = np.r_[pause, cut(speech, 0, 6), pause[::-1]]
    (directory := tmp_path / "audio").mkdir()
    soundfile.write(directory / "a.wav", original[3 * RATE // 2 : -3 * RATE // 2], RATE)
    soundfile.write(directory / "b.wav", original, RATE)
    result = open_archive(directory).curate(tmp_path / "out")
    (excerpt,) = result.audit.excerpts
    assert list(result.removed) == [excerpt.recording] == [str(directory / "a.wav")]
    assert excerpt.start == pytest.approx(1.5, abs=0.02)
