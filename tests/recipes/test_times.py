import numpy as np
import pytest
import soundfile
from numpy.testing import assert_array_equal

from rkhs_dask.corpus.audio.reader import probe, stream
from rkhs_dask.errors import UserError
from tests.audio.sounds import noise
from tests.manifests.listing import rows, write
from tests.recipes.preparing import prepare


def prepared(folder, header, times, *options, rate=16000):
    """Four speakers with two files of 6 s each, and a row for each of `times` in every file."""
    lines = [header]
    for who in "abcd":
        for take in "12":
            soundfile.write(folder / f"{who}{take}.wav", noise(6 * rate), rate)
            lines += [f"{who}{take}.wav,{who},{cells}" for cells in times]
    corpus = prepare("folders", write(folder / "list.csv", "\n".join(lines)), folder / "out", *options)
    dev = corpus.sets["dev"]
    return dev, [r.source for r in {**corpus.background, **dev.enroll, **dev.test}.values()]


@pytest.mark.parametrize(
    ("columns", "times"),
    [
        ("ID,duration,start,stop", ["x,6.0,0,32000", "y,6.0,48000,80000"]),
        ("start,end", ["0,32000", "48000,80000"]),
        ("start,stop", ["0,2", "3,5"]),
        ("Start Time,End Time", ["0:00,00:00:02.0", "0:03,0:05"]),
        ("offset,duration", [",2.0", "3,2"]),
        ("onset,offset", ["0,2", "3,5"]),
        ("begin_ms,length [ms]", ["0,2000", "3000,2000"]),
        ("start_sample,duration", ["0,2", "48000,2"]),
    ],
)
def test_time_columns_become_segments(tmp_path, columns, times):
    dev, sources = prepared(tmp_path, f"wav,spk_id,{columns}", times)
    assert len(sources) == 16 and {(s.start, s.end) for s in sources} == {(0, 2), (3, 5)}
    for model, test, _ in rows(dev.trials):
        enrolled = {dev.enroll[name].source.location for name in dev.models[model].recordings}
        assert dev.test[test].source.location not in enrolled


def test_samples_count_at_each_files_rate_and_exactly(tmp_path):
    _, sources = prepared(tmp_path, "wav,spk_id,ID,start,stop", ["x,1001,5003"], rate=44100)
    assert_array_equal(np.concatenate(list(stream(sources[0], 44100))) * 32768, noise(6 * 44100)[1001:5003])


@pytest.mark.parametrize(
    ("columns", "cells", "seconds"),
    [
        ("ID,start,stop", "x,0,0", 6),
        ("start,end", "1.5,-1", 4.5),
        ("start", "1.5", 4.5),
        ("duration", "5.99", 6),
        ("duration", "6000", 6),
        ("from,to", "Ana,Bo", 6),
    ],
)
def test_times_that_reach_the_end_of_the_file(tmp_path, columns, cells, seconds):
    _, sources = prepared(tmp_path, f"path,speaker,{columns}", [cells])
    assert {probe(source).seconds for source in sources} == {seconds}


@pytest.mark.parametrize(
    ("header", "cells", "message"),
    [
        ("path,speaker,start,end", "1000,3000", "may count milliseconds or samples"),
        ("path,speaker,start_frame,end_frame", "100,300", "list.csv:2: the unit of 'start_frame'"),
        ("path,speaker,start,end", "1.5,7.5", "list.csv:2: a segment cannot go from 1.5 s to 7.5 s"),
        ("path,speaker,start,end", "3,2", "cannot go from 3 s to 2 s"),
        ("path,speaker,start,end", "soon,2", "'soon' in the column 'start'"),
        ("path,speaker,start,offset", "1,2", "both 'start' and 'offset'"),
        ("path,speaker,duration", "2.5", "add a column `start`"),
        ("", "f,1,3", "may be times"),
    ],
)
def test_times_are_never_dropped(tmp_path, header, cells, message):
    with pytest.raises(UserError, match=message):
        prepared(tmp_path, header, [cells])


def test_named_columns_settle_the_unit(tmp_path):
    _, sources = prepared(tmp_path, "", ["1000,3000"], "--columns", "path,speaker,start_ms,end_ms")
    assert {(s.start, s.end) for s in sources} == {(1, 3)}
