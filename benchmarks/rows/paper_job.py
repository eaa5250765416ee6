"""Audio to scores with the `rkhs` preset, against the same system written plainly."""

import numpy as np

from benchmarks.harness.bench import Bench
from benchmarks.harness.jobs import error_rates, read_scores, run_job
from benchmarks.harness.process import python
from benchmarks.harness.race import Row, Side, agree


def measure(bench: Bench) -> list[Row]:
    corpus, cores, output = bench.corpus, bench.cores, bench.scratch / "plain.scores"
    bench.compile("rkhs")
    python("-c", "import benchmarks.peers.plain", cores=cores)  # caches its bytecode
    ours = Side(
        "ours", lambda: run_job(corpus, {"preset": "rkhs"}, cores), clock=lambda j: j.finished.seconds
    )
    peer = Side(
        "python_speech_features, scikit-learn and joblib",
        lambda: python("-m", "benchmarks.peers.plain", corpus, output, cores, cores=cores),
    )
    bench.race_jobs(ours, peer)
    scores = read_scores(output)
    notes = [
        f"Fresh processes on {cores} cores, from audio files and an empty work folder.",
        "Compiled code is cached.",
        "Only ours also evaluates and writes a report.",
        f"EER: ours {ours.result.metrics['eer']:.2%}, the peer {error_rates(corpus, scores)[0]:.2%}.",
        f"Peak memory: ours {ours.result.finished.memory}; the peer {peer.result.memory}.",
        "The two draw different representers.",
        agree(peer, "1 − the correlation of scores", 1 - np.corrcoef(scores, ours.result.scores)[0, 1], 0.2),
    ]
    return [Row("audio to scores, `rkhs`", ours, [peer], 15, notes)]
