"""Log-likelihood ratios of MAP-adapted models against their UBM."""

from collections.abc import Callable

import kaldiio
import numpy as np

from benchmarks.harness.bench import Bench
from benchmarks.harness.race import Row, Side, agree, has_kaldi, has_module, timed
from benchmarks.peers.kaldi import kaldi, write_gmm
from benchmarks.peers.mixtures import bob_gmm, scikit_learn_gmm
from rkhs_dask.backends.gmm_ubm import GmmUbm
from rkhs_dask.mappings.blocks import Arrays, Blocks
from rkhs_dask.mappings.gmm import Mixture, fit_gmm


def measure(bench: Bench) -> list[Row]:
    components, folder = bench.size(512, 32), bench.scratch
    block = bench.sample("background", 100 * components)
    ubm = fit_gmm(Blocks([block], len(block.frames)), Mixture(components=components, em_iterations=3))
    scorer, tests = GmmUbm(), bench.frames("dev_test")[: bench.size(120, 6)]
    models = scorer.enrol(ubm, [[frames] for frames in bench.frames("dev_enroll")[: bench.size(32, 3)]])
    states = [ubm, *(ubm | {"means": ubm["means"] + shifts.reshape(components, -1)} for shifts in models)]

    def kaldi_scores() -> np.ndarray:
        kaldi(folder, "gmm-gselect", "--n=10", "0.gmm", "ark:tests.ark", "ark:tests.gselect")
        program = ["gmm-global-get-frame-likes", "--average=true", "--gselect=ark,s,cs:tests.gselect"]
        printed = [
            kaldi(folder, *program, f"{n}.gmm", "ark:tests.ark", "ark,t:-") for n in range(len(states))
        ]
        likelihoods = np.array([text.split()[1::2] for text in printed], float)
        return likelihoods[1:] - likelihoods[0]

    def on_a_subset(name: str, module: str, likelihood: Callable[[Arrays, np.ndarray], float]) -> Side:
        def scores() -> np.ndarray:
            likelihoods = np.array([[likelihood(state, x) for x in tests[:4]] for state in states[:2]])
            return likelihoods[1:] - likelihoods[0]

        scale = len(states) / 2 * sum(map(len, tests)) / sum(map(len, tests[:4]))
        return Side(name, scores, scale, has_module(module), warm=True)

    ours = Side("ours", lambda: scorer.score(ubm, models, tests), warm=True)
    peers = [
        Side("Kaldi", kaldi_scores, installed=has_kaldi()),
        on_a_subset("scikit-learn", "sklearn", lambda state, x: scikit_learn_gmm(state).score(x)),
        on_a_subset("bob.learn.em", "bob.learn.em", lambda state, x: bob_gmm(state).log_likelihood(x).mean()),
    ]
    if has_kaldi():
        kaldiio.save_ark(str(folder / "tests.ark"), {f"{n:04}": frames for n, frames in enumerate(tests)})
        for number, state in enumerate(states):
            write_gmm(folder / f"{number}.gmm", state)
    bench.race(ours, *peers)

    notes = [
        f"{len(models)} models of {components} components on {sum(map(len, tests)):,} frames. "
        "Ours and Kaldi take each frame's 10 best components; Kaldi starts a program for each model. "
        "The others can only take all components, and are timed on one model and four tests, and scaled."
    ]
    for peer in timed(peers):
        gap = np.abs(ours.result[tuple(map(slice, peer.result.shape))] - peer.result).max()
        notes.append(agree(peer, "the largest difference in a score", gap, 0.05))
    return [Row("GMM scoring", ours, peers, 2, notes)]
