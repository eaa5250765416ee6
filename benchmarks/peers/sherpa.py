"""Embeddings of a corpus from sherpa-onnx, with one single-threaded process for each core.

python -m benchmarks.peers.sherpa CORPUS NETWORK EMBEDDINGS.npy JOBS
"""

import sys
from functools import cache, partial
from multiprocessing import Pool
from pathlib import Path

import numpy as np
import sherpa_onnx
import soundfile

from benchmarks.peers.lists import read_corpus


@cache
def extractor(network: str) -> sherpa_onnx.SpeakerEmbeddingExtractor:
    config = sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=network, num_threads=1)
    return sherpa_onnx.SpeakerEmbeddingExtractor(config)


def embedding(network: str, path: str) -> list[float]:
    samples, rate = soundfile.read(path, dtype="float32")
    stream = extractor(network).create_stream()
    stream.accept_waveform(rate, samples)
    stream.input_finished()
    return extractor(network).compute(stream)


if __name__ == "__main__":
    corpus, network, output, jobs = sys.argv[1:]
    paths = [recording.path for part in read_corpus(Path(corpus)) for recording in part]
    with Pool(int(jobs)) as pool:
        np.save(output, np.array(pool.map(partial(embedding, network), paths, chunksize=4), np.float32))
