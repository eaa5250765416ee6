import io

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_array_equal

from rkhs_dask.corpus.audio.files import fingerprints
from rkhs_dask.corpus.audio.reader import Header, probe
from rkhs_dask.corpus.precomputed import read_matrix
from rkhs_dask.corpus.records import Source
from tests.audio.sounds import noise, read, refusal
from tests.audio.sphere_writer import write_sphere


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "shorten"])
def test_audio(put, tmp_path, kind):
    for seed in (0, 1):
        samples = noise(8000, 2, seed)
        if kind == "shorten":
            write_sphere(tmp_path / "a", samples, shorten=True)
        else:
            soundfile.write(tmp_path / "a", samples, 8000, format=kind)
        url = put(f"audio/a [{kind}]", (tmp_path / "a").read_bytes())
        assert probe(Source(url)) == Header(1, 8000, 2)
        assert_array_equal(read(url, channel=1, start=0.5), samples[4000:, 1])
    refusal(put("audio/cut", (tmp_path / "a").read_bytes()[:-500]), "truncated", channel=0)


def test_frames(put):
    np.save(file := io.BytesIO(), np.eye(3))
    assert_array_equal(read_matrix(Source(put("a.npy", file.getvalue()), "npy")), np.eye(3))


def test_missing_and_empty_objects(put):
    assert refusal("s3://calls/gone.wav", "no such file").transient
    refusal(put("nothing.wav", b""), "empty")
    urls = ["s3://calls/gone.wav", "s3://calls/no/a", "s3://calls/no/b", "s3://other/a", "s3://other/b"]
    assert fingerprints(urls) == ["missing"] * 5


def test_fingerprints_take_one_request_a_folder_and_follow_content(put, caplog):
    urls = [put(f"many/{index}", b"old") for index in range(5)]
    alone = fingerprints(urls[:1])
    caplog.set_level("INFO", "werkzeug")
    caplog.clear()
    before = fingerprints([*urls, "s3://calls/many/gone"])
    assert len(caplog.records) == 1 and before == alone * 5 + ["missing"]
    put("many/2", b"new")
    assert [mark == alone[0] for mark in fingerprints(urls)] == [True, True, False, True, True]
