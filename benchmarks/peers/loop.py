"""The product's own kernels for the `rkhs` preset, called in a plain loop with all data in memory.

python -m benchmarks.peers.loop CORPUS SCORES [FIRST]

Prints its seconds. With FIRST, a small corpus, it runs that beforehand so that they hold no start-up.
"""

import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.peers.lists import models, read_corpus, rows, write_scores
from rkhs_dask.config.system_spec import SystemSpec
from rkhs_dask.corpus.records import Source
from rkhs_dask.inference.extraction import extract_source
from rkhs_dask.inference.system import Mapper, learn_mapping
from rkhs_dask.mappings.projection import fit_standardisation


def main(corpus: Path, output: Path) -> None:
    design, (background, enrolment, tests) = SystemSpec.of({"main": {}}), read_corpus(corpus)
    recordings, part, svm = background + enrolment + tests, design.parts["main"], design.backend
    sources = [Source(r.path, start=r.start, end=r.end) for r in recordings]
    frames = [extract_source(source, [part.extractor])[part.extractor].frames for source in sources]

    mapped = Mapper(part.mapping, learn_mapping(part, frames[: len(background)]))(frames)
    mapped = part.projection.apply(mapped, fit_standardisation([mapped[: len(background)]]))
    vectors = dict(zip(recordings, mapped, strict=True))

    enrolled, scores = models(enrolment), dict[str, np.ndarray]()
    for gender in {recording.gender for recording in enrolment}:
        impostors = np.array([vectors[r] for r in background if gender in (r.gender, None)])
        state = {"vectors": impostors, "speakers": np.arange(len(impostors))}
        names = [name for name, own in enrolled.items() if own[0].gender == gender]
        trained = svm.enrol(
            state | svm.fit(**state), [[vectors[r] for r in enrolled[name]] for name in names]
        )
        scores.update(zip(names, svm.score({}, trained, [vectors[r] for r in tests]), strict=True))
    trials, column = rows(corpus / "dev_trials"), {r.name: number for number, r in enumerate(tests)}
    write_scores(output, trials, (scores[model][column[test]] for model, test, *_ in trials))


if __name__ == "__main__":
    corpus, output, *first = map(Path, sys.argv[1:])
    for each in [*first, corpus]:
        start = time.perf_counter()
        main(each, output)
    print(time.perf_counter() - start)
