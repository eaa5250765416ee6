"""Reading the headers of a batch of sources, without decoding any."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from rkhs_dask.corpus.audio.files import is_url
from rkhs_dask.corpus.audio.reader import Header, probe
from rkhs_dask.corpus.embeddings import find_embeddings
from rkhs_dask.corpus.precomputed import FRAME_RATE
from rkhs_dask.corpus.records import Source
from rkhs_dask.corpus.source_columns import SourceBatch
from rkhs_dask.errors import BadRecording

REMOTE_THREADS = 32
HEADER_DTYPE = np.dtype([("seconds", np.float64), ("rate", np.int32), ("channels", np.int32)])


def read_headers(sources: SourceBatch) -> tuple[np.ndarray, dict[int, str], dict[int, BadRecording]]:
    """Return a (sources,) array of HEADER_DTYPE, and the warnings and the errors by index.

    The header of a source with an error is all zeros.
    """
    headers, warnings, errors = np.zeros(len(sources), HEADER_DTYPE), {}, {}
    is_embedding = find_embeddings(sources)
    headers[is_embedding] = 1 / FRAME_RATE, 0, 1
    indices = np.flatnonzero(~is_embedding).tolist()
    with ThreadPoolExecutor(REMOTE_THREADS) as pool:
        map_sources = pool.map if any(map(is_url, sources.locations)) else map
        for index, result in zip(
            indices, map_sources(_try_probe, map(sources.__getitem__, indices)), strict=True
        ):
            if isinstance(result, BadRecording):
                errors[index] = result
                continue
            headers[index] = result.seconds, result.rate, result.channels
            if result.warning:
                warnings[index] = result.warning
    return headers, warnings, errors


def _try_probe(source: Source) -> Header | BadRecording:
    try:
        return probe(source)
    except BadRecording as error:
        return BadRecording(str(error), error.transient)  # without the traceback, which holds open files
