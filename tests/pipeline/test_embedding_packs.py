"""Embeddings that are read a file at a time are those that would be read one by one."""

import kaldiio
import numpy as np
import pytest

from rkhs_dask.corpus.embeddings import find_embeddings, read_embeddings
from rkhs_dask.corpus.records import Source
from rkhs_dask.errors import BadRecording
from rkhs_dask.extractors.precomputed import Precomputed
from rkhs_dask.inference.extraction import extract_source
from rkhs_dask.pipeline.cache.frame_packs import LOCATION_MARKER, extract_packs
from rkhs_dask.pipeline.rows import InputBatch
from rkhs_dask.storage.inline import decode_array
from tests.pipeline.tables import create_table

WIDTH = 6


def archive(folder, arrays):
    kaldiio.save_ark(str(path := folder / "x.ark"), arrays, scp=str(folder / "x.scp"))
    offsets = [int(line.rpartition(":")[2]) for line in (folder / "x.scp").read_text().splitlines()]
    return [Source(str(path), "ark", offset=offset) for offset in offsets]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(WIDTH,), (1, WIDTH)])
def test_plain_vectors_and_rows_are_all_read_at_once(tmp_path, dtype, shape):
    vectors = np.random.default_rng(0).normal(size=(20, *shape)).astype(dtype)
    np.save(tmp_path / "x.npy", np.asfortranarray(vectors.reshape(20, WIDTH)))
    rows = [Source(str(tmp_path / "x.npy"), "row", offset=row) for row in range(20)]
    for sources in (archive(tmp_path, {f"u{n}": one for n, one in enumerate(vectors)}), rows):
        ((indices, actual),) = read_embeddings(create_table(sources[::-1]).sources)
        assert indices.tolist() == list(range(20))
        assert find_embeddings(create_table(sources).sources).all()
        assert np.array_equal(actual, vectors.reshape(20, WIDTH)[::-1].astype("f4"))


@pytest.mark.parametrize("seed", range(20))
def test_odd_entries_among_them_get_the_same_outcome_as_alone(tmp_path, seed):
    rng = np.random.default_rng(seed)
    kinds = [
        *[lambda: rng.normal(size=WIDTH).astype("f4")] * 6,
        lambda: rng.normal(size=WIDTH),
        lambda: np.full(WIDTH, 1e300),
        lambda: np.full(WIDTH, np.nan, "f4"),
        lambda: np.ones(WIDTH + 1, "f4"),
        lambda: np.ones((2, WIDTH), "f4"),
    ]
    sources = archive(tmp_path, {f"u{n}": kinds[rng.integers(len(kinds))]() for n in range(30)})
    sources += [sources[3]._replace(offset=offset) for offset in (sources[3].offset + 1, 10**17)]
    (tmp_path / "x.ark").write_bytes((tmp_path / "x.ark").read_bytes()[:-3])
    extractor = Precomputed(input_width=WIDTH, input_embeddings=True)
    keys = np.zeros((len(sources), 2), np.uint64)
    (pack,) = extract_packs(InputBatch(create_table(sources).sources), keys, {extractor: None})
    frames = iter(pack.arrays["frames"])
    for offset, source in enumerate(sources):
        if isinstance(expected := extract_source(source, [extractor])[extractor], BadRecording):
            assert pack.attributes["errors"][offset].replace(LOCATION_MARKER, source.location) == str(
                expected
            )
        else:
            assert np.array_equal(next(frames), expected.frames[0])
            assert np.array_equal(decode_array(pack.attributes["quality"])[offset], expected.quality)
    assert next(frames, None) is None
