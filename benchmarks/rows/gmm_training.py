"""EM for a diagonal GMM, with every side starting from the same mixture."""

import warnings
from functools import partial

import kaldiio
import numpy as np
from sklearn.exceptions import ConvergenceWarning

from benchmarks.harness.bench import Bench
from benchmarks.harness.race import Row, Side, agree, has_kaldi, has_module, timed
from benchmarks.peers.kaldi import kaldi, read_gmm, write_gmm
from benchmarks.peers.mixtures import bob_gmm, scikit_learn_gmm
from rkhs_dask.mappings.blocks import Arrays, Blocks
from rkhs_dask.mappings.gmm import Mixture, fit_gmm, run_em

ITERATIONS = 10
KEEP_ALL = ("--min-variance=1e-4", "--remove-low-count-gaussians=false")


def measure(bench: Bench) -> list[Row]:
    components, folder = bench.size(512, 32), bench.scratch
    block = bench.sample("background", 100 * components)
    frames, blocks = block.frames, Blocks([block], len(block.frames))
    start = fit_gmm(blocks, Mixture(components=components, em_iterations=0))

    def scikit_learn() -> Arrays:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            gmm = scikit_learn_gmm(start, ITERATIONS).fit(frames)
        return {"weights": gmm.weights_, "means": gmm.means_, "variances": gmm.covariances_}

    def bob() -> Arrays:
        gmm = bob_gmm(start, 1).fit(frames)
        return {"weights": gmm.weights, "means": gmm.means, "variances": gmm.variances}

    def kaldi_em(pruned: bool) -> str:
        model, output = "start.gmm", f"pruned-{pruned}.gmm"
        if pruned:  # as its recipes do
            kaldi(folder, "gmm-gselect", "--n=30", model, "ark:train.ark", "ark:train.gselect")
        for _ in range(ITERATIONS):
            options = ["--gselect=ark:train.gselect"] * pruned
            kaldi(folder, "gmm-global-acc-stats", *options, model, "ark:train.ark", "acc")
            kaldi(folder, "gmm-global-est", *KEEP_ALL, model, "acc", model := output)
        return output

    ours = Side("ours", lambda: run_em(blocks, start, ITERATIONS), warm=True)
    slow = Side("bob.learn.em", bob, scale=ITERATIONS, installed=has_module("bob.learn.em"))
    peers = [
        Side("Kaldi, 30 best components", partial(kaldi_em, True), installed=has_kaldi()),
        Side("Kaldi, all components", partial(kaldi_em, False), installed=has_kaldi()),
        Side("scikit-learn", scikit_learn),
        slow,
    ]
    if has_kaldi():
        write_gmm(folder / "start.gmm", start)
        kaldiio.save_ark(str(folder / "train.ark"), {"frames": frames})
    if slow.installed:
        bob_gmm(start)  # imports it
    bench.race(ours, *peers)

    notes = [
        f"{ITERATIONS} iterations, {components} components, {len(frames):,} frames. "
        "Kaldi's times include starting its programs. bob is timed for one iteration, and scaled."
    ]
    for peer in timed(peers):
        theirs = read_gmm(folder / peer.result) if isinstance(peer.result, str) else peer.result
        expected = run_em(blocks, start, 1) if peer is slow else ours.result
        gap = np.ptp([scikit_learn_gmm(state).score(frames[:10_000]) for state in (theirs, expected)])
        notes.append(agree(peer, "the difference in log-likelihood a frame", gap, 0.05))
    return [Row("GMM training", ours, peers, 2, notes)]
