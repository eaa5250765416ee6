"""Many linear SVMs against shared impostors, on the paper's vectors of real recordings."""

import numpy as np
from sklearn.svm import SVC

from benchmarks.harness.bench import Bench
from benchmarks.harness.race import Row, Side, agree, relative_error
from benchmarks.peers.plain import train
from rkhs_dask.backends.svm import Svm
from rkhs_dask.inference.system import Mapper
from rkhs_dask.mappings.blocks import Blocks
from rkhs_dask.mappings.kmeans import fit_kmeans
from rkhs_dask.mappings.projection import Projection, fit_standardisation
from rkhs_dask.mappings.rkhs import Rkhs

SUBSET = 10


def _vectors(bench: Bench, paper: Rkhs) -> tuple[np.ndarray, np.ndarray]:
    """Impostors from halves of background recordings, and models from dev recordings."""
    halves = [half for frames in bench.frames("background") for half in np.array_split(frames, 2)]
    dev = [frames[:1000] for frames in bench.frames("dev_test") + bench.frames("dev_enroll")]
    block = bench.sample("background", 16 * paper.representers)
    centres = fit_kmeans(Blocks.of(block), paper.representers, seed=0)
    mapping = Mapper(paper, {"representers": centres})
    impostors, own = mapping(halves[:2000]), mapping(dev[: bench.size(1000, 20)])
    state = fit_standardisation([impostors])
    return Projection().apply(impostors, state), Projection().apply(own, state)


def measure(bench: Bench) -> list[Row]:
    paper = Rkhs(representers=bench.size(2048, 128))
    impostors, own = _vectors(bench, paper)
    state = {"vectors": impostors, "speakers": np.arange(len(impostors))}
    some, wide = own[:: len(own) // SUBSET][:SUBSET], impostors.astype(np.float64)

    def linear() -> np.ndarray:
        return np.array([np.append(*train(vector[None], wide)) for vector in some])

    def shared_gram() -> np.ndarray:
        kernels, trained = np.zeros((len(wide) + 1,) * 2), []
        kernels[1:, 1:] = gram
        for vector in some:
            kernels[0] = kernels[:, 0] = np.append(vector @ vector, wide @ vector)
            svc = SVC(kernel="precomputed", C=100 / len(vector)).fit(kernels, np.arange(len(kernels)) == 0)
            support = np.where(svc.support_[:, None] == 0, vector, wide[svc.support_ - 1])
            trained.append(np.append(svc.dual_coef_[0] @ support, svc.intercept_))
        return np.array(trained)

    gram = wide @ wide.T
    ours = Side("ours", lambda: Svm().enrol(state | Svm().fit(**state), [[vector] for vector in own]))
    peer = Side("one linear SVC each", linear, scale=len(own) / SUBSET)
    better = Side("SVC on a shared Gram matrix", shared_gram, scale=len(own) / SUBSET)
    Svm().enrol(state | Svm().fit(**state), [[own[0]]])
    bench.race(ours, peer, better)

    def checked(side: Side) -> str:
        error = relative_error(ours.result[:: len(own) // SUBSET][:SUBSET, :-1], side.result[:, :-1])
        return agree(side, "the relative difference of the weights", error, 0.02)

    work = f"{len(own):,} SVMs against {len(impostors):,} impostors"
    scaled = f"{paper.representers:,} dimensions. The peer is timed on {SUBSET} models, and scaled."
    return [
        Row(work, ours, [peer], 20, [scaled, checked(peer)]),
        Row("the same, with the peer's Gram matrix given", ours, [better], None, [checked(better)]),
    ]
